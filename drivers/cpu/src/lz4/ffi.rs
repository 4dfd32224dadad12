//! Safe calls into liblz4.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
};

use lz4_sys as sys;
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Dictionary, Setup},
};

use crate::decode::{Decoder, WRONG_CHECKSUM, WRONG_LENGTH};

// Stable parts of liblz4 that `lz4-sys` links but does not declare.
unsafe extern "C" {
    fn LZ4_decompress_safe_usingDict(
        src: *const c_char,
        dst: *mut c_char,
        src_len: c_int,
        dst_len: c_int,
        history: *const c_char,
        history_len: c_int,
    ) -> c_int;
    fn LZ4F_decompress_usingDict(
        context: sys::LZ4FDecompressionContext,
        dst: *mut u8,
        dst_len: &mut usize,
        src: *const u8,
        src_len: &mut usize,
        dictionary: *const u8,
        dictionary_len: usize,
        options: *const c_void,
    ) -> usize;
    safe fn LZ4_sizeofStateHC() -> c_int;
    fn LZ4_compress_HC_extStateHC(
        state: *mut c_void,
        src: *const c_char,
        dst: *mut c_char,
        src_len: c_int,
        dst_len: c_int,
        level: c_int,
    ) -> c_int;
}

fn room(dst: &[u8]) -> c_int {
    c_int::try_from(dst.len()).unwrap_or(c_int::MAX)
}

#[derive(Default)]
pub(super) struct Compressor {
    /// The high-compression state, as words for their alignment. The fast one lives on the stack.
    high: Vec<u64>,
}

impl Compressor {
    /// Returns `None` if the block does not fit `dst`.
    #[inline(always)]
    pub(super) fn compress(&mut self, setup: &Setup, src: &[u8], dst: &mut [u8]) -> Option<usize> {
        let level = setup.level;
        if let Some(dictionary) = &setup.dictionary {
            return super::dictionary::compress(&mut self.high, level, dictionary, src, dst);
        }
        if level >= 2 {
            return self.compress_high(level, src, dst);
        }
        let (src_len, dst_len) = (c_int::try_from(src.len()).ok()?, room(dst));
        let (src, dst) = (src.as_ptr().cast(), dst.as_mut_ptr().cast());
        // liblz4 takes an acceleration below 1 as 1.
        let acceleration = 1_i32.saturating_sub(level);
        // SAFETY: each pointer comes with no more than its slice's length.
        let written = unsafe { sys::LZ4_compress_fast(src, dst, src_len, dst_len, acceleration) };
        (written > 0).then_some(written as usize)
    }

    #[inline(never)]
    fn compress_high(&mut self, level: i32, src: &[u8], dst: &mut [u8]) -> Option<usize> {
        if self.high.is_empty() {
            self.high = vec![0; (LZ4_sizeofStateHC() as usize).div_ceil(8)];
        }
        let (src_len, dst_len) = (c_int::try_from(src.len()).ok()?, room(dst));
        let (src, dst) = (src.as_ptr().cast(), dst.as_mut_ptr().cast());
        let state = self.high.as_mut_ptr().cast();
        // SAFETY: each pointer comes with no more than its slice's length, and the state has the
        // size and alignment that liblz4 asks for.
        let written =
            unsafe { LZ4_compress_HC_extStateHC(state, src, dst, src_len, dst_len, level) };
        (written > 0).then_some(written as usize)
    }
}

#[inline]
pub(super) fn decompress(src: &[u8], dst: &mut [u8]) -> Option<usize> {
    let (src_len, dst_len) = (c_int::try_from(src.len()).ok()?, room(dst));
    // SAFETY: each pointer comes with no more than its slice's length.
    let written = unsafe {
        sys::LZ4_decompress_safe(src.as_ptr().cast(), dst.as_mut_ptr().cast(), src_len, dst_len)
    };
    usize::try_from(written).ok()
}

