//! A network's sessions on the engine: for copies, checksums and compression.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::OnceLock,
    task::{Context, Poll, Waker},
};

use wd_core::wait::lock::Mutex;
use wd_core::{
    Buffer, Operation, Request, Result,
    comp::{Compression, Format, Setup},
    copy::Copying,
    sum::Summing,
};
use wd_sched::{
    BuiltinDrivers, Engine, Pending, Preference, Priority, Session, SessionBuilder, Terms,
};

/// Each is made on first use, so a network that makes no transfer has no engine.
pub(crate) struct Sessions {
    builder: SessionBuilder,
    movers: OnceLock<Result<Movers>>,
    codecs: Mutex<HashMap<(Format, i32), Session<Compression>>>,
}

#[derive(Clone)]
pub(super) struct Movers {
    pub(super) copying: Pair<Copying>,
    pub(super) summing: Pair<Summing>,
}

#[derive(Clone)]
pub(super) struct Pair<O: Operation> {
    pub(super) anywhere: Session<O>,
    /// For calls on slices, which would reach a device only through two more copies.
    pub(super) on_cpu: Session<O>,
}

impl Sessions {
    pub(crate) fn new(engine: Option<Engine>) -> Self {
        let mut builder = SessionBuilder::default();
        builder.engine = engine;
        Self { builder, movers: OnceLock::new(), codecs: Mutex::default() }
    }

    pub(super) fn movers(&self) -> Result<Movers> {
        let make = || {
            Ok(Movers {
                copying: self.pair(wd_drivers::copying)?,
                summing: self.pair(wd_drivers::summing)?,
            })
        };
        self.movers.get_or_init(make).clone()
    }

    fn pair<O: Operation<Setup = ()>>(&self, drivers: BuiltinDrivers<O>) -> Result<Pair<O>> {
        let mut builder = self.builder.clone();
        builder.options.preference = Preference::CpuOnly;
        builder.engine = Some(builder.engine()?);
        // An engine may have been built without the CPU's drivers, and transfers must still work.
        let on_cpu = builder
            .build((), drivers)
            .or_else(|_| Engine::builder().build()?.session((), builder.options, drivers))?;
        Ok(Pair { anywhere: self.builder.build((), drivers).unwrap_or(on_cpu.clone()), on_cpu })
    }

    pub(super) fn codec(&self, format: Format, level: i32) -> Result<Session<Compression>> {
        let mut codecs = self.codecs.lock();
        if let Some(session) = codecs.get(&(format, level)) {
            return Ok(session.clone());
        }
        let mut setup = Setup::new(format);
        setup.level = level;
        setup.validate()?;
        let session = self.builder.build(setup, wd_drivers::compression)?;
        Ok(codecs.entry((format, level)).or_insert(session).clone())
    }
}

/// A compression or decompression that is running on the engine.
pub(super) struct CodecJob(Pending<Compression>);

impl CodecJob {
    pub(super) fn start(
        session: &Session<Compression>,
        request: Request<Compression>,
        priority: Priority,
    ) -> Self {
        Self(session.submit(request, Terms::new().priority(priority)))
    }

    /// The output and the input, or `None` while it is running. `waker` is woken when it finishes.
    pub(super) fn poll(&mut self, waker: &Waker) -> Option<(Result<Buffer>, Buffer)> {
        match Pin::new(&mut self.0).poll(&mut Context::from_waker(waker)) {
            Poll::Ready(done) => Some((done.result.map(|_| done.dst), done.src)),
            Poll::Pending => None,
        }
    }
}
