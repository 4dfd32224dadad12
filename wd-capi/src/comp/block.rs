//! Block-mode requests, each a whole stream: the sync call, and the completion code shared with
//! async requests.

use std::{ffi::c_int, ptr};

use wd_comp::{Buffer, Codec, Error, ErrorKind, Request};

use super::{
    abi::{COMPRESS, Req, SYNC},
    buffers,
    library::Library,
    session::Session,
};
use crate::boundary::{Code, Result, status};

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_do_comp_sync(handle: usize, req: Option<&mut Req>) -> c_int {
    status(|| {
        let (session, req) = (Session::get(handle)?, req.ok_or(Code::EINVAL)?);
        session.check_whole(req, SYNC)?;
        session.pick(SYNC)?;
        // SAFETY: it has been checked, and the caller waits.
        let mut request = unsafe { buffers::request(&session.library, &session.codec, req) }?;
        let failure = session.codec.run(&mut request).err().map(|error| (error, &session.codec));
        let Request { src, dst, .. } = request;
        // SAFETY: as above.
        unsafe { finish_request(&session.library, req, (src, dst), failure) }
    })
}

/// Writes the output, the lengths and the status. As in UADK, bad data and too little room are a
/// status, and only a failure of the engine is an error.
///
/// # Safety
/// The buffers must have come from [`buffers::request`] for `req`, whose memory is still valid.
#[inline(always)]
pub(super) unsafe fn finish_request(
    library: &Library,
    req: &mut Req,
    (src, mut dst): (Buffer, Buffer),
    failure: Option<(Error, &Codec)>,
) -> Result {
    let is_zero_copy = ptr::eq(dst.as_ptr(), req.dst.cast());
    if !is_zero_copy && buffers::is_zero_copy(library, req) {
        log::error!("a device has failed, and may still write the request's destination");
        return Err(Code::HW_EACCESS);
    }
    let consumed = match failure {
        None => Some(src.len()),
        Some((error, codec)) => recover_from_error(codec, req.op_type, &src, &mut dst, error)?,
    };
    // SAFETY: our caller's promise.
    (req.status, req.src_len, req.dst_len) =
        match consumed.filter(|_| is_zero_copy || unsafe { buffers::scatter(req, &dst) }) {
            Some(consumed) => (0, consumed as u32, dst.len() as u32),
            None => (Code::IN_EPARA.0 as u32, 0, 0),
        };
    if !is_zero_copy {
        library.staging.put_back(src, dst);
    }
    Ok(())
}

/// UADK's callers may give more input than the stream has, and learn its length from `src_len`.
#[cold]
fn recover_from_error(
    codec: &Codec,
    direction: u32,
    src: &[u8],
    dst: &mut Buffer,
    error: Error,
) -> Result<Option<usize>> {
    match error.kind() {
        ErrorKind::TrailingData if direction != COMPRESS => {
            let (consumed, produced) = codec
                .decompress_prefix(src, dst.room_mut())
                .map(|done| (done.consumed, done.produced))
                .map_err(|error| log::info!("{error}"))
                .ok()
                .unzip();
            dst.set_len(produced.unwrap_or(0));
            Ok(consumed)
        }
        ErrorKind::Unavailable | ErrorKind::Unsupported | ErrorKind::TimedOut => Err(error.into()),
        _ => {
            log::info!("{error}");
            Ok(None)
        }
    }
}
