//! The `deflate*` functions, which keep a `z_stream` in step with its [`Deflate`].

use std::{
    ffi::{c_char, c_int, c_uint},
    mem::size_of,
    ptr::{self, NonNull},
};

use libz_rs_sys::{
    Z_BLOCK, Z_BUF_ERROR, Z_DATA_ERROR, Z_DEFAULT_STRATEGY, Z_DEFLATED, Z_OK, Z_STREAM_ERROR,
    Z_VERSION_ERROR, gz_header, z_stream, zError,
};
use wd_comp::Format;

use super::{Buffers, Deflate, Params, Stage, params::loose_bound};
use crate::{Result, allocator::Allocator, input, one_shot::export, output};

/// Tells our state from that of an inflate stream. It is no valid pointer and no likely count.
const TAG: u64 = u64::from_le_bytes(*b"wd\xffdefl\xff");
const GZIP_WRAPPER_LEN: usize = 18;

#[repr(C)]
struct State {
    tag: u64,
    deflate: Deflate,
}

/// Whether `stream` compresses.
///
/// # Safety
/// `stream` is null or valid, and its state is null or was made by this library.
pub(crate) unsafe fn owns(stream: *const z_stream) -> bool {
    // SAFETY: the caller's promise. Either kind of state is longer than the tag. The read is volatile
    // because the other kind may have padding there.
    unsafe {
        !stream.is_null()
            && !(*stream).state.is_null()
            && (*stream).state.cast::<u64>().read_volatile() == TAG
    }
}

/// Runs `work` if `stream` compresses, and returns its code.
///
/// # Safety
/// As for [`owns`], and no other thread uses the stream.
unsafe fn with(stream: *mut z_stream, work: impl FnOnce(&mut Deflate) -> Result) -> c_int {
    // SAFETY: the caller's promise, and the tag shows the type.
    let state = unsafe { owns(stream).then(|| &mut *(*stream).state.cast::<State>()) };
    state.ok_or(Z_STREAM_ERROR).and_then(|state| work(&mut state.deflate)).err().unwrap_or(Z_OK)
}

/// Gives `stream` the state that `make` returns, or none.
///
/// # Safety
/// `stream` is valid, and has its allocator's fields set.
unsafe fn install(
    stream: *mut z_stream,
    make: impl FnOnce(Allocator) -> Result<Deflate>,
) -> Result {
    // SAFETY: the caller's promise. The memory is new, long enough and aligned for any type.
    unsafe {
        (*stream).state = ptr::null_mut();
        let allocator = Allocator::of(stream);
        // The state comes first, as in zlib: nginx's allocator counts on that.
        let memory = allocator.allocate(size_of::<State>())?;
        let deflate = make(allocator).inspect_err(|_| allocator.free(memory))?;
        memory.cast().write(State { tag: TAG, deflate });
        (*stream).state = memory.as_ptr().cast();
    }
    Ok(())
}

/// Sets the fields of a stream that starts.
///
/// # Safety
/// `stream` is valid.
unsafe fn start(stream: *mut z_stream, state: &Deflate) {
    // SAFETY: the caller's promise.
    unsafe {
        ((*stream).total_in, (*stream).total_out, (*stream).msg) = (0, 0, ptr::null_mut());
        ((*stream).adler, (*stream).data_type) = (state.wrapper.checksum.into(), state.data_type());
    }
}

