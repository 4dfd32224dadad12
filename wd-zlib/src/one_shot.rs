//! `compress` and `uncompress`. wd's lengths are as wide as `size_t`, so each `_z` form is the same call.

use std::ffi::c_int;

use libz_rs_sys::{
    Z_BUF_ERROR, Z_DATA_ERROR, Z_DEFAULT_COMPRESSION, Z_DEFAULT_STRATEGY, Z_FINISH, Z_MEM_ERROR,
    Z_OK, Z_STREAM_END, Z_STREAM_ERROR,
};
use wd_comp::Format;

use crate::{
    Result,
    allocator::Allocator,
    deflate::{Buffers, Deflate, Params, tight_bound},
    input, output,
    runtime::{count_zlib_rs, with_codec},
};

/// Up to here, a buffer is one request even if there are threads to share it.
const MAX_UNSHARED: usize = 1 << 20;

/// Defines a function under both of its names.
macro_rules! export {
    ($name:ident, $wide_name:ident, ($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result $body
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $wide_name($($argument: $type),*) -> $result $body
    };
}
pub(crate) use export;

// zlib's own figure: some programs size fixed buffers by it.
export!(compressBound, compressBound_z, (len: usize) -> usize {
    tight_bound(len).saturating_add(6)
});

export!(compress, compress_z, (dst: *mut u8, dst_len: *mut usize, src: *const u8, src_len: usize) -> c_int {
    // SAFETY: the same contract.
    unsafe { compress2(dst, dst_len, src, src_len, Z_DEFAULT_COMPRESSION) }
});

export!(compress2, compress2_z, (dst: *mut u8, dst_len: *mut usize, src: *const u8, src_len: usize, level: c_int) -> c_int {
    // SAFETY: each pointer is null or valid for its length.
    unsafe { with_buffers(dst, dst_len, src, src_len, |src, dst| compress_slice(src, dst, level)) }
});

export!(uncompress, uncompress_z, (dst: *mut u8, dst_len: *mut usize, src: *const u8, src_len: usize) -> c_int {
    // SAFETY: the same contract.
    unsafe { uncompress2(dst, dst_len, src, &mut { src_len }) }
});

export!(uncompress2, uncompress2_z, (dst: *mut u8, dst_len: *mut usize, src: *const u8, src_len: *mut usize) -> c_int {
    // SAFETY: each pointer is null or valid for its length.
    unsafe {
        let Some(src_len) = src_len.as_mut() else { return Z_STREAM_ERROR };
        with_buffers(dst, dst_len, src, *src_len, |src, dst| uncompress_slice(src, dst, src_len))
    }
});

/// `work` returns the bytes written and zlib's code.
unsafe fn with_buffers(
    dst: *mut u8,
    dst_len: *mut usize,
    src: *const u8,
    src_len: usize,
    work: impl FnOnce(&[u8], &mut [u8]) -> (usize, c_int),
) -> c_int {
    // SAFETY: the callers' contract.
    let Some(dst_len) = (unsafe { dst_len.as_mut() }) else { return Z_STREAM_ERROR };
    let code;
    // SAFETY: the callers' contract.
    (*dst_len, code) = match unsafe { (input(src, src_len), output(dst, *dst_len)) } {
        (Some(src), Some(dst)) => work(src, dst),
        _ => (0, Z_STREAM_ERROR),
    };
    code
}

fn compress_slice(src: &[u8], dst: &mut [u8], level: c_int) -> (usize, c_int) {
    let Ok(params) = Params::new(level, 15, 8, Z_DEFAULT_STRATEGY) else {
        return (0, Z_STREAM_ERROR);
    };
    let whole = with_codec(Format::Zlib, params.level, |codec| {
        let is_shared = src.len() > MAX_UNSHARED && codec.engine().threads() > 1;
        (!is_shared).then(|| codec.compress_into(src, dst)).transpose()
    });
    match whole {
        Ok(Some(len)) if len <= tight_bound(src.len()) + 6 => (len, Z_OK),
        // A stream keeps to the bound whichever engine ran it, and fills a short buffer as zlib does.
        _ => compress_as_stream(src, dst, params).unwrap_or_else(|code| (0, code)),
    }
}

fn compress_as_stream(src: &[u8], dst: &mut [u8], params: Params) -> Result<(usize, c_int)> {
    let mut buffers = Buffers::new(src, dst);
    let code = Deflate::new(params, Allocator::MALLOC)?.run(&mut buffers, Z_FINISH)?;
    Ok((buffers.produced, if code == Z_STREAM_END { Z_OK } else { Z_BUF_ERROR }))
}

fn uncompress_slice(src: &[u8], dst: &mut [u8], consumed: &mut usize) -> (usize, c_int) {
    // wd takes only a whole stream with nothing behind it, and does not say how far it got otherwise.
    match with_codec(Format::Zlib, 6, |codec| codec.decompress_into(src, dst)) {
        Ok(len) => (len, Z_OK),
        Err(_) => uncompress_on_zlib_rs(src, dst, consumed),
    }
}

fn uncompress_on_zlib_rs(src: &[u8], dst: &mut [u8], consumed: &mut usize) -> (usize, c_int) {
    use zlib_rs::{Inflate, InflateError, InflateFlush, Status};
    let (mut inflate, mut read, mut written) = (Inflate::new(true, 15), 0, 0);
    let code = loop {
        let result = inflate.decompress(&src[read..], &mut dst[written..], InflateFlush::NoFlush);
        (read, written) = (inflate.total_in() as usize, inflate.total_out() as usize);
        break match result {
            Ok(Status::Ok) => continue,
            Ok(Status::StreamEnd) => Z_OK,
            Ok(Status::BufError) if written == dst.len() && written > 0 => Z_BUF_ERROR,
            Err(InflateError::MemError) => Z_MEM_ERROR,
            Ok(Status::BufError) | Err(_) => Z_DATA_ERROR,
        };
    };
    count_zlib_rs(read, written);
    *consumed = read;
    (written, code)
}
