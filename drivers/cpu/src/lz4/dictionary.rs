//! Compressing an LZ4 block that may refer to a dictionary.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};

/// Matches can reach only this far back into a dictionary.
const WINDOW: usize = 64 << 10;

// Stable parts of liblz4 that `lz4-sys` links but does not declare.
unsafe extern "C" {
    safe fn LZ4_sizeofState() -> c_int;
    safe fn LZ4_sizeofStateHC() -> c_int;
    fn LZ4_initStream(memory: *mut c_void, len: usize) -> *mut c_void;
    fn LZ4_initStreamHC(memory: *mut c_void, len: usize) -> *mut c_void;
    fn LZ4_resetStreamHC_fast(stream: *mut c_void, level: c_int);
    fn LZ4_loadDict(stream: *mut c_void, dictionary: *const c_char, len: c_int) -> c_int;
    fn LZ4_loadDictHC(stream: *mut c_void, dictionary: *const c_char, len: c_int) -> c_int;
    fn LZ4_compress_fast_continue(
        stream: *mut c_void,
        src: *const c_char,
        dst: *mut c_char,
        src_len: c_int,
        dst_len: c_int,
        acceleration: c_int,
    ) -> c_int;
    fn LZ4_compress_HC_continue(
        stream: *mut c_void,
        src: *const c_char,
        dst: *mut c_char,
        src_len: c_int,
        dst_len: c_int,
    ) -> c_int;
}

/// Returns `None` if the block does not fit `dst`. `state` is scratch memory, as words for their
/// alignment.
#[inline(never)]
pub(super) fn compress(
    state: &mut Vec<u64>,
    level: i32,
    dictionary: &[u8],
    src: &[u8],
    dst: &mut [u8],
) -> Option<usize> {
    let size = LZ4_sizeofState().max(LZ4_sizeofStateHC()) as usize;
    state.resize(size.div_ceil(8).max(state.len()), 0);
    let dictionary = &dictionary[dictionary.len().saturating_sub(WINDOW)..];
    let (src_len, dst_len) =
        (c_int::try_from(src.len()).ok()?, c_int::try_from(dst.len()).unwrap_or(c_int::MAX));
    let (stream, src, dst) =
        (state.as_mut_ptr().cast(), src.as_ptr().cast(), dst.as_mut_ptr().cast());
    let (dict, dict_len) = (dictionary.as_ptr().cast(), dictionary.len() as c_int);
    // SAFETY: the state has the size and alignment for either kind of stream, and is set up anew, so
    // it keeps no pointer from an earlier call. Each pointer comes with no more than its length.
    let written = unsafe {
        if level < 2 {
            LZ4_initStream(stream, size);
            LZ4_loadDict(stream, dict, dict_len);
            LZ4_compress_fast_continue(
                stream,
                src,
                dst,
                src_len,
                dst_len,
                1_i32.saturating_sub(level.min(0)),
            )
        } else {
            LZ4_initStreamHC(stream, size);
            LZ4_resetStreamHC_fast(stream, level);
            LZ4_loadDictHC(stream, dict, dict_len);
            LZ4_compress_HC_continue(stream, src, dst, src_len, dst_len)
        }
    };
    (written > 0).then_some(written as usize)
}
