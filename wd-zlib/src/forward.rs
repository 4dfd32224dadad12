//! The calls that zlib-rs serves: `inflate`, whose callers may depend on every bit that it has read, and
//! the checksums.

use std::{
    ffi::{c_char, c_int, c_long, c_uint, c_ulong, c_void},
    mem::MaybeUninit,
    ptr,
};

use libz_rs_sys::{Z_OK, Z_STREAM_ERROR, gz_header, in_func, out_func, z_stream};

use crate::{deflate, runtime::count_zlib_rs};

/// The release whose functions it has. Some programs cannot read anything but numbers here.
const VERSION: &std::ffi::CStr = c"1.3.2";

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: zlib-rs asks what zlib does.
            unsafe { libz_rs_sys::$name($($argument),*) }
        }
    )*};
}

/// For calls on a stream that has been initialised. zlib refuses one that compresses, where zlib-rs would
/// take its state for its own.
macro_rules! forward_inflate {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(stream: *mut z_stream, $($argument: $type),*) -> c_int {
            // SAFETY: zlib-rs asks what zlib does.
            unsafe {
                if deflate::owns(stream) {
                    return Z_STREAM_ERROR;
                }
                libz_rs_sys::$name(stream, $($argument),*)
            }
        }
    )*};
}

forward! {
    adler32(adler: c_ulong, bytes: *const u8, len: c_uint) -> c_ulong;
    adler32_z(adler: c_ulong, bytes: *const u8, len: usize) -> c_ulong;
    adler32_combine(first: c_ulong, second: c_ulong, len: c_long) -> c_ulong;
    adler32_combine64(first: c_ulong, second: c_ulong, len: i64) -> c_ulong;
    crc32(crc: c_ulong, bytes: *const u8, len: c_uint) -> c_ulong;
    crc32_z(crc: c_ulong, bytes: *const u8, len: usize) -> c_ulong;
    crc32_combine(first: c_ulong, second: c_ulong, len: c_long) -> c_ulong;
    crc32_combine64(first: c_ulong, second: c_ulong, len: i64) -> c_ulong;
    crc32_combine_gen(len: c_long) -> c_ulong;
    crc32_combine_gen64(len: i64) -> c_ulong;
    crc32_combine_op(first: c_ulong, second: c_ulong, operator: c_ulong) -> c_ulong;
    get_crc_table() -> *const [u32; 256];
    zError(code: c_int) -> *const c_char;
    zlibCompileFlags() -> c_ulong;
    inflateInit_(stream: *mut z_stream, version: *const c_char, size: c_int) -> c_int;
    inflateInit2_(stream: *mut z_stream, bits: c_int, version: *const c_char, size: c_int) -> c_int;
    inflateBackInit_(stream: *mut z_stream, bits: c_int, window: *mut u8, version: *const c_char, size: c_int) -> c_int;
    inflateCodesUsed(stream: *mut z_stream) -> c_ulong;
    inflateMark(stream: *const z_stream) -> c_long;
}

forward_inflate! {
    inflateBack(read: Option<in_func>, reader: *mut c_void, write: Option<out_func>, writer: *mut c_void);
    inflateBackEnd();
    inflateEnd();
    inflateGetDictionary(dictionary: *mut u8, len: *mut c_uint);
    inflateGetHeader(header: *mut gz_header);
    inflatePrime(bits: c_int, value: c_int);
    inflateReset();
    inflateReset2(bits: c_int);
    inflateResetKeep();
    inflateSetDictionary(dictionary: *const u8, len: c_uint);
    inflateSync();
    inflateSyncPoint();
    inflateUndermine(subvert: c_int);
    inflateValidate(check: c_int);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn inflate(stream: *mut z_stream, flush: c_int) -> c_int {
    // SAFETY: zlib-rs asks what zlib does, and a stream that is not null is valid.
    unsafe {
        if stream.is_null() || deflate::owns(stream) {
            return Z_STREAM_ERROR;
        }
        let (had_in, had_out) = ((*stream).avail_in, (*stream).avail_out);
        let code = libz_rs_sys::inflate(stream, flush);
        count_zlib_rs(
            (had_in - (*stream).avail_in) as usize,
            (had_out - (*stream).avail_out) as usize,
        );
        code
    }
}

/// zlib-rs refuses a stream that has no buffers yet, so it sees a copy that has some.
#[unsafe(no_mangle)]
unsafe extern "C" fn inflateCopy(dest: *mut z_stream, source: *const z_stream) -> c_int {
    // SAFETY: both are null or valid, and copying follows neither buffer's pointer.
    unsafe {
        if source.is_null() || deflate::owns(source) {
            return Z_STREAM_ERROR;
        }
        let mut stand_in = MaybeUninit::<z_stream>::uninit();
        let stand_in = stand_in.as_mut_ptr();
        stand_in.copy_from(source, 1);
        ((*stand_in).next_in, (*stand_in).next_out) = (ptr::dangling(), ptr::dangling_mut());
        let code = libz_rs_sys::inflateCopy(dest, stand_in);
        if code == Z_OK {
            ((*dest).next_in, (*dest).next_out) = ((*source).next_in, (*source).next_out);
        }
        code
    }
}

#[unsafe(no_mangle)]
extern "C" fn zlibVersion() -> *const c_char {
    VERSION.as_ptr()
}
