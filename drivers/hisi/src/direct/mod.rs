//! One queue, one request at a time, with no engine and no policy.
#![allow(unsafe_code)]

mod reference;

use std::{
    fmt,
    mem::{self, ManuallyDrop},
    time::{Duration, Instant},
};

use wd_core::{
    Buffer, Error, ErrorKind, Operation, Outcome, Request, Result, Verify,
    comp::{Compression, Setup, Task},
    driver::{Call, Capabilities, Done, Job, Queue},
    wait::{LONGEST_SLEEP, PollSet, SPIN, Spinner},
};

use self::reference::Reference;
use crate::{
    ZipDevice,
    zip::{ScatterRequest, ZipQueue},
};

const WRONG_OUTPUT: Error = Error::new(ErrorKind::Unavailable, "verification rejected its output");
const FALSE_OUTPUT_FULL: Error = Error::new(
    ErrorKind::Unavailable,
    "the device claimed too little room, although it had enough",
);

/// A dedicated hardware queue. There is no fallback: after a reset, a timeout or a wrong result
/// every call fails, and the program must open another.
pub struct Direct {
    /// The queue, or the error that closed it.
    queue: Result<ZipQueue>,
    setup: Setup,
    task: Task,
    timeout: Duration,
    verify: Verify,
    successes: u64,
}

impl Direct {
    /// Opens a queue for `task`: [`Task::Compress`], [`Task::Decompress`] or [`Task::Chunk`].
    pub fn open(device: &ZipDevice, setup: Setup, task: Task) -> Result<Self> {
        setup.validate()?;
        if Compression::may_leave_input(task) || device.accepts(&setup, task).is_none() {
            let name = &device.description().name;
            let message =
                format!("{name} has no {task:?} for {} at level {}", setup.format, setup.level);
            return Err(Error::with_message(ErrorKind::Unsupported, message));
        }
        let verify = Verify::from_env()?;
        let queue = Ok(device.open_queue(Compression::lane(task))?);
        Ok(Self { queue, setup, task, timeout: Duration::from_secs(10), verify, successes: 0 })
    }

    /// How long a request may take before the device counts as hung. The default is 10 seconds.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// How many results the CPU checks. The default is [`Verify::from_env`].
    pub fn set_verify(&mut self, verify: Verify) {
        self.verify = verify;
    }

    /// Runs `request`, whose task must be the queue's, and sets the length of its destination.
    ///
    /// If the device fails and may still use the buffers, they are left to it for ever, and the
    /// request gets copies.
    pub fn run(&mut self, request: &mut Request<Compression>) -> Result<Outcome<Compression>> {
        request.dst.set_len(0);
        if request.task != self.task {
            return Err(Error::new(
                ErrorKind::InvalidSetting,
                "the queue was opened for another task",
            ));
        }
        let queue = self.queue.as_mut().map_err(|cause| cause.clone())?;
        // Move the buffers out of the request, so that a panic leaks them instead of freeing memory
        // that the device is using.
        let mut in_flight =
            ManuallyDrop::new((mem::take(&mut request.src), mem::take(&mut request.dst)));
        let (src, dst) = &mut *in_flight;
        let job = Job::new(0, Call::new(&self.setup, self.task, src, dst.room_mut()));
        // SAFETY: the queue is idle. The caller gets the buffers back only once the queue has
        // reported the job or `quiesce` has returned `true`; the setup is read only within calls to
        // the queue, which is then closed.
        let ended =
            queue.check_mapped().and_then(|()| unsafe { queue.submit(&[job]) }).and_then(|()| {
                wait(queue, self.timeout, |queue| {
                    let mut done = [Done::default()];
                    let count = queue.reap(&mut done)?;
                    Ok(done.into_iter().take(count).next().map(|done| done.result))
                })
            });
        let may_be_in_use = ended.is_err() && !queue.quiesce();
        (request.src, request.dst) = ManuallyDrop::into_inner(in_flight);
        if may_be_in_use {
            request.src.surrender();
            request.dst.surrender();
        }
        let result = ended.inspect_err(|cause| self.queue = Err(cause.clone())).flatten();
        let Request { src, dst, .. } = request;
        let result =
            self.check_result(result, src.len(), dst.capacity(), |setup, task, outcome| {
                Compression::verify(
                    Call::new(setup, task, src, dst.room_mut()),
                    outcome,
                    &Reference,
                )
            });
        request.dst.set_len(result.as_ref().map_or(0, |outcome| outcome.produced));
        result
    }

