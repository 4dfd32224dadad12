//! Sessions, and the checks that every request passes.

use std::{
    ffi::{c_int, c_void},
    sync::{Arc, atomic::Ordering},
};

use parking_lot::Mutex;
use wd_comp::{Codec, Format};

use super::{
    abi::{ASYNC, COMPRESS, DECOMPRESS, Req, SCATTERED, SessionSetup},
    library::{self, Library},
    stream::Stream,
};
use crate::{
    boundary::{Code, Result, guard, status},
    handle::Table,
};

static SESSIONS: Table<Session> = Table::new(1);

/// By `win_sz`. 24 KiB is rounded down.
const WINDOW_BITS: [Option<u8>; 5] = [Some(12), Some(13), Some(14), Some(14), None];

pub(crate) struct Session {
    pub(crate) codec: Codec,
    pub(crate) stream: Mutex<Stream>,
    /// Equal for sessions with equal codecs.
    pub(super) codec_number: usize,
    /// The length of its format's header.
    header: u32,
    pub(super) library: Arc<Library>,
    /// From the scheduler's `sched_init`, which allocates it with `malloc`.
    key: usize,
}

impl Session {
    fn new(setup: &SessionSetup) -> Result<Self> {
        let library = library::current()?;
        let Some(&format) =
            [Format::Deflate, Format::Zlib, Format::Gzip].get(setup.alg_type as usize)
        else {
            log::error!(
                "alg_type {} is not offered: only deflate, zlib and gzip are",
                setup.alg_type
            );
            return Err(Code::EINVAL);
        };
        let (level, window_bits) =
            match (setup.op_type, setup.comp_lv, WINDOW_BITS.get(setup.win_sz as usize)) {
                (DECOMPRESS, ..) => (0, None),
                (COMPRESS, level @ ..=15, Some(&bits)) => (level as i32, bits),
                _ => return Err(Code::EINVAL),
            };
        // UADK's zlib and gzip headers always declare 32 KiB, so only a reader of raw deflate can tell.
        let window_bits = window_bits.filter(|_| format == Format::Deflate);
        let level = if level == 0 { format.default_level() } else { level };
        let (codec, sched) = (library.codec(format, level, window_bits)?, library.sched);
        // SAFETY: the program's scheduler takes the program's own parameter.
        let key = sched
            .sched_init
            .map_or(0, |init| unsafe { init(sched.h_sched_ctx, setup.sched_param) });
        if key > 1000_usize.wrapping_neg() {
            return Err(Code::EINVAL);
        }
        Ok(Self {
            codec_number: (setup.alg_type as usize) << 16
                | (codec.level() as usize) << 8
                | usize::from(window_bits.unwrap_or(0)),
            header: [0, 2, 10][setup.alg_type as usize],
            codec,
            stream: Mutex::default(),
            library,
            key,
        })
    }

    #[inline]
    pub(crate) fn get(handle: usize) -> Result<Arc<Self>> {
        SESSIONS
            .get(handle)
            .filter(|session| session.library.is_installed.load(Ordering::Relaxed))
            .ok_or(Code::EINVAL)
    }

    #[inline]
    pub(crate) fn check(&self, req: &Req, mode: u8) -> Result {
        let has_right_callback = if mode == ASYNC {
            req.cb.is_some() && !req.cb_param.is_null()
        } else {
            req.cb.is_none()
        };
        let is_sound = req.data_fmt <= SCATTERED
            && req.op_type <= DECOMPRESS
            && !req.src.is_null()
            && !req.dst.is_null()
            && req.dst_len > 0;
        (is_sound && has_right_callback).then_some(()).ok_or(Code::EINVAL)
    }

    /// [`check`](Self::check) for a request that is a whole stream.
    #[inline]
    pub(super) fn check_whole(&self, req: &Req, mode: u8) -> Result {
        let packed_len = if req.op_type == COMPRESS { req.dst_len } else { req.src_len };
        if req.src_len == 0 || packed_len <= self.header {
            Err(Code::EINVAL)
        } else {
            self.check(req, mode)
        }
    }

    /// The context that the program's scheduler chooses.
    #[inline]
    pub(crate) fn pick(&self, mode: u8) -> Result<usize> {
        let (sched, modes) = (&self.library.sched, &self.library.modes);
        let pick = sched.pick_next_ctx.ok_or(Code::EINVAL)?;
        // SAFETY: the key is that scheduler's own.
        let index =
            unsafe { pick(sched.h_sched_ctx, self.key as *mut c_void, mode.into()) } as usize;
        (modes.get(index) == Some(&mode)).then_some(index).ok_or(Code::EINVAL)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: UADK frees the key too, so every scheduler gives null or memory from `malloc`.
        unsafe { libc::free(self.key as *mut c_void) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_alloc_sess(setup: Option<&SessionSetup>) -> usize {
    guard(None, || SESSIONS.insert(Session::new(setup?).ok()?)).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_free_sess(handle: usize) {
    guard((), || drop(SESSIONS.remove(handle)));
}

#[unsafe(no_mangle)]
extern "C" fn wd_private_wd_comp_reset_sess(handle: usize) -> c_int {
    status(|| {
        SESSIONS
            .get(handle)
            .map(|session| *session.stream.lock() = Stream::default())
            .ok_or(Code::EINVAL)
    })
}
