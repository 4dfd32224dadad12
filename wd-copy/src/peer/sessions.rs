//! A network's sessions on the engine: for copies, checksums and compression.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{Arc, OnceLock},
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
    BuiltinDrivers, Completion, Engine, Pending, Preference, Priority, Session, SessionBuilder,
    Terms,
};

use super::span_list::{self, SpanList};

/// Each is made on first use, so a network that makes no transfer has no engine.
pub(crate) struct Sessions {
    builder: SessionBuilder,
    movers: OnceLock<Result<Movers>>,
    codecs: Mutex<HashMap<(Format, i32), Session<Compression>>>,
}

#[derive(Clone)]
pub(super) struct Movers {
    pub(super) copying: Session<Copying>,
    pub(super) summing: Session<Summing>,
    pub(super) on_cpu: OnCpu,
    /// `None` on an engine without the built-in drivers.
    pub(super) lists: Option<Session<SpanList>>,
    /// Each of the peer's batches that has requests unfinished holds a clone.
    pub(super) busy: Arc<()>,
}

impl Movers {
    pub(super) fn is_busy(&self) -> bool {
        Arc::strong_count(&self.busy) > 1
    }
}

/// For calls on slices, which would reach a device only through two more copies.
#[derive(Clone, Debug)]
pub(super) struct OnCpu {
    pub(super) copying: Session<Copying>,
    pub(super) summing: Session<Summing>,
}

impl Sessions {
    pub(crate) fn new(engine: Option<Engine>) -> Self {
        let mut builder = SessionBuilder::default();
        builder.engine = engine;
        Self { builder, movers: OnceLock::new(), codecs: Mutex::default() }
    }

    /// For one peer.
    pub(super) fn movers(&self) -> Result<Movers> {
        let make = || {
            let on_cpu = OnCpu {
                copying: self.on_cpu(wd_drivers::copying)?,
                summing: self.on_cpu(wd_drivers::summing)?,
            };
            Ok(Movers {
                copying: self
                    .builder
                    .build((), wd_drivers::copying)
                    .unwrap_or(on_cpu.copying.clone()),
                summing: self
                    .builder
                    .build((), wd_drivers::summing)
                    .unwrap_or(on_cpu.summing.clone()),
                lists: self.builder.build(on_cpu.clone(), span_list::drivers).ok(),
                on_cpu,
                busy: Arc::default(),
            })
        };
        Ok(Movers { busy: Arc::default(), ..self.movers.get_or_init(make).clone()? })
    }

    fn on_cpu<O: Operation<Setup = ()>>(&self, drivers: BuiltinDrivers<O>) -> Result<Session<O>> {
        let (mut options, engine) = (self.builder.options, self.builder.engine()?);
        options.preference = Preference::CpuOnly;
        // An engine may have been built without the CPU's drivers, and transfers must still work.
        engine
            .session((), options, drivers)
            .or_else(|_| Engine::builder().build()?.session((), options, drivers))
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

    /// The output and the input, or `None` while it is running.
    pub(super) fn poll(&mut self, waker: &Waker) -> Option<(Result<Buffer>, Buffer)> {
        completion(&mut self.0, waker).map(|done| (done.result.map(|_| done.dst), done.src))
    }
}

/// `None` while the request is running. `waker` is woken when it finishes.
pub(super) fn completion<O: Operation>(
    pending: &mut Pending<O>,
    waker: &Waker,
) -> Option<Completion<O>> {
    match Pin::new(pending).poll(&mut Context::from_waker(waker)) {
        Poll::Ready(done) => Some(done),
        Poll::Pending => None,
    }
}
