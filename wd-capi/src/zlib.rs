//! The zlib-style calls of `wd_zlibwrapper.h`.

use std::{
    ffi::{c_char, c_int, c_void},
    process, ptr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use parking_lot::Mutex;
use wd_comp::{Codec, Format};

use crate::{
    boundary::guard,
    comp::{
        abi::{COMPRESS, DECOMPRESS},
        library::{self, Library},
        stream::{State, Stream, slices},
    },
    handle::Table,
};

const Z_SYNC_FLUSH: c_int = 2;
const Z_FINISH: c_int = 4;
const Z_OK: c_int = 0;
const Z_STREAM_END: c_int = 1;
const Z_STREAM_ERROR: c_int = -2;
const Z_BUF_ERROR: c_int = -5;

static STREAMS: Table<Wrapped> = Table::new(b'z');

unsafe extern "C" {
    fn wd_private_wd_comp_init2_(
        algorithm: *const c_char,
        sched_type: u32,
        task_type: c_int,
        parameters: *const c_void,
    ) -> c_int;
}

#[repr(C)]
struct ZStream {
    next_in: *const u8,
    avail_in: u32,
    total_in: u64,
    next_out: *mut u8,
    avail_out: u32,
    total_out: u64,
    /// From `msg` to `opaque`. UADK touches none of these, nor the next two.
    _pointers: [*mut c_void; 5],
    _data_type: c_int,
    _adler: u64,
    reserved: u64,
}

/// It needs no session, so it works with any scheduler and contexts that the program has set up.
struct Wrapped {
    codec: Codec,
    direction: u32,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    stream: Stream,
    has_ended: bool,
    /// After a full buffer, zlib's callers call again to see whether there is more.
    filled_output: bool,
}

/// The program's library, or else one with the defaults.
fn library() -> Option<Arc<Library>> {
    static INITIALISED_IN: AtomicU32 = AtomicU32::new(0);
    if INITIALISED_IN.load(Ordering::Acquire) != process::id() || library::current().is_err() {
        // SAFETY: the name is a C string, and the parameters are optional. If the library is in
        // place already, this changes nothing.
        unsafe { wd_private_wd_comp_init2_(c"zlib".as_ptr(), 0, 0, ptr::null()) };
        INITIALISED_IN.store(process::id(), Ordering::Release);
    }
    library::current().ok()
}

/// Every failure is `Z_STREAM_ERROR`, as in UADK.
fn call(z: Option<&mut ZStream>, work: impl FnOnce(&mut ZStream) -> Option<c_int>) -> c_int {
    guard(None, || work(z?)).unwrap_or(Z_STREAM_ERROR)
}

impl ZStream {
    fn init(&mut self, direction: u32, level: c_int, window_bits: c_int) -> Option<c_int> {
        let (format, window_bits) = match window_bits {
            // A reader of raw deflate has no header to tell it of a larger window.
            -14..=-8 if direction == COMPRESS => {
                (Format::Deflate, Some(-window_bits.min(-9) as u8))
            }
            -15..=-8 => (Format::Deflate, None),
            8..=15 => (Format::Zlib, None),
            24..=31 => (Format::Gzip, None),
            _ => return None,
        };
        let level = match level {
            -1 | 0 => format.default_level(),
            1..=15 => level,
            _ => return None,
        };
        let codec = library()?.codec(format, level, window_bits).ok()?;
        let handle = STREAMS.insert(Wrapped { codec, direction, progress: Mutex::default() })?;
        (self.reserved, self.total_in, self.total_out) = (handle as u64, 0, 0);
        Some(Z_OK)
    }

    fn wrapped(&self, direction: u32) -> Option<Arc<Wrapped>> {
        STREAMS.get(self.reserved as usize).filter(|wrapped| wrapped.direction == direction)
    }

    fn step(&mut self, direction: u32, flush: c_int) -> Option<c_int> {
        let wrapped = self.wrapped(direction)?;
        if flush != Z_SYNC_FLUSH && flush != Z_FINISH {
            log::error!("flush {flush} is not offered: only Z_SYNC_FLUSH and Z_FINISH are");
            return None;
        }
        // SAFETY: a z_stream's pointers have its lengths, and its caller waits.
        let (src, dst) =
            unsafe { slices((self.next_in, self.avail_in), (self.next_out, self.avail_out)) }?;
        let (mut progress, is_last) = (wrapped.progress.lock(), flush == Z_FINISH);
        if progress.has_ended && src.is_empty() {
            return Some(Z_STREAM_END);
        }
        let step = progress.stream.step(&wrapped.codec, direction, src, dst, is_last);
        let step = step.inspect_err(|error| log::error!("{error}")).ok()?;
        // A call with no input may report a byte of an earlier one.
        if !self.next_in.is_null() {
            self.next_in = self.next_in.wrapping_add(step.consumed);
        }
        self.avail_in = self.avail_in.saturating_sub(step.consumed as u32);
        self.total_in += step.consumed as u64;
        self.next_out = self.next_out.wrapping_add(step.produced);
        self.avail_out -= step.produced as u32;
        self.total_out += step.produced as u64;
        let is_stuck = step.consumed == 0 && step.produced == 0 && !progress.filled_output;
        progress.has_ended = step.state == State::Ended;
        progress.filled_output = self.avail_out == 0;
        Some(match step.state {
            State::Ended => Z_STREAM_END,
            State::WantsInput if direction == DECOMPRESS && (is_last || is_stuck) => Z_BUF_ERROR,
            State::WantsInput | State::OutputWaits => Z_OK,
        })
    }

    fn reset(&mut self, direction: u32) -> Option<c_int> {
        *self.wrapped(direction)?.progress.lock() = Progress::default();
        (self.total_in, self.total_out) = (0, 0);
        Some(Z_OK)
    }

    fn end(&mut self) -> Option<c_int> {
        STREAMS.remove(self.reserved as usize).map(|_| Z_OK)
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_deflate_init(
    z: Option<&mut ZStream>,
    level: c_int,
    bits: c_int,
) -> c_int {
    call(z, |z| z.init(COMPRESS, level, bits))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_inflate_init(z: Option<&mut ZStream>, bits: c_int) -> c_int {
    call(z, |z| z.init(DECOMPRESS, 0, bits))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_deflate(z: Option<&mut ZStream>, flush: c_int) -> c_int {
    call(z, |z| z.step(COMPRESS, flush))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_deflate_reset(z: Option<&mut ZStream>) -> c_int {
    call(z, |z| z.reset(COMPRESS))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_deflate_end(z: Option<&mut ZStream>) -> c_int {
    call(z, ZStream::end)
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_inflate(z: Option<&mut ZStream>, flush: c_int) -> c_int {
    call(z, |z| z.step(DECOMPRESS, flush))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_inflate_reset(z: Option<&mut ZStream>) -> c_int {
    call(z, |z| z.reset(DECOMPRESS))
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_inflate_end(z: Option<&mut ZStream>) -> c_int {
    call(z, ZStream::end)
}
