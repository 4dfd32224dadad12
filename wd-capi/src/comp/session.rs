//! Sessions, and the checks that every request passes.

use std::{
    ffi::{c_int, c_void},
    sync::{Arc, atomic::Ordering},
};

use wd_comp::{Codec, Format};
use wd_core::wait::lock::Mutex;

use super::{
    abi::{ASYNC, COMPRESS, DECOMPRESS, Req, SCATTERED, SessionSetup},
    library::{self, CodecId, Library},
    stream::Stream,
};
use crate::{
    boundary::{Code, Result, guard, status},
    handle::Table,
};

pub(crate) static SESSIONS: Table<Session> = Table::new(1);

/// By `win_sz`. 24 KiB is rounded down.
const WINDOW_BITS: [Option<u8>; 5] = [Some(12), Some(13), Some(14), Some(14), None];

pub(crate) struct Session {
    pub(crate) codec: Codec,
    pub(crate) stream: Mutex<Stream>,
    pub(crate) direction: u32,
    pub(super) codec_id: CodecId,
    /// The length of its format's header.
    header_len: u32,
    pub(super) library: Arc<Library>,
    /// From the scheduler's `sched_init`, which allocates it with `malloc`. A zlib-style stream
    /// has none, so that it works with any scheduler and contexts that the program has set up.
    key: Option<usize>,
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
        let level = if level == 0 { format.default_level() } else { level };
        let sched = library.sched;
        let mut session = Self::unscheduled(library, format, setup.op_type, level, window_bits)?;
        // SAFETY: the program's scheduler takes the program's own parameter.
        let key = sched
            .sched_init
            .map_or(0, |init| unsafe { init(sched.h_sched_ctx, setup.sched_param) });
        if key > 1000_usize.wrapping_neg() {
            return Err(Code::EINVAL);
        }
        session.key = Some(key);
        Ok(session)
    }

    /// A session that the program's scheduler does not know, and that makes only sync requests.
    pub(crate) fn unscheduled(
        library: Arc<Library>,
        format: Format,
        direction: u32,
        level: i32,
        window_bits: Option<u8>,
    ) -> Result<Self> {
        let (codec_id, codec) = library.codec(format, level, window_bits)?;
        let header_len = match format {
            Format::Gzip => 10,
            Format::Zlib => 2,
            _ => 0,
        };
        Ok(Self {
            codec,
            stream: Mutex::default(),
            direction,
            codec_id,
            header_len,
            library,
            key: None,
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
        let is_valid = req.data_fmt <= SCATTERED
            && req.op_type <= DECOMPRESS
            && !req.src.is_null()
            && !req.dst.is_null()
            && req.dst_len > 0;
        (is_valid && has_right_callback).then_some(()).ok_or(Code::EINVAL)
    }

    /// [`check`](Self::check) for a request that is a whole stream.
    #[inline]
    pub(super) fn check_whole(&self, req: &Req, mode: u8) -> Result {
        let packed_len = if req.op_type == COMPRESS { req.dst_len } else { req.src_len };
        if req.src_len == 0 || packed_len <= self.header_len {
            Err(Code::EINVAL)
        } else {
            self.check(req, mode)
        }
    }

    /// The context that the program's scheduler chooses.
    #[inline]
    pub(crate) fn pick(&self, mode: u8) -> Result<usize> {
        let (sched, modes) = (&self.library.sched, &self.library.modes);
        let Some(key) = self.key else { return (mode != ASYNC).then_some(0).ok_or(Code::EINVAL) };
        let pick = sched.pick_next_ctx.ok_or(Code::EINVAL)?;
        // SAFETY: the key is that scheduler's own.
        let index = unsafe { pick(sched.h_sched_ctx, key as *mut c_void, mode.into()) } as usize;
        (modes.get(index) == Some(&mode)).then_some(index).ok_or(Code::EINVAL)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: UADK frees the key too, so every scheduler gives null or memory from `malloc`.
        unsafe { libc::free(self.key.unwrap_or(0) as *mut c_void) };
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