/// Like [`decompress`], where matches may reach back into `history`.
pub(super) fn decompress_after(history: &[u8], src: &[u8], dst: &mut [u8]) -> Option<usize> {
    let history = &history[history.len().saturating_sub(64 << 10)..];
    let (src_len, dst_len) = (c_int::try_from(src.len()).ok()?, room(dst));
    let (src, dst, start) = (src.as_ptr().cast(), dst.as_mut_ptr().cast(), history.as_ptr().cast());
    // SAFETY: each pointer comes with no more than its slice's length.
    let written =
        unsafe { LZ4_decompress_safe_usingDict(src, dst, src_len, dst_len, start, room(history)) };
    usize::try_from(written).ok()
}

/// A context, and the dictionary that it may point into.
pub(super) struct FrameDecoder(sys::LZ4FDecompressionContext, Option<Dictionary>);

impl FrameDecoder {
    pub(super) fn new() -> Result<Self> {
        let mut context = sys::LZ4FDecompressionContext(ptr::null_mut());
        // SAFETY: writes only `context`.
        check(unsafe { sys::LZ4F_createDecompressionContext(&mut context, sys::LZ4F_VERSION) })?;
        Ok(Self(context, None))
    }

    /// Forgets a frame that was left unfinished, and takes the dictionary for those to come.
    pub(super) fn reset(&mut self, dictionary: Option<Dictionary>) {
        // SAFETY: the context is live and ours alone.
        unsafe { sys::LZ4F_resetDecompressionContext(self.0) };
        self.1 = dictionary;
    }

    pub(super) fn has_dictionary(&self) -> bool {
        self.1.is_some()
    }

    pub(super) fn step_with_dictionary(
        &mut self,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<Compression>> {
        let Some(dictionary) = &self.1 else { return self.step(src, dst) };
        let (mut consumed, mut produced) = (src.len(), dst.len());
        // SAFETY: as in `step`. The context keeps a pointer to the dictionary, which we hold until
        // the context is reset or freed.
        let wanted = check(unsafe {
            LZ4F_decompress_usingDict(
                self.0,
                dst.as_mut_ptr(),
                &mut produced,
                src.as_ptr(),
                &mut consumed,
                dictionary.as_ptr(),
                dictionary.len(),
                ptr::null(),
            )
        })?;
        Ok(Outcome::step(consumed, produced, wanted == 0))
    }
}

impl Decoder for FrameDecoder {
    #[inline]
    fn step(&mut self, src: &[u8], dst: &mut [u8]) -> Result<Outcome<Compression>> {
        let (mut consumed, mut produced) = (src.len(), dst.len());
        let (src, dst) = (src.as_ptr(), dst.as_mut_ptr());
        // SAFETY: the context is ours alone and each pointer comes with its slice's length. With
        // no options, liblz4 copies the history that it needs and keeps neither pointer.
        let wanted = check(unsafe {
            sys::LZ4F_decompress(self.0, dst, &mut produced, src, &mut consumed, ptr::null())
        })?;
        Ok(Outcome::step(consumed, produced, wanted == 0))
    }
}

impl Drop for FrameDecoder {
    fn drop(&mut self) {
        // SAFETY: created in `new` and freed only here.
        unsafe { sys::LZ4F_freeDecompressionContext(self.0) };
    }
}

#[inline]
fn check(code: usize) -> Result<usize> {
    // SAFETY: only compares a number.
    if unsafe { sys::LZ4F_isError(code) } == 0 { Ok(code) } else { Err(classify(code)) }
}

#[cold]
fn classify(code: usize) -> Error {
    // SAFETY: the name of any code is a static C string.
    let name = unsafe { CStr::from_ptr(sys::LZ4F_getErrorName(code)) }.to_bytes();
    let (kind, cause) = match name {
        b"ERROR_contentChecksum_invalid" | b"ERROR_blockChecksum_invalid" => {
            return WRONG_CHECKSUM;
        }
        b"ERROR_headerChecksum_invalid" => {
            (ErrorKind::Checksum, "the header does not match its stored checksum")
        }
        b"ERROR_frameSize_wrong" => {
            return WRONG_LENGTH;
        }
        b"ERROR_allocation_failed" => (ErrorKind::Limit, "out of memory"),
        b"ERROR_frameType_unknown" => (ErrorKind::Corrupt, "not an LZ4 frame"),
        _ => (ErrorKind::Corrupt, "invalid LZ4 frame"),
    };
    Error::new(kind, cause)
}
