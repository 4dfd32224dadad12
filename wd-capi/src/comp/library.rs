//! What an init call sets up, until its uninit call.

use std::{
    collections::HashMap,
    ffi::c_int,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::{Condvar, Mutex, RwLock};
use wd_comp::{Codec, Engine, EngineBuilder, Format, Preference, drivers::Cpu};
use wd_core::{
    ForkCheck,
    comp::{Compression, Setup, Task},
    driver::Wanted,
};
use wd_sched::SessionOptions;

use super::{abi::Sched, asynchronous, buffers::Spares, lane::Lane};
use crate::{
    boundary::{Code, Result},
    settings,
};

const TASK_MIX: c_int = 0;
const TASK_INSTR: c_int = 2;
/// UADK's number of messages per context, and its most.
const DEPTH: usize = 1024;

static CURRENT: RwLock<Option<Arc<Library>>> = RwLock::new(None);

pub(crate) struct Plan {
    /// `SYNC` or `ASYNC`, by context index.
    pub(crate) modes: Vec<u8>,
    pub(crate) sched: Sched,
    /// How many requests an async context holds.
    pub(crate) depth: Option<usize>,
    /// With `None`, as `TASK_HW`.
    pub(crate) task_type: Option<c_int>,
}

/// The program's contexts only sort its requests. The engine has queues of its own.
pub(crate) struct Library {
    pub(super) modes: Vec<u8>,
    pub(super) lanes: Vec<Lane>,
    pub(super) sched: Sched,
    pub(super) depth: usize,
    /// By direction, whether a request may point at the caller's own memory.
    pub(super) lends_memory: [bool; 2],
    pub(super) has_hardware: bool,
    pub(super) spares: Spares,
    pub(super) is_installed: AtomicBool,
    /// Each poll holds it for reading.
    pub(super) polling: RwLock<()>,
    in_flight: AtomicUsize,
    idlers: (Mutex<()>, Condvar),
    engine: Engine,
    preference: Preference,
    codecs: Mutex<HashMap<CodecKey, Codec>>,
    pub(crate) fork: ForkCheck,
}

pub(crate) type CodecKey = (Format, i32, Option<u8>);

pub(crate) fn install(plan: Plan) -> Result {
    let mut current = CURRENT.write();
    if current.as_ref().is_some_and(|library| !library.fork.is_forked_child()) {
        return Err(Code::EEXIST);
    }
    // A parent's belongs to the parent.
    mem::forget(current.replace(Arc::new(Library::new(plan)?)));
    Ok(())
}

/// Requests in flight are dropped without their callbacks, once nothing has their memory.
pub(crate) fn uninstall() -> bool {
    let Some(library) = CURRENT.write().take() else { return false };
    library.is_installed.store(false, Ordering::Relaxed);
    if !library.fork.is_forked_child() {
        library.lanes.iter().for_each(Lane::clear);
        asynchronous::await_pollers(&library);
    } else {
        mem::forget(library);
    }
    true
}

#[inline]
pub(crate) fn current() -> Result<Arc<Library>> {
    CURRENT.read().clone().ok_or(Code::EINVAL)
}

impl Library {
    fn new(Plan { modes, sched, depth, task_type }: Plan) -> Result<Self> {
        crate::boundary::start_logging();
        let preference = settings::engine()?.unwrap_or(match task_type {
            Some(TASK_INSTR) => Preference::CpuOnly,
            Some(TASK_MIX) => Preference::Auto,
            _ => Preference::PreferHardware,
        });
        let is_zero_copy = settings::is_zero_copy()?;
        let mut engine = EngineBuilder::from_env()?;
        if preference == Preference::CpuOnly {
            engine = engine.builtin_drivers(false).driver(Cpu);
        }
        let engine = engine.build()?;
        let codec =
            |preference| Codec::builder(Format::Zlib).engine(&engine).preference(preference);
        codec(preference).build().map_err(|error| (Code::from(error), Code::ENODEV).1)?;
        let hardware = codec(Preference::RequireHardware).build();
        if let (Preference::PreferHardware, Err(error)) = (preference, &hardware) {
            let cause = error.cause();
            log::warn!("no accelerator can be used, so compression falls back to the CPU; {cause}");
        }
        let has_hardware = preference != Preference::CpuOnly && hardware.is_ok();
        Ok(Self {
            lanes: modes.iter().map(|_| Lane::default()).collect(),
            modes,
            sched,
            depth: depth.filter(|depth| (1..=DEPTH).contains(depth)).unwrap_or(DEPTH),
            // The CPU is never late. But it reads a source more than once to compress it, and
            // callers such as QEMU pass memory that changes meanwhile.
            lends_memory: [is_zero_copy, is_zero_copy || !has_hardware],
            has_hardware,
            spares: Spares::default(),
            is_installed: true.into(),
            polling: RwLock::default(),
            in_flight: 0.into(),
            idlers: Default::default(),
            engine,
            preference,
            codecs: Mutex::default(),
            fork: ForkCheck::new(),
        })
    }

    /// The accelerator has no levels, so where there is one, those above the default stay on it.
    ///
    /// The window binds raw deflate, whose reader has no header to tell it of a larger one. For zlib
    /// and gzip it is only the accelerator's setting, and would slow the CPU.
    pub(crate) fn codec(
        &self,
        format: Format,
        level: i32,
        window_bits: Option<u8>,
    ) -> Result<(CodecKey, Codec)> {
        let highest =
            if self.has_hardware { format.default_level() } else { *format.levels().end() };
        let (key, mut codecs) = ((format, level.min(highest), window_bits), self.codecs.lock());
        if let Some(codec) = codecs.get(&key) {
            return Ok((key, codec.clone()));
        }
        let window_bits = window_bits
            .filter(|&bits| format == Format::Deflate || self.hardware_takes(format, bits));
        let builder =
            Codec::builder(format).level(key.1).engine(&self.engine).preference(self.preference);
        let codec = window_bits
            .into_iter()
            .fold(builder, |builder, bits| builder.window_bits(bits))
            .build()?;
        Ok((key, codecs.entry(key).or_insert(codec).clone()))
    }

    fn hardware_takes(&self, format: Format, window_bits: u8) -> bool {
        let mut setup = Setup::new(format);
        setup.window_bits = Some(window_bits);
        // The engine has had its drivers since the first codec.
        let no_drivers = |_: Wanted<'_>| Ok(Vec::new());
        self.has_hardware
            && self
                .engine
                .session::<Compression>(setup, SessionOptions::default(), no_drivers)
                .is_ok_and(|session| session.hardware_contexts(Task::Compress, 4096) > 0)
    }

    #[inline(always)]
    pub(super) fn note_submission(&self) {
        if self.in_flight.fetch_add(1, Ordering::Relaxed) == 0 {
            self.wake_idlers();
        }
    }

    #[inline(never)]
    fn wake_idlers(&self) {
        let _between_an_idler_s_look_and_its_sleep = self.idlers.0.lock();
        self.idlers.1.notify_all();
    }

    #[inline]
    pub(super) fn note_completions(&self, count: usize) {
        self.in_flight.fetch_sub(count, Ordering::Relaxed);
    }

    /// Sleeps until a request is in flight, and returns whether one is.
    pub(crate) fn wait_for_work(&self, timeout: Duration) -> bool {
        let is_idle = |(): &mut ()| self.in_flight.load(Ordering::Relaxed) == 0;
        !self.idlers.1.wait_while_for(&mut self.idlers.0.lock(), is_idle, timeout).timed_out()
    }
}
