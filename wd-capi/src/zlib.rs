//! The zlib-style calls of `wd_zlibwrapper.h`.

use std::{
    ffi::{c_char, c_int, c_void},
    ptr,
    sync::Arc,
};

use wd_comp::{Flush, Format};

use crate::{
    boundary::guard,
    comp::{
        abi::{COMPRESS, DECOMPRESS},
        library::{self, Library},
        session::{SESSIONS, Session},
        stream::{State, Stream, slices},
    },
};

const Z_NO_FLUSH: c_int = 0;
const Z_PARTIAL_FLUSH: c_int = 1;
const Z_SYNC_FLUSH: c_int = 2;
const Z_FULL_FLUSH: c_int = 3;
const Z_FINISH: c_int = 4;
const Z_OK: c_int = 0;
const Z_STREAM_END: c_int = 1;
const Z_STREAM_ERROR: c_int = -2;
const Z_BUF_ERROR: c_int = -5;
const TASK_HW: c_int = 1;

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
    /// A session, as in UADK.
    reserved: u64,
}

/// The program's library, or else one with the defaults.
fn library() -> Option<Arc<Library>> {
    if !library::current().is_ok_and(|library| !library.fork.is_forked_child()) {
        // SAFETY: the name is a C string, and the parameters are optional. If the library is in
        // place already, this changes nothing.
        unsafe { wd_private_wd_comp_init2_(c"zlib".as_ptr(), 0, TASK_HW, ptr::null()) };
    }
    library::current().ok()
}

/// Every failure is `Z_STREAM_ERROR`, as in UADK.
fn call(z: Option<&mut ZStream>, work: impl FnOnce(&mut ZStream) -> Option<c_int>) -> c_int {
    guard(None, || work(z?)).unwrap_or(Z_STREAM_ERROR)
}

impl ZStream {
    fn init(&mut self, direction: u32, level: c_int, window_bits: c_int) -> Option<c_int> {
        let (format, bits) = match window_bits {
            -15..=-8 => (Format::Deflate, -window_bits),
            8..=15 => (Format::Zlib, window_bits),
            24..=31 => (Format::Gzip, window_bits - 16),
            _ => return None,
        };
        let window_bits = (direction == COMPRESS && bits < 15).then_some(bits.max(9) as u8);
        let level = match level {
            -1 | 0 => format.default_level(),
            1..=15 => level,
            _ => return None,
        };
        let session =
            Session::unscheduled(library()?, format, direction, level, window_bits).ok()?;
        let handle = SESSIONS.insert(session)?;
        (self.reserved, self.total_in, self.total_out) = (handle as u64, 0, 0);
        Some(Z_OK)
    }

    fn session(&self, direction: u32) -> Option<Arc<Session>> {
        SESSIONS.get(self.reserved as usize).filter(|session| session.direction == direction)
    }

    fn step(&mut self, direction: u32, flush: c_int) -> Option<c_int> {
        let session = self.session(direction)?;
        let flush = match flush {
            Z_NO_FLUSH => Flush::None,
            Z_PARTIAL_FLUSH | Z_SYNC_FLUSH => Flush::Sync,
            Z_FULL_FLUSH => Flush::Full,
            Z_FINISH => Flush::Finish,
            _ => {
                log::error!("flush {flush} is not offered: only Z_NO_FLUSH to Z_FINISH are");
                return None;
            }
        };
        // SAFETY: a z_stream's pointers have its lengths, and its caller waits.
        let (src, dst) =
            unsafe { slices((self.next_in, self.avail_in), (self.next_out, self.avail_out)) }?;
        let (mut stream, is_last) = (session.stream.lock(), flush == Flush::Finish);
        if stream.has_ended && src.is_empty() {
            return Some(Z_STREAM_END);
        }
        let had_filled_output = stream.filled_output;
        let step = stream.step(&session.codec, direction, src, dst, flush);
        let step = step.inspect_err(|error| log::error!("{error}")).ok()?;
        // `next_in` may be null although a byte was consumed: a call with no input can report a
        // byte that an earlier call held back.
        if !self.next_in.is_null() {
            self.next_in = self.next_in.wrapping_add(step.consumed);
        }
        self.avail_in = self.avail_in.saturating_sub(step.consumed as u32);
        self.total_in += step.consumed as u64;
        self.next_out = self.next_out.wrapping_add(step.produced);
        self.avail_out -= step.produced as u32;
        self.total_out += step.produced as u64;
        let is_stuck = step.consumed == 0 && step.produced == 0 && !had_filled_output;
        Some(match step.state {
            State::Ended => Z_STREAM_END,
            State::NeedsInput if direction == DECOMPRESS && (is_last || is_stuck) => Z_BUF_ERROR,
            State::NeedsInput | State::OutputPending => Z_OK,
        })
    }

    fn reset(&mut self, direction: u32) -> Option<c_int> {
        *self.session(direction)?.stream.lock() = Stream::default();
        (self.total_in, self.total_out) = (0, 0);
        Some(Z_OK)
    }

    fn end(&mut self) -> Option<c_int> {
        SESSIONS.remove(self.reserved as usize).map(|_| Z_OK)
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