    /// Runs the queue's task on one member of up to 7 MiB that is spread over `src`, and fills the
    /// buffers of `dst` in turn, with up to 8 MiB.
    ///
    /// If the device fails and may still use the buffers, they are left to it for ever, and both
    /// lists get copies.
    pub fn run_scattered(
        &mut self,
        src: &mut [Buffer],
        dst: &mut [Buffer],
    ) -> Result<Outcome<Compression>> {
        dst.iter_mut().for_each(|buffer| buffer.set_len(0));
        let queue = self.queue.as_mut().map_err(|cause| cause.clone())?;
        let lists = queue.prepare_scattered(&self.setup, self.task, src, dst)?;
        let take = |buffers: &mut [Buffer]| buffers.iter_mut().map(mem::take).collect::<Vec<_>>();
        let in_flight: ManuallyDrop<(ScatterRequest, _, _)> =
            ManuallyDrop::new((lists, take(src), take(dst)));
        let ended = queue
            .start_scattered()
            .and_then(|()| wait(queue, self.timeout, |queue| queue.reap_scattered(&in_flight.0)));
        let (lists, in_flight_src, in_flight_dst) = ManuallyDrop::into_inner(in_flight);
        src.iter_mut()
            .zip(in_flight_src)
            .chain(dst.iter_mut().zip(in_flight_dst))
            .for_each(|(slot, buffer)| *slot = buffer);
        if ended.is_err() {
            queue.abandon_scattered();
            mem::forget(lists);
            src.iter_mut().chain(&mut *dst).for_each(Buffer::surrender);
        }
        let result = ended.inspect_err(|cause| self.queue = Err(cause.clone())).flatten();
        let room = dst.iter().map(Buffer::capacity).sum();
        let src_len = src.iter().map(|buffer| buffer.len()).sum();
        let result = self.check_result(result, src_len, room, |setup, task, outcome| {
            set_lengths(dst, outcome.produced);
            let join = |list: &[Buffer]| Vec::from_iter(list.iter().map(AsRef::as_ref)).concat();
            Compression::verify(
                Call::new(setup, task, &join(src), &mut join(dst)),
                outcome,
                &Reference,
            )
        });
        set_lengths(dst, result.as_ref().map_or(0, |outcome| outcome.produced));
        result
    }

    /// Closes the queue if the device's answer is wrong.
    fn check_result(
        &mut self,
        result: Result<Outcome<Compression>>,
        src_len: usize,
        room: usize,
        is_correct: impl FnOnce(&Setup, Task, &Outcome<Compression>) -> bool,
    ) -> Result<Outcome<Compression>> {
        let had_room =
            Compression::bound(&self.setup, self.task, src_len).is_some_and(|n| n <= room);
        let must_verify = self.verify.includes(self.successes);
        self.successes += u64::from(result.is_ok());
        let cause = match &result {
            Ok(outcome) if must_verify && !is_correct(&self.setup, self.task, outcome) => {
                WRONG_OUTPUT
            }
            Err(error) if error.kind() == ErrorKind::OutputFull && had_room => FALSE_OUTPUT_FULL,
            _ => return result,
        };
        self.queue = Err(cause.clone());
        Err(cause)
    }
}

/// Sets the buffers' lengths so that, filled in order, they hold `len` bytes.
fn set_lengths(buffers: &mut [Buffer], mut len: usize) {
    for buffer in buffers {
        buffer.set_len(len.min(buffer.capacity()));
        len -= buffer.len();
    }
}

/// Spins briefly, then sleeps, until `poll` returns a value.
fn wait<T>(
    queue: &mut ZipQueue,
    timeout: Duration,
    mut poll: impl FnMut(&mut ZipQueue) -> Result<Option<T>>,
) -> Result<T> {
    let mut spinner = Spinner::new();
    loop {
        if let Some(found) = poll(queue)? {
            return Ok(found);
        }
        match spinner.note_idle(Instant::now()) {
            waited if waited > timeout => {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "the device did not answer in time",
                ));
            }
            waited if waited < SPIN => spinner.pause(),
            _ => {
                let mut set = PollSet::default();
                set.add(queue.arm());
                set.wake_by(Instant::now() + LONGEST_SLEEP);
                set.sleep();
            }
        }
    }
}

impl fmt::Debug for Direct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Direct").field(&self.setup).field(&self.task).finish()
    }
}
