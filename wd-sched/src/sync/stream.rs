//! Sync calls that share a driver's state.

use std::sync::{Arc, atomic::Ordering};

use wd_core::{
    Error, ErrorKind, Operation, Outcome, Result,
    driver::{Call, StreamState},
};

use super::Operands;
use crate::{Fallback, Preference, Session, mailbox::JobStatus, session::Shared};

/// A sequence of steps that share a driver's state, and therefore one context.
///
/// A stream cannot move, and ends with its context. So it uses hardware only where its session
/// prefers or requires that.
#[derive(Debug, Default)]
pub struct Stream {
    state: Box<StreamState>,
    home: Option<Home>,
    /// Keeps its home's queue open.
    _queue: Option<Arc<()>>,
    failure: Option<Error>,
    /// Known once a step has succeeded.
    is_trusted: Option<bool>,
    /// The state of its check, if it has one.
    check: Option<StreamState>,
    was_rejected: bool,
    avoids_hardware: bool,
}

impl Stream {
    /// Whether its first step succeeded on the algorithm's own CPU driver.
    pub fn is_on_cpu(&self) -> bool {
        self.is_trusted == Some(true)
    }

    /// Whether its first step succeeded anywhere else.
    pub fn is_on_hardware(&self) -> bool {
        self.is_trusted == Some(false)
    }
}

/// Where a stream's first step ran.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Home {
    session: u64,
    queue: usize,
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
        let live = self.live()?;
        let session = &live.shared;
        let home_at = |queue: usize| Home {
            session: session.id,
            queue,
            resets: session
                .pool
                .queues
                .get(queue)
                .map_or(0, |queue| queue.context.counters.resets.load(Ordering::Relaxed)),
        };
        let route = session.sync_routes[O::kind(task)].for_length(src.len());
        let on_cpu = route
            .fallback
            .filter(|_| stream.avoids_hardware || session.options.preference == Preference::Auto);
        let operands = &mut Operands::Borrowed { src, dst, stream: Some(&mut stream.state) };
        let result = match stream.home.or(on_cpu.map(home_at)) {
            None => session.run_to_end(task, operands),
            Some(home) if home == home_at(home.queue) => {
                session.step_at(home.queue, task, operands)
            }
            Some(home) if home.session == home_at(0).session => Err(GONE),
            Some(_) => Err(Error::new(
                ErrorKind::InvalidSetting,
                "the stream belongs to another session or process",
            )),
        };
        let (queue, outcome) = result.inspect_err(|error| stream.failure = Some(error.clone()))?;
        if stream.home.is_none() {
            stream.home = Some(home_at(queue));
            stream._queue = Some(session.pool.queues[queue].streams.clone());
            stream.is_trusted = Some(session.pool.queues[queue].device.is_trusted);
            stream.check = session.is_due_for_check(queue).then(StreamState::default);
        }
        if let Some(check) = &mut stream.check {
            let mut call = Call::new(&*session.setup, task, src, dst);
            call.stream = Some(check);
            if let JobStatus::Rejected = session.check(route, queue, call, outcome) {
                return Err(live.reject(stream));
            }
        }
        Ok(outcome)
    }

    /// Lets a stream that began on the CPU before a `fork` go on in the child. Its driver's state must
    /// have no threads.
    pub fn follow_fork(&self, stream: &mut Stream) {
        if let (true, Some(home), Ok(live)) = (stream.is_on_cpu(), stream.home, self.live())
            && self.shared.fork.is_forked_child()
            && home.session != live.shared.id
        {
            (stream.home, stream.avoids_hardware) = (None, true);
        }
    }

    /// Fails a stream whose output was found wrong, and takes its queue out of service. Returns the
    /// stream's error.
    pub fn reject(&self, stream: &mut Stream) -> Error {
        let error = self.queue_of(stream).map_or(GONE, |queue| self.shared.reject(queue));
        stream.was_rejected = true;
        stream.failure.insert(error).clone()
    }

    fn queue_of(&self, stream: &Stream) -> Option<usize> {
        stream.home.filter(|home| home.session == self.shared.id).map(|home| home.queue)
    }

    /// Whether a new stream for `task` goes to hardware, as long as that is in service.
    pub fn streams_on_hardware(&self, task: O::Task) -> bool {
        let route = self.shared.sync_routes[O::kind(task)].for_length(0);
        route.candidates.cpu().start > 0
            && (route.fallback.is_none() || self.shared.options.preference != Preference::Auto)
    }

    /// Replaces a stream that failed for `cause` with a new one, which starts on the CPU if the
    /// session may use it. The statistics count a fallback.
    pub fn restart(&self, stream: &mut Stream, cause: &Error) {
        if let Some(queue) = self.queue_of(stream) {
            self.shared.pool.queues[queue].context.counters.add_fallback(match cause.kind() {
                _ if stream.was_rejected => Fallback::WrongOutput,
                ErrorKind::Unavailable => Fallback::Lost,
                _ => Fallback::Declined,
            });
        }
        *stream = Stream { avoids_hardware: true, ..Stream::default() };
    }
}

const GONE: Error = Error::new(ErrorKind::Unavailable, "the stream's device went out of service");

impl<O: Operation> Shared<O> {
    fn step_at(
        &self,
        queue: usize,
        task: O::Task,
        operands: &mut Operands<'_>,
    ) -> Result<(usize, Outcome<O>)> {
        match self.attempt_at(queue, task, operands).ok_or(GONE)? {
            JobStatus::Finished(result) => Ok((queue, result?)),
            JobStatus::Lost { cause, .. } => Err(cause),
            JobStatus::Verified(_) | JobStatus::Rejected => unreachable!("the check comes later"),
        }
    }
}
