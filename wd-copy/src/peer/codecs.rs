//! Compressing chunks on the engine.

use std::{
    collections::HashMap,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use wd_core::wait::lock::Mutex;
use wd_core::{
    Buffer, Request, Result,
    comp::{Compression, Format, Setup},
};
use wd_sched::{Engine, Pending, Session, SessionBuilder, Terms};

/// The compression sessions, by format and level. Each is made on first use.
pub(crate) struct Codecs {
    builder: SessionBuilder,
    sessions: Mutex<HashMap<(Format, i32), Session<Compression>>>,
}

impl Codecs {
    pub(crate) fn new(engine: Option<Engine>) -> Self {
        let mut builder = SessionBuilder::default();
        builder.engine = engine;
        Self { builder, sessions: Mutex::default() }
    }

    pub(super) fn session(&self, format: Format, level: i32) -> Result<Session<Compression>> {
        let mut sessions = self.sessions.lock();
        if let Some(session) = sessions.get(&(format, level)) {
            return Ok(session.clone());
        }
        let mut setup = Setup::new(format);
        setup.level = level;
        setup.validate()?;
        let session = self.builder.build(setup, wd_drivers::compression)?;
        Ok(sessions.entry((format, level)).or_insert(session).clone())
    }
}

/// A compression or decompression that is running on the engine.
pub(super) struct CodecJob(Pending<Compression>);

impl CodecJob {
    pub(super) fn start(session: &Session<Compression>, request: Request<Compression>) -> Self {
        Self(session.submit(request, Terms::new()))
    }

    /// The output, or `None` while it is running. `waker` is woken when it finishes.
    pub(super) fn output(&mut self, waker: &Waker) -> Option<Result<Buffer>> {
        match Pin::new(&mut self.0).poll(&mut Context::from_waker(waker)) {
            Poll::Ready(done) => Some(done.result.map(|_| done.dst)),
            Poll::Pending => None,
        }
    }
}
