//! The queue shape: batches of jobs in, batches of results out.
#![allow(unsafe_code)]

use std::{
    fmt,
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use super::{Call, Capabilities, Presence, StreamState};
use crate::{Operation, Outcome, Result, wait::NAP};

/// A device that works by itself.
pub trait QueueDevice<O: Operation>: Capabilities<O> {
    /// Opens a queue for the tasks of `lane`, an index into [`Operation::LANES`].
    ///
    /// An engine opens a queue of [hardware](super::DeviceClass::Hardware) when work first needs it,
    /// and drops it when it has been idle. After [`Error::no_free_queue`](crate::Error::no_free_queue)
    /// it soon tries again.
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<O>>>;

    /// For a device that comes and goes: whether it is there. It must not block. An engine asks
    /// about every 50 ms while it has requests, unless the first answer was `None`.
    fn presence(&self) -> Option<Presence> {
        None
    }
}

/// One queue of a device. No method blocks, except [`quiesce`](Self::quiesce) for a bounded time.
///
/// An `Err` from `submit` or `reap`, or a panic, means that the queue is broken: the caller
/// quiesces and drops it, and runs its jobs elsewhere. A job's own failure goes in [`Done::result`].
///
/// # Safety
/// Neither the driver nor its device may touch a job's memory once `reap` has reported that job, or
/// `withdraw` or `quiesce` has returned `true`. They never write a job's source, nor outside its destination.
pub unsafe trait Queue<O: Operation>: Send {
    /// How many jobs may be outstanding.
    fn depth(&self) -> usize;

    /// Starts all of `jobs`, with one doorbell.
    ///
    /// # Safety
    /// No more than [`depth`](Self::depth) jobs may be outstanding. All that a job points to must
    /// stay valid and untouched until `reap` reports it or `quiesce` returns `true`. Dropping the
    /// queue proves nothing. Only the process that opened the queue may call this.
    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()>;

    /// Writes finished jobs, in any order, to the start of `done`, and returns their number.
    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize>;

    /// Takes back a job that has not begun, and returns whether it could. That job is then no longer
    /// outstanding, and is never reported.
    fn withdraw(&mut self, _tag: u64) -> bool {
        false
    }

    /// Asks for a wake-up, and returns a descriptor that turns readable when there may be more to
    /// reap. It is only a hint: the caller reaps once more before it sleeps, and sleeps with a
    /// timeout. With `None` the caller [naps](Self::nap) instead.
    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// For a queue with no descriptor: how long the caller may sleep before it reaps again. A queue
    /// that has only long jobs can spare it most wake-ups.
    fn nap(&self) -> Duration {
        NAP
    }

    /// For a queue whose `reap` hands a job's later steps to the device: when it last did so for the job
    /// with `tag`, or with `None` for any. The time before that does not count towards a hang, since the
    /// device may have been waiting for the caller.
    fn resumed_at(&self, _tag: Option<u64>) -> Option<Instant> {
        None
    }

    /// Stops the queue for good. Returns `true` only with proof that no job's memory will be
    /// touched again.
    fn quiesce(&mut self) -> bool;

    /// How many bytes of the queue's own memory would be leaked if [`quiesce`](Self::quiesce) now
    /// returned `false`. They count towards the quarantine's limit.
    fn memory_at_stake(&self) -> usize {
        0
    }
}

/// A request as a queue sees it.
#[non_exhaustive]
pub struct Job<O: Operation> {
    /// Goes back unchanged in [`Done::tag`].
    pub tag: u64,
    /// The session's settings.
    pub setup: *const O::Setup,
    /// What to do.
    pub task: O::Task,
    /// The input.
    pub src: *const [u8],
    /// Room for the output.
    pub dst: *mut [u8],
    /// The driver's own state if the job is one step of a stream, else null.
    pub stream: *mut StreamState,
}

// SAFETY: a job is only addresses. Following them is `unsafe`, and what they name is `Send`.
unsafe impl<O: Operation> Send for Job<O> {}

impl<O: Operation> Job<O> {
    /// The job that does `call`. It does not keep the borrows alive.
    #[inline]
    pub fn new(tag: u64, call: Call<'_, O>) -> Self {
        Self {
            tag,
            setup: call.setup,
            task: call.task,
            src: call.src,
            dst: call.dst,
            stream: call.stream.map_or(std::ptr::null_mut(), |state| state),
        }
    }

    /// The job's memory as references.
    ///
    /// # Safety
    /// The job must be outstanding for all of `'a`, and nothing else, the device included, may use
    /// its destination or stream state meanwhile.
    #[inline]
    pub unsafe fn call<'a>(&self) -> Call<'a, O> {
        // SAFETY: the submitter keeps an outstanding job's memory valid, and our caller has it alone.
        unsafe {
            Call {
                setup: &*self.setup,
                task: self.task,
                src: &*self.src,
                dst: &mut *self.dst,
                stream: self.stream.as_mut(),
            }
        }
    }
}

impl<O: Operation> Clone for Job<O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<O: Operation> Copy for Job<O> {}

impl<O: Operation> fmt::Debug for Job<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Job({:#x}, {:?}, {} bytes)", self.tag, self.task, self.src.len())
    }
}

/// A finished job.
#[derive(Debug)]
#[non_exhaustive]
pub struct Done<O: Operation> {
    /// The job's tag.
    pub tag: u64,
    /// Its result. [`Unsupported`](crate::ErrorKind::Unsupported) and
    /// [`Unavailable`](crate::ErrorKind::Unavailable) send the job to another device.
    pub result: Result<Outcome<O>>,
}

impl<O: Operation> Done<O> {
    /// The report for the job with `tag`.
    #[inline]
    pub fn new(tag: u64, result: Result<Outcome<O>>) -> Self {
        Self { tag, result }
    }
}

impl<O: Operation> Default for Done<O> {
    fn default() -> Self {
        Self::new(0, Ok(Outcome::new(0, 0)))
    }
}
