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

use arc_swap::ArcSwapOption;
use wd_comp::{Codec, Engine, EngineBuilder, Format, Preference, drivers::Cpu};
use wd_core::wait::lock::{Condvar, Mutex, RwLock};
use wd_core::{
    ForkCheck,
    comp::{Compression, Setup, Task},
    driver::Wanted,
};
use wd_sched::SessionOptions;

use super::{abi::Sched, async_context::AsyncContext, asynchronous, buffers::StagingPool};
use crate::{
    boundary::{Code, Result},
    settings,
};

const TASK_MIX: c_int = 0;
const TASK_INSTR: c_int = 2;
/// UADK's default and maximum number of messages per context.
const DEPTH: usize = 1024;

/// It has no lock, since a forked child would find that held by one of the parent's polling threads.
static CURRENT: ArcSwapOption<Library> = ArcSwapOption::const_empty();

pub(crate) struct InitConfig {
    /// `SYNC` or `ASYNC`, by context index.
    pub(crate) modes: Vec<u8>,
    pub(crate) sched: Sched,
    /// How many requests an async context holds.
    pub(crate) depth: Option<usize>,
    /// With `None`, as `TASK_HW`.
    pub(crate) task_type: Option<c_int>,
}

/// The library's global state. The program's contexts only group its requests; the engine opens its
/// own hardware queues.
pub(crate) struct Library {
    pub(super) modes: Vec<u8>,
    pub(super) async_contexts: Vec<AsyncContext>,
    pub(super) sched: Sched,
    pub(super) depth: usize,
    /// By direction, whether a request may point at the caller's own memory.
    pub(super) is_zero_copy_by_direction: [bool; 2],
    pub(super) has_hardware: bool,
    /// Whether an accelerator stands in for the default level. IAA does so only for a page.
    lowers_levels: bool,
    pub(super) staging: StagingPool,
    pub(super) is_installed: AtomicBool,
    /// Each poll holds it for reading.
    pub(super) polling: RwLock<()>,
    in_flight: AtomicUsize,
    idle_pollers: (Mutex<()>, Condvar),
    engine: Engine,
    preference: Preference,
    codecs: Mutex<HashMap<CodecSettings, (CodecId, Codec)>>,
    pub(crate) fork: ForkCheck,
}

/// A format, a level and a window's bits.
type CodecSettings = (Format, i32, Option<u8>);
/// A library numbers its codecs from 0, as it builds them.
pub(crate) type CodecId = usize;

/// The caller must hold [`STATE`](super::init::STATE), so that no two threads install at once.
pub(crate) fn install(init_config: InitConfig) -> Result {
    if CURRENT.load().as_ref().is_some_and(|library| !library.fork.is_forked_child()) {
        return Err(Code::EEXIST);
    }
    // Any previous library was inherited over a fork, so leak it instead of dropping it.
    mem::forget(CURRENT.swap(Some(Arc::new(Library::new(init_config)?))));
    Ok(())
}

/// Requests in flight are dropped without their callbacks, once no device or worker uses their
/// memory.
pub(crate) fn uninstall() {
    let Some(library) = CURRENT.swap(None) else { return };
    library.is_installed.store(false, Ordering::Relaxed);
    if !library.fork.is_forked_child() {
        library.async_contexts.iter().for_each(AsyncContext::clear);
        asynchronous::await_pollers(&library);
    } else {
        mem::forget(library);
    }
}

#[inline]
pub(crate) fn current() -> Result<Arc<Library>> {
    CURRENT.load_full().ok_or(Code::EINVAL)
}

/// Whether an accelerator compresses `len` bytes with `setup`.
fn hardware_takes(engine: &Engine, setup: Setup, len: usize) -> bool {
    // The engine loaded its drivers when the first codec was built, so none are needed here.
    let no_drivers = |_: Wanted<'_>| Ok(Vec::new());
    let session = engine.session::<Compression>(setup, SessionOptions::default(), no_drivers);
    session.is_ok_and(|session| session.hardware_contexts(Task::Compress, len) > 0)
}

impl Library {
    fn new(InitConfig { modes, sched, depth, task_type }: InitConfig) -> Result<Self> {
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
        let lowers_levels = has_hardware && hardware_takes(&engine, Setup::new(Format::Zlib), 8192);
        Ok(Self {
            async_contexts: modes.iter().map(|_| AsyncContext::default()).collect(),
            modes,
            sched,
            depth: depth.filter(|depth| (1..=DEPTH).contains(depth)).unwrap_or(DEPTH),
            // Unlike a failed device, the CPU never writes after a request has ended, so CPU-only
            // decompression is always zero-copy. Compression is not: the CPU reads a source more
            // than once, and callers such as QEMU pass memory that changes meanwhile.
            is_zero_copy_by_direction: [is_zero_copy, is_zero_copy || !has_hardware],
            has_hardware,
            lowers_levels,
            staging: StagingPool::default(),
            is_installed: true.into(),
            polling: RwLock::default(),
            in_flight: 0.into(),
            idle_pollers: Default::default(),
            engine,
            preference,
            codecs: Mutex::default(),
            fork: ForkCheck::new(),
        })
    }

    /// The accelerator has no levels and accepts only those up to the default. So if there is one,
    /// higher levels are lowered to the default to keep their requests on it.
    ///
    /// The window size is enforced for raw deflate, whose reader has no header from which to learn
    /// of a larger one. For zlib and gzip it is applied only if the accelerator supports it, since
    /// it would slow the CPU.
    pub(crate) fn codec(
        &self,
        format: Format,
        level: i32,
        window_bits: Option<u8>,
    ) -> Result<(CodecId, Codec)> {
        let highest =
            if self.lowers_levels { format.default_level() } else { *format.levels().end() };
        let (key, mut codecs) = ((format, level.min(highest), window_bits), self.codecs.lock());
        if let Some(known) = codecs.get(&key) {
            return Ok(known.clone());
        }
        let window_bits = window_bits.filter(|&bits| {
            format == Format::Deflate || self.hardware_supports_window(format, bits)
        });
        let builder =
            Codec::builder(format).level(key.1).engine(&self.engine).preference(self.preference);
        let codec = window_bits
            .into_iter()
            .fold(builder, |builder, bits| builder.window_bits(bits))
            .build()?;
        let id = codecs.len();
        Ok(codecs.entry(key).or_insert((id, codec)).clone())
    }

    fn hardware_supports_window(&self, format: Format, window_bits: u8) -> bool {
        let mut setup = Setup::new(format);
        setup.window_bits = Some(window_bits);
        self.has_hardware && hardware_takes(&self.engine, setup, 8192)
    }

    #[inline(always)]
    pub(super) fn note_submission(&self) {
        if self.in_flight.fetch_add(1, Ordering::Relaxed) == 0 {
            self.wake_idle_pollers();
        }
    }

    #[inline(never)]
    fn wake_idle_pollers(&self) {
        let _guard = self.idle_pollers.0.lock();
        self.idle_pollers.1.notify_all();
    }

    #[inline]
    pub(super) fn note_completions(&self, count: usize) {
        self.in_flight.fetch_sub(count, Ordering::Relaxed);
    }

    /// Sleeps until a request is in flight, and returns whether one is.
    pub(crate) fn wait_for_work(&self, timeout: Duration) -> bool {
        let is_idle = |(): &()| self.in_flight.load(Ordering::Relaxed) == 0;
        self.idle_pollers.1.wait_while_for(&mut self.idle_pollers.0.lock(), is_idle, timeout)
    }
}
