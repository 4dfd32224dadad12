//! The engine's sessions for the settings that clients ask for.

use std::collections::VecDeque;

use wd_comp::Codec;
use wd_core::wait::lock::Mutex;
use wd_core::{
    Error, ErrorKind, Result,
    comp::{Compression, Format, Setup},
    driver::DeviceClass,
};
use wd_sched::{Engine, Mode, Session, SessionOptions};

use super::Limits;
use crate::protocol::{FORMATS, Offer, TASKS, Work};

const MAX_CACHED: usize = 32;
/// The lowest level that is offered. zstd has thousands of lower ones, which clients run
/// themselves.
const LOWEST_LEVEL: i32 = -7;

pub(super) struct Sessions {
    engine: Engine,
    options: SessionOptions,
    /// The most recently used is first.
    cache: Mutex<VecDeque<Session<Compression>>>,
}

impl Sessions {
    /// Fails if the engine serves no format at all.
    pub(super) fn new(engine: &Engine, options: SessionOptions) -> Result<Self> {
        // The first codec loads the engine's plugins and built-in drivers.
        let codec = |format| {
            let builder = Codec::builder(format).engine(engine);
            builder.preference(options.preference).verify(options.verify).build()
        };
        let others = FORMATS.into_iter();
        others.fold(codec(Format::Gzip), |found, format| found.or_else(|_| codec(format)))?;
        Ok(Self { engine: engine.clone(), options, cache: Mutex::default() })
    }

    fn open(&self, setup: Setup) -> Result<Session<Compression>> {
        setup.validate()?;
        self.engine.session(setup, self.options, |_| Ok(Vec::new()))
    }

    pub(super) fn get(&self, setup: Setup) -> Result<Session<Compression>> {
        let key = |setup: &Setup| (setup.format, setup.level, setup.max_window_bits);
        let mut cache = self.cache.lock();
        let position = cache.iter().position(|session| key(session.setup()) == key(&setup));
        let session =
            position.and_then(|at| cache.remove(at)).map_or_else(|| self.open(setup), Ok)?;
        cache.push_front(session.clone());
        cache.truncate(MAX_CACHED);
        Ok(session)
    }

    pub(super) fn offer(&self, limits: &Limits) -> Result<Offer> {
        let mut work = Vec::new();
        for format in FORMATS {
            for level in LOWEST_LEVEL.max(*format.levels().start())..=*format.levels().end() {
                let mut setup = Setup::new(format);
                setup.level = level;
                let Ok(session) = self.open(setup) else { continue };
                work.extend(TASKS.into_iter().filter_map(|task| {
                    let (shortest, longest) = session.input_lengths(task)?.into_inner();
                    let lengths = shortest..=longest.min(limits.max_input);
                    Work::new(session.setup(), task).zip((!lengths.is_empty()).then_some(lengths))
                }));
            }
        }
        if work.is_empty() {
            let message = format!(
                "the engine has nothing to offer: no device that it may use takes blocks or chunks \
                 within max_input, which is {} bytes",
                limits.max_input
            );
            return Err(Error::with_message(ErrorKind::Unsupported, message));
        }
        Ok(Offer { work, max_output: limits.max_output })
    }

    /// The number of requests that keeps the engine busy.
    pub(super) fn default_depth(&self) -> usize {
        let contexts = self.engine.stats().contexts.into_iter();
        let hardware = contexts.filter(|context| {
            context.mode == Mode::Async && context.device.class != DeviceClass::Cpu
        });
        2 * self.engine.threads() + 4 * hardware.count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_sessions_are_kept() {
        let engine = Engine::builder().build().unwrap();
        let sessions = Sessions::new(&engine, SessionOptions::default()).unwrap();
        for level in (-100..0).chain([-2]) {
            let mut setup = Setup::new(Format::Zstd);
            setup.level = level;
            assert_eq!(sessions.get(setup).unwrap().setup().level, level);
        }
        let levels = Vec::from_iter(sessions.cache.lock().iter().map(|cache| cache.setup().level));
        assert_eq!((levels.len(), &levels[..3]), (MAX_CACHED, &[-2, -1, -3][..]));
    }
}
