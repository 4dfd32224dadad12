//! One chunk's copies or checksums, as requests on the engine.
#![allow(unsafe_code)]

use std::{mem, sync::Arc, task::Waker};

use wd_core::{
    Buffer, Error, ErrorKind, Operation, Request, Result,
    copy::{self, Copying},
    sum::{self, Algorithm, Summing},
};
use wd_sched::{Custody, Pending, Priority, Terms};

use super::{
    sessions::{Movers, OnCpu, completion},
    span_list::{self, SpanList},
};

pub(super) const CHECKSUM: Algorithm = Algorithm::Crc32c;
/// A shorter chunk is done on the spot before a worker would have woken.
const MIN_ASYNC_CHUNK: usize = 256 << 10;
/// A shorter span is done on the spot in the time that handing it over takes.
const MIN_ASYNC_SPAN: usize = 16 << 10;
const MEMORY_LOST: Error =
    Error::new(ErrorKind::Unavailable, "a device failed, and may still use the transfer's memory");

/// Bytes to read, and where to copy them to, if anywhere.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) from: *const [u8],
    pub(super) to: Option<*mut u8>,
}

// SAFETY: a span is only addresses. Following them is `unsafe`.
unsafe impl Send for Span {}

impl Span {
    /// Each of `sources`, laid end to end in `targets`, which are as long in all.
    pub(super) fn copying<'a>(
        sources: impl IntoIterator<Item = *const [u8]>,
        targets: impl IntoIterator<Item = &'a mut [u8]>,
    ) -> Vec<Self> {
        let (mut spans, mut targets, mut target) = (Vec::new(), targets.into_iter(), &mut [][..]);
        for source in sources {
            let mut done = 0;
            while done < source.len() {
                while target.is_empty() {
                    target = targets.next().expect("the targets are as long as the sources");
                }
                let to = target
                    .split_off_mut(..target.len().min(source.len() - done))
                    .expect("it is that long");
                let from = std::ptr::slice_from_raw_parts(
                    source.cast::<u8>().wrapping_add(done),
                    to.len(),
                );
                spans.push(Self { from, to: Some(to.as_mut_ptr()) });
                done += to.len();
            }
        }
        spans
    }

    pub(super) fn summing<'a>(sources: impl Iterator<Item = &'a [u8]>) -> Vec<Self> {
        sources.filter(|from| !from.is_empty()).map(|from| Self { from, to: None }).collect()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) wants_checksum: bool,
    pub(super) is_cold: bool,
    pub(super) priority: Priority,
}

/// It is never cancelled, because a request that a device has begun would then withhold the memory.
#[derive(Default)]
pub(super) struct Batch {
    /// The last may be followed by some that have been collected.
    jobs: Vec<(Span, Job)>,
    /// Those with their checksums, the last first.
    collected: Vec<(Span, u64)>,
    task: Option<copy::Task>,
    failure: Option<Error>,
    has_lost_memory: bool,
    busy: Option<Arc<()>>,
}

enum Job {
    Copying(Pending<Copying>),
    Summing(Pending<Summing>),
    /// All of the spans, in place of the one that it is listed with.
    List(Pending<SpanList>, Vec<Span>),
    Done(Result<u64>),
}

impl Batch {
    /// # Safety
    /// Until [`poll`](Self::poll) is ready, the spans stay valid, this process does not write them, and
    /// nothing else reads their targets. If it [has lost them](Self::has_lost_memory), that holds for ever.
    pub(super) unsafe fn start(movers: &Movers, spans: Vec<Span>, options: Options) -> Self {
        let task = copy::Task::COPY.cold(options.is_cold);
        let task = if options.wants_checksum { task.with_checksum(CHECKSUM) } else { task };
        let is_long = spans.iter().map(|span| span.from.len()).sum::<usize>() >= MIN_ASYNC_CHUNK;
        let terms = Terms::new().priority(options.priority);
        let start = |span: Span| {
            let (from, len) = (span.from.cast::<u8>().cast_mut(), span.from.len());
            // SAFETY: the caller's promise. A source is only read.
            let job = unsafe {
                match span.to {
                    _ if !is_long || len < MIN_ASYNC_SPAN => {
                        Job::Done(run_now(&movers.on_cpu, span, task))
                    }
                    Some(to) => {
                        let request = Request::new(
                            task,
                            Buffer::foreign(from, len, len),
                            Buffer::foreign(to, 0, len),
                        );
                        Job::Copying(movers.copying.submit(request, terms))
                    }
                    None => {
                        let request = Request::new(
                            sum::Task::new(CHECKSUM),
                            Buffer::foreign(from, len, len),
                            Buffer::default(),
                        );
                        Job::Summing(movers.summing.submit(request, terms))
                    }
                }
            };
            (span, job)
        };
        let mut batch = Self::default();
        batch.task = Some(task);
        let has_device = |span: &Span| {
            let len = span.from.len();
            let contexts = match span.to {
                Some(_) => movers.copying.hardware_contexts(task, len),
                None => movers.summing.hardware_contexts(sum::Task::new(CHECKSUM), len),
            };
            contexts > 0 && len >= MIN_ASYNC_SPAN
        };
        batch.jobs = match &movers.lists {
            Some(lists) if is_long && spans.len() > 1 && !spans.iter().any(has_device) => {
                // SAFETY: the caller's promise, and the job keeps the list.
                let request = unsafe { span_list::request(&spans, task) };
                vec![(spans[0], Job::List(lists.submit(request, terms), spans))]
            }
            _ => spans.into_iter().map(start).collect(),
        };
        batch.busy = is_long.then(|| movers.busy.clone());
        batch
    }

