//! A raw deflate stream on zlib-rs, for what segments cannot do or do slowly.

use std::{
    ffi::{c_int, c_uint},
    mem::size_of,
    ptr,
};

use libz_rs_sys::{self as z, Z_BUF_ERROR, Z_DEFLATED, Z_NO_FLUSH, Z_OK, Z_STREAM_END, z_stream};

use super::{Buffers, Params};
use crate::{
    Result,
    allocator::{Allocator, Bytes},
    runtime::count_zlib_rs,
};

const STEP: usize = 16 << 10;

/// Always initialised. Unlike zlib's, the state of zlib-rs does not point back, so this may move.
pub(super) struct Fallback(z_stream);

fn check(code: c_int) -> Result {
    if code == Z_OK { Ok(()) } else { Err(code) }
}

/// Level 1 of zlib-rs has only the fixed codes, and can exceed zlib's bound.
fn level(params: Params) -> c_int {
    if params.level == 1 { 2 } else { params.level }
}

impl Fallback {
    pub(super) fn new(params: Params, allocator: Allocator) -> Result<Self> {
        let mut stream = allocator.new_stream();
        let Params { window_bits, mem_level, strategy, .. } = params;
        let (version, size) = (z::zlibVersion(), size_of::<z_stream>() as c_int);
        // SAFETY: the stream is valid, and has an allocator.
        check(unsafe {
            z::deflateInit2_(
                &mut stream,
                level(params),
                Z_DEFLATED,
                -window_bits,
                mem_level,
                strategy,
                version,
                size,
            )
        })?;
        Ok(Self(stream))
    }

    pub(super) fn try_clone(&mut self) -> Result<Self> {
        let mut clone = z_stream::default();
        // SAFETY: both are valid, and the source is initialised.
        check(unsafe { z::deflateCopy(&mut clone, &mut self.0) }).map(|()| Self(clone))
    }

    pub(super) fn reset(&mut self, keeps_history: bool) {
        let reset = if keeps_history { z::deflateResetKeep } else { z::deflateReset };
        // SAFETY: the stream is initialised.
        unsafe { reset(&mut self.0) };
    }

    /// Returns whether the stream has ended.
    pub(super) fn run(&mut self, buffers: &mut Buffers<'_>, flush: c_int) -> Result<bool> {
        loop {
            let flush =
                if buffers.rest().len() > c_uint::MAX as usize { Z_NO_FLUSH } else { flush };
            let before = (buffers.consumed, buffers.produced);
            // SAFETY: the stream is initialised, and has its buffers.
            let code = self.with_buffers(buffers, |stream| unsafe { z::deflate(stream, flush) });
            count_zlib_rs(buffers.consumed - before.0, buffers.produced - before.1);
            match code {
                // It counts in 32 bits.
                Z_OK if !buffers.is_full()
                    && (self.0.avail_out == 0 || !buffers.rest().is_empty()) => {}
                Z_OK | Z_BUF_ERROR => return Ok(false),
                Z_STREAM_END => return Ok(true),
                code => return Err(code),
            }
        }
    }

    /// Takes all of `input`.
    pub(super) fn feed(&mut self, mut input: &[u8], output: &mut Bytes) -> Result {
        while !input.is_empty() {
            let mut buffers = Buffers::new(input, output.room(STEP)?);
            self.run(&mut buffers, Z_NO_FLUSH)?;
            let Buffers { consumed, produced, .. } = buffers;
            output.commit(produced);
            input = &input[consumed..];
        }
        Ok(())
    }

    /// zlib-rs ends a block between other levels than zlib does, and then needs room.
    pub(super) fn set_params(&mut self, params: Params, output: &mut Bytes) -> Result {
        loop {
            let mut buffers = Buffers::new(&[], output.room(STEP)?);
            // SAFETY: the stream is initialised, and has its buffers.
            let set = |stream: &mut _| unsafe {
                z::deflateParams(stream, level(params), params.strategy)
            };
            let (code, produced) = (self.with_buffers(&mut buffers, set), buffers.produced);
            output.commit(produced);
            if code != Z_BUF_ERROR || produced == 0 {
                return check(code);
            }
        }
    }

    fn with_buffers(
        &mut self,
        buffers: &mut Buffers<'_>,
        call: impl FnOnce(&mut z_stream) -> c_int,
    ) -> c_int {
        let narrow = |len: usize| len.min(c_uint::MAX as usize) as c_uint;
        let (input, output) = (buffers.rest(), buffers.room());
        let (had_in, had_out) = (narrow(input.len()), narrow(output.len()));
        (self.0.next_in, self.0.avail_in) = (input.as_ptr(), had_in);
        (self.0.next_out, self.0.avail_out) = (output.as_mut_ptr(), had_out);
        let code = call(&mut self.0);
        buffers.consumed += (had_in - self.0.avail_in) as usize;
        buffers.produced += (had_out - self.0.avail_out) as usize;
        (self.0.next_in, self.0.avail_in, self.0.next_out) = (ptr::null(), 0, ptr::null_mut());
        code
    }

    pub(super) fn add_history(&mut self, history: &[u8]) -> Result {
        // SAFETY: the stream is initialised. The bytes come from a window or from a 32-bit length.
        check(unsafe {
            z::deflateSetDictionary(&mut self.0, history.as_ptr(), history.len() as c_uint)
        })
    }

    /// Returns the length of the history, and copies it unless `dst` is null.
    ///
    /// # Safety
    /// `dst` is null, or has room for the history.
    pub(super) unsafe fn history(&self, dst: *mut u8) -> usize {
        let mut len = 0;
        // SAFETY: the stream is initialised, and the caller vouches for `dst`.
        unsafe { z::deflateGetDictionary(&self.0, dst, &mut len) };
        len as usize
    }

    pub(super) fn prime(&mut self, bits: c_int, value: c_int, params: Params) -> Result {
        // zlib-rs would go on until its buffer is full, and then panic.
        if self.pending().0 >= 64 << params.mem_level {
            return Err(Z_BUF_ERROR);
        }
        // SAFETY: the stream is initialised.
        check(unsafe { z::deflatePrime(&mut self.0, bits, value) })
    }

    pub(super) fn tune(&mut self, [good, lazy, nice, chain]: [c_int; 4]) -> Result {
        // SAFETY: the stream is initialised.
        check(unsafe { z::deflateTune(&mut self.0, good, lazy, nice, chain) })
    }

    /// The whole bytes and the bits that it holds back.
    pub(super) fn pending(&mut self) -> (usize, c_int) {
        let (mut bytes, mut bits) = (0, 0);
        // SAFETY: the stream is initialised.
        unsafe { z::deflatePending(&mut self.0, &mut bytes, &mut bits) };
        (bytes as usize, bits)
    }

    pub(super) fn last_bits(&mut self) -> c_int {
        let mut bits = 0;
        // SAFETY: the stream is initialised.
        unsafe { z::deflateUsed(&mut self.0, &mut bits) };
        bits
    }
}

impl Drop for Fallback {
    fn drop(&mut self) {
        // SAFETY: the stream is initialised.
        unsafe { z::deflateEnd(&mut self.0) };
    }
}
