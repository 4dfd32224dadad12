//! Sync calls that share a driver's state.

use std::sync::{Arc, atomic::Ordering};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{DeviceClass, StreamState},
};

use super::Operands;
use crate::{Fallback, Preference, Session, mailbox::Verdict, session::Shared};

/// A sequence of steps that share a driver's state, and therefore one context.
///
/// A stream cannot move, and ends with its context. So it uses hardware only where its session
/// prefers or requires that.
#[derive(Debug, Default)]
pub struct Stream {
    state: Box<StreamState>,
    home: Option<Home>,
    failure: Option<Error>,
    class: Option<DeviceClass>,
    avoids_hardware: bool,
}

impl Stream {
    /// Whether its first step succeeded on the CPU.
    pub fn is_on_cpu(&self) -> bool {
        self.class == Some(DeviceClass::Cpu)
    }

    /// Whether its first step succeeded anywhere else.
    pub fn is_on_hardware(&self) -> bool {
        self.class.is_some() && !self.is_on_cpu()
    }
}

/// Where a stream's first step ran.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Home {
    session: usize,
    port: usize,
    /// A queue that was reopened is another queue.
    resets: u64,
}

impl<O: Operation> Session<O> {
    /// Runs the next step of `stream`. After an error, every later step gives the same error.
    pub fn step(
        &self,
        stream: &mut Stream,
        task: O::Task,
        src: &[u8],
        dst: &mut [u8],
    ) -> Result<Outcome<O>> {
        if let Some(failure) = &stream.failure {
            return Err(failure.clone());
        }
        let session = &self.live()?.shared;
        let home_at = |port: usize| Home {
            session: Arc::as_ptr(session).addr(),
            port,
            resets: session
                .pool
                .ports
                .get(port)
                .map_or(0, |port| port.context.counters.resets.load(Ordering::Relaxed)),
        };
        let band = session.sync_routes[O::kind(task)].band(src.len());
        let on_cpu = band
            .fallback
            .filter(|_| stream.avoids_hardware || session.options.preference == Preference::Auto);
        let operands = &mut Operands::Borrowed { src, dst, stream: Some(&mut stream.state) };
        let result = match stream.home.or(on_cpu.map(home_at)) {
            None => session.call_anywhere(task, operands, None),
            Some(home) if home == home_at(home.port) => session.step_at(home.port, task, operands),
            Some(home) if home.session == home_at(0).session => Err(GONE),
            Some(_) => Err(Error::new(
                ErrorKind::InvalidSetting,
                "the stream belongs to another session or process",
            )),
        };
        let (port, outcome) = result.inspect_err(|error| stream.failure = Some(error.clone()))?;
        stream.home.get_or_insert_with(|| home_at(port));
        stream.class = Some(session.pool.ports[port].context.device().class);
        Ok(outcome)
    }

    /// Whether a new stream for `task` goes to hardware, as long as that is in service.
    pub fn streams_on_hardware(&self, task: O::Task) -> bool {
        let band = self.shared.sync_routes[O::kind(task)].band(0);
        band.candidates.cpu().start > 0
            && (band.fallback.is_none() || self.shared.options.preference != Preference::Auto)
    }

    /// Replaces a stream that failed for `cause` with a new one, which starts on the CPU if the
    /// session may use it. The statistics count a fallback.
    pub fn restart(&self, stream: &mut Stream, cause: &Error) {
        if let Some(home) = stream.home.filter(|it| it.session == Arc::as_ptr(&self.shared).addr())
        {
            let is_lost = cause.kind() == ErrorKind::Unavailable;
            let counters = &self.shared.pool.ports[home.port].context.counters;
            counters.add_fallback(if is_lost { Fallback::Lost } else { Fallback::Declined });
        }
        *stream = Stream { avoids_hardware: true, ..Stream::default() };
    }
}

const GONE: Error = Error::new(ErrorKind::Unavailable, "the stream's device went out of service");

impl<O: Operation> Shared<O> {
    fn step_at(
        &self,
        port: usize,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Result<(usize, Outcome<O>)> {
        match self.attempt_at(port, task, operands).ok_or(GONE)?.1 {
            Verdict::Finished(result) => Ok((port, result?)),
            Verdict::Lost { cause, .. } => Err(cause),
        }
    }
}