/// # Safety
/// `stream` is valid, and so are its buffers.
unsafe fn run(stream: *mut z_stream, state: &mut Deflate, flush: c_int) -> Result<c_int> {
    // SAFETY: the caller's promise.
    let stream = unsafe { &mut *stream };
    // SAFETY: the caller's promise.
    let slices = unsafe {
        input(stream.next_in, stream.avail_in as usize)
            .zip(output(stream.next_out, stream.avail_out as usize))
    };
    let result = slices.filter(|_| !stream.next_out.is_null()).ok_or(Z_STREAM_ERROR).and_then(
        |(src, dst)| {
            let mut buffers = Buffers::new(src, dst);
            let result = state.run(&mut buffers, flush);
            let Buffers { consumed, produced, .. } = buffers;
            stream.next_in = stream.next_in.wrapping_add(consumed);
            stream.avail_in -= consumed as c_uint;
            stream.total_in = stream.total_in.wrapping_add(consumed as u64);
            stream.next_out = stream.next_out.wrapping_add(produced);
            stream.avail_out -= produced as c_uint;
            stream.total_out = stream.total_out.wrapping_add(produced as u64);
            (stream.adler, stream.data_type) = (state.wrapper.checksum.into(), state.data_type());
            result
        },
    );
    result.inspect_err(|&code| stream.msg = zError(code).cast_mut())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateInit_(
    stream: *mut z_stream,
    level: c_int,
    version: *const c_char,
    size: c_int,
) -> c_int {
    // SAFETY: the same contract.
    unsafe { deflateInit2_(stream, level, Z_DEFLATED, 15, 8, Z_DEFAULT_STRATEGY, version, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateInit2_(
    stream: *mut z_stream,
    level: c_int,
    method: c_int,
    window_bits: c_int,
    mem_level: c_int,
    strategy: c_int,
    version: *const c_char,
    size: c_int,
) -> c_int {
    // SAFETY: each pointer is null or valid.
    unsafe {
        if version.cast::<u8>().as_ref() != Some(&b'1') || size as usize != size_of::<z_stream>() {
            return Z_VERSION_ERROR;
        }
        if stream.is_null() || method != Z_DEFLATED {
            return Z_STREAM_ERROR;
        }
        (*stream).msg = ptr::null_mut();
        let result = Params::new(level, window_bits, mem_level, strategy).and_then(|params| {
            install(stream, |allocator| {
                Deflate::new(params, allocator).inspect(|state| start(stream, state))
            })
        });
        result.err().unwrap_or(Z_OK)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflate(stream: *mut z_stream, flush: c_int) -> c_int {
    let mut success = Z_OK;
    // SAFETY: the stream is null or valid, with its buffers.
    let code =
        unsafe { with(stream, |state| run(stream, state, flush).map(|code| success = code)) };
    if code == Z_OK { success } else { code }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateEnd(stream: *mut z_stream) -> c_int {
    // SAFETY: the stream is null or valid. `install` allocated its state, and nothing points there after this.
    unsafe {
        if !owns(stream) {
            return Z_STREAM_ERROR;
        }
        let memory =
            NonNull::new_unchecked(ptr::replace(&raw mut (*stream).state, ptr::null_mut()));
        let State { deflate, .. } = memory.cast().read();
        // A stale copy of the `z_stream` must not pass for a live one.
        memory.cast::<u64>().write_volatile(0);
        let (allocator, stage) = (deflate.allocator, deflate.progress.stage);
        drop(deflate);
        allocator.free(memory.cast());
        if stage == Stage::Body { Z_DATA_ERROR } else { Z_OK }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateCopy(dest: *mut z_stream, source: *mut z_stream) -> c_int {
    if dest.is_null() {
        return Z_STREAM_ERROR;
    }
    // SAFETY: both are valid, and the copy has the source's allocator.
    unsafe {
        with(source, |state| {
            dest.copy_from(source, 1);
            install(dest, |_| state.try_clone())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateReset(stream: *mut z_stream) -> c_int {
    // SAFETY: the stream is null or valid.
    unsafe { with(stream, |state| state.reset(false).map(|()| start(stream, state))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateResetKeep(stream: *mut z_stream) -> c_int {
    // SAFETY: the stream is null or valid.
    unsafe { with(stream, |state| state.reset(true).map(|()| start(stream, state))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateParams(stream: *mut z_stream, level: c_int, strategy: c_int) -> c_int {
    // SAFETY: the stream is null or valid, with its buffers.
    unsafe {
        let flush = |state: &mut Deflate| match run(stream, state, Z_BLOCK) {
            Ok(_) | Err(Z_BUF_ERROR) => Ok((*stream).avail_in == 0),
            Err(code) => Err(code),
        };
        with(stream, |state| state.set_params(level, strategy, flush))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateSetDictionary(
    stream: *mut z_stream,
    bytes: *const u8,
    len: c_uint,
) -> c_int {
    // SAFETY: each pointer is null or valid.
    unsafe {
        with(stream, |state| {
            let dictionary = input(bytes, len as usize).filter(|_| !bytes.is_null());
            state.set_dictionary(dictionary.ok_or(Z_STREAM_ERROR)?)?;
            (*stream).adler = state.wrapper.checksum.into();
            // zlib reads it as input, and counts it so.
            (*stream).total_in += u64::from(len).min(state.params.window() as u64);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateGetDictionary(
    stream: *mut z_stream,
    dst: *mut u8,
    len: *mut c_uint,
) -> c_int {
    // SAFETY: each pointer is null or valid, and `dst` has room for a window.
    unsafe { with(stream, |state| report(len, state.history(dst) as c_uint)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateSetHeader(stream: *mut z_stream, header: *mut gz_header) -> c_int {
    // SAFETY: the stream is null or valid, and `zlib.h` asks that the header stay valid.
    unsafe {
        with(stream, |state| {
            let is_gzip = state.params.format == Format::Gzip;
            is_gzip.then(|| state.wrapper.set_gzip_header(header)).ok_or(Z_STREAM_ERROR)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflatePending(
    stream: *mut z_stream,
    bytes: *mut c_uint,
    bits: *mut c_int,
) -> c_int {
    // SAFETY: each pointer is null or valid.
    unsafe {
        with(stream, |state| {
            let pending = state.pending();
            report(bytes, pending.0 as c_uint).and(report(bits, pending.1))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateUsed(stream: *mut z_stream, bits: *mut c_int) -> c_int {
    // SAFETY: each pointer is null or valid.
    unsafe {
        with(stream, |state| {
            let on_fallback = state.active_fallback().map(|fallback| fallback.last_bits());
            report(bits, on_fallback.unwrap_or(state.segments.last_bits.into()))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflatePrime(stream: *mut z_stream, bits: c_int, value: c_int) -> c_int {
    // SAFETY: the stream is null or valid.
    unsafe {
        with(stream, |state| match (bits, state.params) {
            (0, _) => Ok(()),
            (1..=16, params) => state.move_to_fallback()?.prime(bits, value, params),
            _ => Err(Z_BUF_ERROR),
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn deflateTune(
    stream: *mut z_stream,
    good: c_int,
    lazy: c_int,
    nice: c_int,
    chain: c_int,
) -> c_int {
    // SAFETY: the stream is null or valid.
    unsafe { with(stream, |state| state.move_to_fallback()?.tune([good, lazy, nice, chain])) }
}

export!(deflateBound, deflateBound_z, (stream: *mut z_stream, len: usize) -> usize {
    let mut bound = loose_bound(len).saturating_add(GZIP_WRAPPER_LEN);
    // SAFETY: the stream is null or valid.
    unsafe { with(stream, |state| report(&mut bound, state.bound(len))) };
    bound
});

/// Stores a result that the caller may not want.
///
/// # Safety
/// `place` is null or writable.
unsafe fn report<T>(place: *mut T, value: T) -> Result {
    if !place.is_null() {
        // SAFETY: the caller's promise.
        unsafe { place.write(value) };
    }
    Ok(())
}
