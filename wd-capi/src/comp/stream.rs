//! A session's stream, and the calls that run it.

mod coder;

use std::{ffi::c_int, slice};

use wd_comp::{Codec, Error, ErrorKind, Flush};

pub(crate) use self::coder::{State, Step, Stream};
use super::{
    abi::{COMPRESS, FLAT, Req, STREAM_END, SYNC},
    session::Session,
};
use crate::boundary::{Code, Result, status};

const BAD_DATA: u32 = Code::IN_EPARA.0 as u32;

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_do_comp_strm(handle: usize, req: Option<&mut Req>) -> c_int {
    status(|| {
        let (session, req) = (Session::get(handle)?, req.ok_or(Code::EINVAL)?);
        let (src, dst) = checked_buffers(&session, req)?;
        let is_last = req.last == 1;
        let flush = if is_last { Flush::Finish } else { Flush::Sync };
        let outcome = session.stream.lock().step(&session.codec, req.op_type, src, dst, flush);
        let step = match outcome {
            Ok(step) => step,
            Err(error) => {
                (req.status, req.src_len, req.dst_len) = (status_for_error(error)?, 0, 0);
                return Ok(());
            }
        };
        req.status = match step.state {
            State::OutputPending => Code::EAGAIN.0 as u32,
            State::Ended if req.op_type != COMPRESS => STREAM_END,
            State::NeedsInput if is_last => status_for_error(Error::truncated())?,
            State::Ended | State::NeedsInput => 0,
        };
        (req.src_len, req.dst_len) = (step.consumed as u32, step.produced as u32);
        Ok(())
    })
}

/// UADK leaves `src_len` alone here, so success must mean that all of the input was used.
#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_do_comp_sync2(handle: usize, req: Option<&mut Req>) -> c_int {
    status(|| {
        let (session, req) = (Session::get(handle)?, req.ok_or(Code::EINVAL)?);
        if req.src_len == 0 {
            return Err(Code::EINVAL);
        }
        let (src, dst) = checked_buffers(&session, req)?;
        let begun = {
            let mut stream = session.stream.lock();
            stream.check_not_lost()?;
            stream.take(req.op_type)
        };
        let had_begun = begun.is_some();
        // The caller's memory may change meanwhile. A stream that has begun makes its own copy.
        let is_copied =
            req.op_type == COMPRESS && !had_begun && !session.library.is_zero_copy_by_direction[0];
        let copy = is_copied.then(|| src.to_vec());
        let src = copy.as_deref().unwrap_or(src);
        let result = run_to_end(&session.codec, begun, req.op_type, src, dst);
        if had_begun && result.is_err() {
            session.stream.lock().is_lost = true;
        }
        (req.status, req.dst_len) = match result {
            Ok(produced) => (0, produced as u32),
            Err(error) => (status_for_error(error)?, 0),
        };
        (req.status == 0).then_some(()).ok_or(Code::EINVAL)
    })
}

fn run_to_end(
    codec: &Codec,
    begun: Option<Stream>,
    direction: u32,
    src: &[u8],
    dst: &mut [u8],
) -> wd_comp::Result<usize> {
    let whole = if direction == COMPRESS { Codec::compress_into } else { Codec::decompress_into };
    let Some(mut stream) = begun else { return whole(codec, src, dst) };
    let Step { consumed, produced, state } =
        stream.step(codec, direction, src, dst, Flush::Finish)?;
    match state {
        State::Ended if consumed == src.len() => Ok(produced),
        State::Ended if codec.format() == wd_comp::Format::Gzip => {
            Ok(produced + whole(codec, &src[consumed..], &mut dst[produced..])?)
        }
        State::Ended => Err(Error::trailing_data()),
        State::NeedsInput => Err(Error::truncated()),
        State::OutputPending => Err(Error::new(ErrorKind::Limit, "dst_len is too small")),
    }
}

/// Checks a request, and gives its buffers for the length of the call.
fn checked_buffers<'a>(session: &Session, req: &Req) -> Result<(&'a [u8], &'a mut [u8])> {
    session.check(req, SYNC)?;
    if req.data_fmt != FLAT {
        log::error!("a stream takes flat buffers only");
        return Err(Code::EINVAL);
    }
    session.pick(SYNC)?;
    // SAFETY: a flat request's pointers have its lengths, and its caller waits.
    unsafe { slices((req.src.cast(), req.src_len), (req.dst.cast(), req.dst_len)) }
        .ok_or(Code::EINVAL)
}

/// `None` if there is no room, input is missing, or the two overlap.
///
/// # Safety
/// Each pointer must be null, or valid for its length during `'a`.
pub(crate) unsafe fn slices<'a>(
    (src, src_len): (*const u8, u32),
    (dst, dst_len): (*mut u8, u32),
) -> Option<(&'a [u8], &'a mut [u8])> {
    let (src_len, dst_len) = (src_len as usize, dst_len as usize);
    let overlap = src.addr() < dst.addr().saturating_add(dst_len)
        && dst.addr() < src.addr().saturating_add(src_len);
    if dst.is_null() || dst_len == 0 || (src_len > 0 && (src.is_null() || overlap)) {
        log::error!("a stream's buffers must not be null or overlap, and its output needs room");
        return None;
    }
    // SAFETY: our caller's promise, and the checks above.
    unsafe {
        let src = if src_len == 0 { &[] } else { slice::from_raw_parts(src, src_len) };
        Some((src, slice::from_raw_parts_mut(dst, dst_len)))
    }
}

/// Bad data is a status. A failure of the engine says nothing about the data, and is an error.
#[cold]
fn status_for_error(error: Error) -> Result<u32> {
    use ErrorKind::{InvalidSetting, Io, StreamLost, TimedOut, Unavailable, Unsupported};
    match error.kind() {
        InvalidSetting | Io | StreamLost | TimedOut | Unavailable | Unsupported => {
            Err(error.into())
        }
        _ => {
            log::info!("{error}");
            Ok(BAD_DATA)
        }
    }
}
