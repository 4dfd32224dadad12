//! Sync calls that share a driver's state.

use std::sync::{Arc, atomic::Ordering};

use wd_core::{Error, ErrorKind, Operation, Outcome, Result, driver::StreamState};

use super::Operands;
use crate::{Preference, Session, mailbox::Verdict, session::Shared};

/// A sequence of steps that share a driver's state, and therefore one context.
///
/// A stream cannot move, and ends with its context. So it uses hardware only where its session
/// prefers or requires that.
#[derive(Debug, Default)]
pub struct Stream {
    state: Box<StreamState>,
    home: Option<Home>,
    failure: Option<Error>,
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
        let on_cpu = band.fallback.filter(|_| session.options.preference == Preference::Auto);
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
        Ok(outcome)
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
