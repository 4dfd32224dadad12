//! liblz4's block and frame calls.
#![allow(unsafe_code)]

use std::{
    ffi::{c_char, c_int, c_void},
    ptr,
};

use lz4_sys as sys;

use crate::sync_calls::BlockCodec;

// Stable parts of liblz4 that `lz4-sys` links but does not declare.
unsafe extern "C" {
    safe fn LZ4_sizeofState() -> c_int;
    fn LZ4_compress_fast_extState(
        state: *mut c_void,
        src: *const c_char,
        dst: *mut c_char,
        src_len: c_int,
        dst_len: c_int,
        acceleration: c_int,
    ) -> c_int;
}

/// Raw blocks at the default level.
pub struct Lz4Block {
    /// Words, for their alignment.
    state: Vec<u64>,
}

impl Lz4Block {
    pub fn new() -> Self {
        Self { state: vec![0; (LZ4_sizeofState() as usize).div_ceil(8)] }
    }
}

impl BlockCodec for Lz4Block {
    fn pack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        let (src_len, dst_len) = (c_len(src), c_len(dst));
        let (src, dst) = (src.as_ptr().cast(), dst.as_mut_ptr().cast());
        let state = self.state.as_mut_ptr().cast();
        // SAFETY: each pointer comes with its slice's length, and the state has liblz4's size.
        let written = unsafe { LZ4_compress_fast_extState(state, src, dst, src_len, dst_len, 1) };
        assert!(written > 0, "liblz4 compresses");
        written as usize
    }

    fn unpack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        let (src_len, dst_len) = (c_len(src), c_len(dst));
        let (src, dst) = (src.as_ptr().cast(), dst.as_mut_ptr().cast());
        // SAFETY: each pointer comes with its slice's length.
        let written = unsafe { sys::LZ4_decompress_safe(src, dst, src_len, dst_len) };
        usize::try_from(written).expect("liblz4 decompresses")
    }
}

/// Frames of independent blocks with a content checksum, as wd writes them.
pub struct Lz4Frame {
    compressor: sys::LZ4FCompressionContext,
    decompressor: sys::LZ4FDecompressionContext,
    preferences: sys::LZ4FPreferences,
}

impl Lz4Frame {
    pub fn new(level: i32) -> Self {
        let mut compressor = sys::LZ4FCompressionContext(ptr::null_mut());
        let mut decompressor = sys::LZ4FDecompressionContext(ptr::null_mut());
        // SAFETY: each call writes only the context that it is given.
        unsafe {
            checked(sys::LZ4F_createCompressionContext(&mut compressor, sys::LZ4F_VERSION));
            checked(sys::LZ4F_createDecompressionContext(&mut decompressor, sys::LZ4F_VERSION));
        }
        let preferences = sys::LZ4FPreferences {
            frame_info: sys::LZ4FFrameInfo {
                block_size_id: sys::BlockSize::Max64KB,
                block_mode: sys::BlockMode::Independent,
                content_checksum_flag: sys::ContentChecksum::ChecksumEnabled,
                frame_type: sys::FrameType::Frame,
                content_size: 0,
                dict_id: 0,
                block_checksum_flag: sys::BlockChecksum::NoBlockChecksum,
            },
            compression_level: level.cast_unsigned(),
            // Without it liblz4 first copies the input to a buffer of its own.
            auto_flush: 1,
            favor_dec_speed: 0,
            reserved: [0; 3],
        };
        Self { compressor, decompressor, preferences }
    }
}

impl BlockCodec for Lz4Frame {
    fn pack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        let (context, room, dst) = (self.compressor, dst.len(), dst.as_mut_ptr());
        // SAFETY: the context is ours alone, and each call gets the room that those before it left.
        unsafe {
            let mut len = checked(sys::LZ4F_compressBegin(context, dst, room, &self.preferences));
            len += checked(sys::LZ4F_compressUpdate(
                context,
                dst.add(len),
                room - len,
                src.as_ptr(),
                src.len(),
                ptr::null(),
            ));
            len + checked(sys::LZ4F_compressEnd(context, dst.add(len), room - len, ptr::null()))
        }
    }

    fn unpack(&mut self, src: &[u8], dst: &mut [u8]) -> usize {
        let (mut read, mut written) = (src.len(), dst.len());
        let (src, dst) = (src.as_ptr(), dst.as_mut_ptr());
        // SAFETY: the context is ours alone, and each pointer comes with its slice's length.
        let wanted = unsafe {
            sys::LZ4F_decompress(self.decompressor, dst, &mut written, src, &mut read, ptr::null())
        };
        assert!(wanted == 0, "liblz4 decompresses the whole frame");
        written
    }
}

impl Drop for Lz4Frame {
    fn drop(&mut self) {
        // SAFETY: both were created in `new` and are freed only here.
        unsafe {
            sys::LZ4F_freeCompressionContext(self.compressor);
            sys::LZ4F_freeDecompressionContext(self.decompressor);
        }
    }
}

fn c_len(buffer: &[u8]) -> c_int {
    buffer.len().try_into().expect("a buffer under 2 GiB")
}

fn checked(code: usize) -> usize {
    // SAFETY: only compares a number.
    assert!(unsafe { sys::LZ4F_isError(code) } == 0, "liblz4 failed");
    code
}