    /// The checksum of all spans if one was wanted, or `None` while it runs.
    pub(super) fn poll(&mut self, movers: &Movers, waker: &Waker) -> Option<Result<Option<u32>>> {
        // The last is likely to finish last, so this wakes us only once.
        while let Some((span, job)) = self.jobs.last_mut() {
            let (result, custody) = match job {
                Job::Copying(pending) => collect(pending, waker)?,
                Job::Summing(pending) => collect(pending, waker)?,
                Job::List(pending, spans) => match collect(pending, waker)? {
                    (Ok(checksum), Custody::Returned) => (Ok(checksum), Custody::Returned),
                    (result, custody) => {
                        let spans = mem::take(spans);
                        let error = result.err().unwrap_or(MEMORY_LOST);
                        self.jobs = spans
                            .iter()
                            .map(|&span| (span, Job::Done(Err(error.clone()))))
                            .collect();
                        if custody != Custody::Returned {
                            self.has_lost_memory = true;
                            mem::forget(spans);
                        }
                        continue;
                    }
                },
                Job::Done(result) => (result.clone(), Custody::Returned),
            };
            self.has_lost_memory |= custody != Custody::Returned;
            let result = match (result, self.task) {
                _ if self.has_lost_memory => Err(MEMORY_LOST),
                // The engine has too many futures unfinished, or no CPU to fall back on.
                // SAFETY: the promise of `start` holds until this is ready.
                (Err(_), Some(task)) => unsafe { run_now(&movers.on_cpu, *span, task) },
                (result, _) => result,
            };
            self.collected
                .push((*span, result.map_err(|error| self.failure = Some(error)).unwrap_or(0)));
            self.jobs.pop();
        }
        self.busy = None;
        let combine = |so_far, &(span, next): &(Span, u64)| {
            CHECKSUM.combine(so_far, next, span.from.len() as u64)
        };
        let checksum = self
            .task
            .and_then(|task| task.checksum)
            .map(|_| self.collected.iter().rev().fold(0, combine) as u32);
        Some(self.failure.clone().map_or(Ok(checksum), Err))
    }

    /// Whether it is over and has lost its memory, so that only [`redo`](Self::redo) can save the chunk.
    pub(super) fn needs_redo(&self) -> bool {
        self.has_lost_memory && !self.is_running()
    }

    /// For one that [needs a redo](Self::needs_redo): whether it copied, and did not only sum.
    pub(super) fn has_targets(&self) -> bool {
        self.collected.iter().any(|(span, _)| span.to.is_some())
    }

    /// Does all of it again on this thread, into new `targets` if it [has any](Self::has_targets).
    ///
    /// # Safety
    /// Its sources are still valid. The caller leaks them, and has leaked the old targets.
    pub(super) unsafe fn redo(&mut self, movers: &Movers, targets: Vec<&mut [u8]>) {
        let old = self.collected.iter().rev().map(|&(span, _)| span);
        let spans = if self.has_targets() {
            Span::copying(old.map(|span| span.from), targets)
        } else {
            old.collect()
        };
        let task = self.task.expect("it has run");
        // SAFETY: the caller's promise.
        self.jobs = spans
            .into_iter()
            .map(|span| (span, Job::Done(unsafe { run_now(&movers.on_cpu, span, task) })))
            .collect();
        (self.collected, self.failure, self.has_lost_memory) = (Vec::new(), None, false);
        self.poll(movers, Waker::noop());
    }

    pub(super) fn is_running(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// Whether its memory must never be used or freed, because a device may still have it.
    pub(super) fn has_lost_memory(&self) -> bool {
        self.has_lost_memory || self.is_running()
    }
}

impl Drop for Batch {
    /// Only after a panic can it still be running. Its owner then leaks the memory.
    fn drop(&mut self) {
        if self.is_running() {
            mem::forget(mem::take(&mut self.jobs));
        }
    }
}

fn collect<O: Operation<Detail = u64>>(
    pending: &mut Pending<O>,
    waker: &Waker,
) -> Option<(Result<u64>, Custody)> {
    completion(pending, waker).map(|done| (done.result.map(|outcome| outcome.detail), done.custody))
}

/// # Safety
/// The span is valid, and nothing else uses its target.
pub(super) unsafe fn run_now(on_cpu: &OnCpu, span: Span, task: copy::Task) -> Result<u64> {
    // SAFETY: the caller's promise. A peer that writes its own memory meanwhile only garbles its own data,
    // since a driver copies and sums bytes without looking at them.
    let (from, to) = unsafe {
        (&*span.from, span.to.map(|to| std::slice::from_raw_parts_mut(to, span.from.len())))
    };
    match to {
        Some(to) => Ok(on_cpu.copying.call(task, from, to)?.detail),
        None => Ok(on_cpu.summing.call(sum::Task::new(CHECKSUM), from, &mut [])?.detail),
    }
}
