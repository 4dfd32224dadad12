//! The engine's sessions for the settings that clients ask for.

use std::collections::VecDeque;

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result};
use wd_sched::{Engine, Session, SessionOptions};

use super::Limits;
use crate::{operation::Served, protocol::Offer};

const MAX_CACHED: usize = 32;

pub(super) struct Sessions<O: Served> {
    engine: Engine,
    options: SessionOptions,
    /// The most recently used is first.
    cache: Mutex<VecDeque<Session<O>>>,
}

impl<O: Served> Sessions<O> {
    pub(super) fn new(engine: &Engine, options: SessionOptions) -> Self {
        Self { engine: engine.clone(), options, cache: Mutex::default() }
    }

    /// The first call loads the engine's plugins and built-in drivers.
    fn open(&self, setup: O::Setup) -> Result<Session<O>> {
        self.engine.session(setup, self.options, O::DRIVERS)
    }

    pub(super) fn get(&self, setup: O::Setup) -> Result<Session<O>> {
        let mut cache = self.cache.lock();
        let position = cache.iter().position(|session| O::is_same_setup(session.setup(), &setup));
        let session =
            position.and_then(|at| cache.remove(at)).map_or_else(|| self.open(setup), Ok)?;
        cache.push_front(session.clone());
        cache.truncate(MAX_CACHED);
        Ok(session)
    }

    /// What the engine can do of this operation, or why that is nothing.
    pub(super) fn offer(&self, limits: &Limits) -> Result<Offer<O>> {
        let (mut work, mut refusal, mut has_session) = (Vec::new(), None, false);
        for opened in O::setups().map(|setup| self.open(setup)) {
            let Ok(session) = opened.map_err(|error| _ = refusal.get_or_insert(error)) else {
                continue;
            };
            has_session = true;
            work.extend(O::TASKS.iter().filter_map(|&task| {
                let (shortest, longest) = session.input_lengths(task)?.into_inner();
                let lengths = shortest..=longest.min(limits.max_input);
                let (work, _) = O::encode(session.setup(), task)?;
                (!lengths.is_empty()).then_some((work, lengths))
            }));
        }
        if !work.is_empty() {
            return Ok(Offer { work, max_output: limits.max_output });
        }
        Err(refusal.filter(|_| !has_session).unwrap_or_else(|| {
            let message = format!(
                "the engine has nothing to offer: no device that it may use takes blocks or chunks \
                 within max_input, which is {} bytes",
                limits.max_input
            );
            Error::with_message(ErrorKind::Unsupported, message)
        }))
    }
}

#[cfg(test)]
mod tests {
    use wd_core::comp::{Compression, Format, Setup};

    use super::*;

    #[test]
    fn only_the_latest_sessions_are_kept() {
        let engine = Engine::builder().build().unwrap();
        let sessions = Sessions::<Compression>::new(&engine, SessionOptions::default());
        for level in (-100..0).chain([-2]) {
            let mut setup = Setup::new(Format::Zstd);
            setup.level = level;
            assert_eq!(sessions.get(setup).unwrap().setup().level, level);
        }
        let levels = Vec::from_iter(sessions.cache.lock().iter().map(|cache| cache.setup().level));
        assert_eq!((levels.len(), &levels[..3]), (MAX_CACHED, &[-2, -1, -3][..]));
    }
}
