//! The process's engine and codecs, each made on first use, and the count of who did the work.

use std::{
    cell::{Cell, RefCell},
    io::{self, Write},
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use wd_comp::{Codec, Engine, EngineBuilder, Format, Preference, Result, drivers::Cpu};
use wd_core::ForkCheck;

use crate::settings;

const LEVELS: usize = 10;
/// zlib runs on 16 KiB of stack. With less than this left, wd's work gets a stack of its own for the call.
const STACK: usize = if cfg!(debug_assertions) { 512 << 10 } else { 128 << 10 };

static MAIN: Codecs = Codecs::new(main_engine);
/// For a plugin that calls zlib, which must not be sent back to itself.
static NESTED: Codecs = Codecs::new(|| Ok((cpu_engine()?, Preference::CpuOnly)));
/// Held while a codec is made, and across `fork`, so that a child inherits none half made.
static BUILDING: Mutex<()> = Mutex::new(());

static PRINTS_STATS: AtomicBool = AtomicBool::new(false);
/// The calls that zlib-rs served, and their bytes in and out.
static ZLIB_RS_WORK: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

thread_local! {
    static IS_IN_WD: Cell<bool> = const { Cell::new(false) };
    static HELD_FOR_FORK: RefCell<Option<MutexGuard<'static, ()>>> = const { RefCell::new(None) };
}

struct Codecs {
    make_engine: fn() -> Result<(Engine, Preference)>,
    engine: OnceLock<Result<(Engine, Preference)>>,
    /// For deflate, zlib and gzip, by level.
    codecs: [[OnceLock<Result<Codec>>; LEVELS]; 3],
}

impl Codecs {
    const fn new(make_engine: fn() -> Result<(Engine, Preference)>) -> Self {
        let codecs = [const { [const { OnceLock::new() }; LEVELS] }; 3];
        Self { make_engine, engine: OnceLock::new(), codecs }
    }

    fn slot(&self, format: Format, level: i32) -> &OnceLock<Result<Codec>> {
        let row = match format {
            Format::Deflate => 0,
            Format::Zlib => 1,
            _ => 2,
        };
        &self.codecs[row][level as usize]
    }

    #[cold]
    fn build(&self, format: Format, level: i32) -> Result<Codec> {
        // SAFETY: it points to this thread's `errno`, which looking for devices would change.
        let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        let engine = self.engine.get_or_init(self.make_engine).clone();
        let codec = engine.and_then(|(engine, preference)| {
            Codec::builder(format).level(level).engine(&engine).preference(preference).build()
        });
        // SAFETY: as above.
        unsafe { *errno = saved };
        codec
    }
}

/// Runs `work` with the codec for one of deflate's formats, at a level from 0 to 9.
pub(crate) fn with_codec<T>(
    format: Format,
    level: i32,
    work: impl FnOnce(&Codec) -> Result<T>,
) -> Result<T> {
    stacker::maybe_grow(STACK, 2 * STACK, || run(format, level, work))
}

#[inline(never)]
fn run<T>(format: Format, level: i32, work: impl FnOnce(&Codec) -> Result<T>) -> Result<T> {
    let is_nested = IS_IN_WD.replace(true);
    let codecs = if is_nested { &NESTED } else { &MAIN };
    let slot = codecs.slot(format, level);
    let codec = slot.get().unwrap_or_else(|| {
        // The outer call may hold the lock.
        let _building = (!is_nested).then(lock);
        slot.get_or_init(|| codecs.build(format, level))
    });
    let result = codec.as_ref().map_err(Clone::clone).and_then(work);
    IS_IN_WD.set(is_nested);
    result
}

fn lock() -> MutexGuard<'static, ()> {
    BUILDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn main_engine() -> Result<(Engine, Preference)> {
    let (threads, preference) = (settings::threads(), settings::preference());
    let configured = || -> Result<Engine> {
        let builder = EngineBuilder::from_env()?.threads(threads).queue_threads(threads > 1);
        let engine = match preference {
            Preference::CpuOnly => builder.builtin_drivers(false).driver(Cpu).build()?,
            _ => builder.build()?,
        };
        // The first codec loads the plugins.
        Codec::builder(Format::Deflate).engine(&engine).build().map(|_| engine)
    };
    let engine = configured().or_else(|error| {
        settings::complain(error);
        cpu_engine()
    });
    Ok((engine?, preference))
}

fn cpu_engine() -> Result<Engine> {
    Engine::builder().threads(1).builtin_drivers(false).driver(Cpu).build()
}

/// Counts a call that compressed or decompressed outside the scheduler.
pub(crate) fn count_zlib_rs(bytes_in: usize, bytes_out: usize) {
    if PRINTS_STATS.load(Relaxed) {
        for (total, amount) in ZLIB_RS_WORK.iter().zip([1, bytes_in, bytes_out]) {
            total.fetch_add(amount as u64, Relaxed);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn wd_zlib_on_load() {
    extern "C" fn before_fork() {
        if !IS_IN_WD.get() {
            let _ = HELD_FOR_FORK.try_with(|held| held.replace(Some(lock())));
        }
    }
    extern "C" fn in_parent() {
        let _ = HELD_FOR_FORK.try_with(RefCell::take);
    }
    extern "C" fn in_child() {
        in_parent();
        ZLIB_RS_WORK.iter().for_each(|total| total.store(0, Relaxed));
    }
    PRINTS_STATS.store(settings::prints_stats(), Relaxed);
    // It registers a handler too. Doing that under the lock could deadlock with a fork that waits for it.
    ForkCheck::new();
    // SAFETY: the library is never unloaded, and the child only releases a lock that its thread holds.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
}

#[unsafe(no_mangle)]
extern "C" fn wd_zlib_on_exit() {
    if !PRINTS_STATS.load(Relaxed) {
        return;
    }
    let mut text = match MAIN.engine.get() {
        Some(Ok((engine, _))) => engine.stats().to_text(),
        _ => String::new(),
    };
    let [requests, bytes_in, bytes_out] = ZLIB_RS_WORK.each_ref().map(|total| total.load(Relaxed));
    if requests > 0 {
        text += &format!(
            "engine=zlib-rs requests={requests} bytes_in={bytes_in} bytes_out={bytes_out}\n"
        );
    }
    let _ = io::stderr().write_all(text.as_bytes());
}
