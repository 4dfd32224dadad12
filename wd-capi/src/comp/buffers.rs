//! A request's memory, flat or scattered, as buffers for the engine.

use std::{ffi::c_void, hint::black_box, iter, ptr};

use wd_comp::{Buffer, Codec, Request};
use wd_core::{
    ForkCheck,
    wait::lock::{Mutex, MutexGuard},
};

use super::{
    abi::{COMPRESS, DataList, FLAT, Req},
    library::Library,
};
use crate::boundary::{Code, Result};

/// The capacity of UADK's hardware lists. The limit also ends the walk of a circular list.
const MAX_SEGMENTS: usize = 255 * 256;
const MAX_POOLED_BYTES: usize = 64 << 20;
/// Only this much of a staging buffer is pre-faulted, since a caller's destination may be far
/// larger than the output.
const MAX_PREFAULT_BYTES: usize = 8 << 20;

/// Staging buffers to use again, and their total size.
#[derive(Default)]
pub(super) struct StagingPool {
    spares: Mutex<(Vec<Buffer>, usize)>,
    fork: ForkCheck,
}

impl StagingPool {
    /// A forked child does not wait, since one of the parent's threads may have held the lock.
    fn spares(&self) -> Option<MutexGuard<'_, (Vec<Buffer>, usize)>> {
        if self.fork.is_forked_child() { self.spares.try_lock() } else { Some(self.spares.lock()) }
    }

    fn take(&self, len: usize) -> Buffer {
        let spare = self.spares().and_then(|mut spares| {
            let (staging, bytes) = &mut *spares;
            staging.pop().inspect(|spare| *bytes -= spare.capacity())
        });
        spare.filter(|spare| spare.capacity() >= len).unwrap_or_else(|| {
            let mut buffer = Buffer::with_capacity(len);
            // Written now, because a page fault on a device is slow.
            black_box(&mut buffer.room_mut()[..len.min(MAX_PREFAULT_BYTES)]).fill(0);
            buffer
        })
    }

    /// Returns both buffers to the pool, ordered so that the next request reuses each in the same
    /// role.
    pub(super) fn put_back(&self, src: Buffer, dst: Buffer) {
        let Some(mut spares) = self.spares() else { return };
        let (staging, bytes) = &mut *spares;
        if *bytes + src.capacity() + dst.capacity() <= MAX_POOLED_BYTES {
            *bytes += src.capacity() + dst.capacity();
            staging.extend([dst, src]);
        }
    }
}

/// The first `len` bytes of one side of a request, as addresses and lengths.
///
/// # Safety
/// `start` must be what `format` says, for as long as this is used.
unsafe fn segments(
    format: u32,
    start: *mut c_void,
    len: u32,
) -> impl Iterator<Item = (*mut u8, usize)> {
    let flat = (format == FLAT).then_some((start.cast(), len));
    // SAFETY: our caller's promise.
    let follow = |list: *const DataList| unsafe { list.as_ref() };
    let first = if format == FLAT { None } else { follow(start.cast()) };
    let listed = iter::successors(first, move |entry| follow(entry.next)).take(MAX_SEGMENTS);
    let listed = listed.filter(|entry| !entry.data.is_null()).map(|entry| (entry.data, entry.len));
    flat.into_iter().chain(listed).scan(len, |left, (data, len)| {
        let len = Some(len.min(*left)).filter(|_| *left > 0)?;
        *left -= len;
        Some((data, len as usize))
    })
}

#[inline(always)]
pub(super) fn is_zero_copy(library: &Library, req: &Req) -> bool {
    let (src, dst) = (req.src.addr(), req.dst.addr());
    // Work in place needs a copy of its input.
    let is_apart = dst.wrapping_sub(src) >= req.src_len as usize
        && src.wrapping_sub(dst) >= req.dst_len as usize;
    library.is_zero_copy_by_direction[usize::from(req.op_type != COMPRESS)]
        && req.data_fmt == FLAT
        && is_apart
}

/// # Safety
/// `req` must have been checked, and its memory must last as long as the request.
#[inline(always)]
pub(super) unsafe fn request(library: &Library, codec: &Codec, req: &Req) -> Result<Request> {
    // SAFETY: our caller's promise. The engine never writes a source.
    let (src, dst) = unsafe {
        if is_zero_copy(library, req) {
            let (src_len, dst_len) = (req.src_len as usize, req.dst_len as usize);
            (
                Buffer::foreign(req.src.cast(), src_len, src_len),
                Buffer::foreign(req.dst.cast(), 0, dst_len),
            )
        } else {
            staged(&library.staging, codec, req)?
        }
    };
    Ok(if req.op_type == COMPRESS {
        Request::compress(src, dst)
    } else {
        Request::decompress(src, dst)
    })
}

/// # Safety
/// `req` must have been checked.
#[inline(never)]
unsafe fn staged(staging: &StagingPool, codec: &Codec, req: &Req) -> Result<(Buffer, Buffer)> {
    // SAFETY: our caller's promise.
    let input = || unsafe { segments(req.data_fmt, req.src, req.src_len) };
    let len = req.src_len as usize;
    if input().map(|(_, len)| len).sum::<usize>() < len {
        log::error!("the source list holds fewer bytes than src_len");
        return Err(Code::EINVAL);
    }
    let max_output = if req.op_type == COMPRESS { codec.bound(len) } else { usize::MAX };
    let (mut src, dst) = (staging.take(len), staging.take(max_output.min(req.dst_len as usize)));
    src.set_len(len);
    let mut rest = &mut src[..];
    for (data, len) in input() {
        let part = rest.split_off_mut(..len).expect("the lengths add up");
        // SAFETY: the segment has that many bytes, and they are not ours.
        unsafe { ptr::copy_nonoverlapping(data, part.as_mut_ptr(), len) };
    }
    Ok((src, dst))
}

/// Returns whether `output` fits the request's destination.
///
/// # Safety
/// `req` must have been checked.
pub(super) unsafe fn scatter(req: &Req, mut output: &[u8]) -> bool {
    // SAFETY: our caller's promise.
    for (data, len) in unsafe { segments(req.data_fmt, req.dst, req.dst_len) } {
        let part;
        (part, output) = output.split_at(len.min(output.len()));
        // SAFETY: the segment has room for that many bytes, and they are not ours.
        unsafe { ptr::copy_nonoverlapping(part.as_ptr(), data, part.len()) };
    }
    output.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forked_child_does_without_a_pool_that_was_locked_at_the_fork() {
        let pool = StagingPool::default();
        let (_held, mut status) = (pool.spares.lock(), -1);
        // SAFETY: the child only allocates, which libc allows, and ends without returning.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(20);
                    let (src, dst) = (pool.take(100), pool.take(200));
                    let is_short = src.capacity() < 100 || dst.capacity() < 200;
                    pool.put_back(src, dst);
                    libc::_exit(is_short.into())
                }
                child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
            }
        }
        assert_eq!(status, 0);
    }
}
