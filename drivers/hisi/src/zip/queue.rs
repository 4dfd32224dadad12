//! Runs jobs on a queue pair. After each completion, a job's next descriptor is submitted until the
//! job is done.
#![allow(unsafe_code)]

use std::{
    collections::VecDeque,
    mem::{self, ManuallyDrop},
    os::fd::BorrowedFd,
};

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Task},
    driver::{Call, Done, Job, Queue},
};

use super::{
    NextStep, Progress, ZipVariant, deflate,
    descriptor::{SentDescriptor, ZipCommand, ZipCompletion},
    inflate,
    stream_context::{StreamContext, StreamContextCache},
};
use crate::qm::{self, QueuePair};

pub(crate) struct ZipQueue {
    pub(super) pair: QueuePair,
    pub(super) variant: ZipVariant,
    /// The jobs that have a descriptor outstanding, in the ring's order.
    active: VecDeque<ActiveZipJob>,
    /// Jobs that ended without the device.
    finished: VecDeque<Done<Compression>>,
    context_cache: StreamContextCache,
    /// Always odd, so never 0.
    next_tag: u32,
    needs_doorbell: bool,
    /// Set after a queue error. From then on, completions do not prove that the device has stopped
    /// using any memory.
    is_broken: bool,
}

struct ActiveZipJob {
    job: Job<Compression>,
    progress: Progress,
    sent: SentDescriptor,
    /// Whether the job goes as one stateless descriptor.
    is_stateless: bool,
    /// The stream context of a job that needs several descriptors and is not a step of a caller's
    /// stream. The device may write to it, so only the job's end frees it.
    context: Option<ManuallyDrop<Box<StreamContext>>>,
}

impl ZipQueue {
    pub(crate) fn new(pair: QueuePair, variant: ZipVariant) -> Self {
        Self {
            active: VecDeque::with_capacity(pair.capacity()),
            finished: VecDeque::with_capacity(pair.capacity()),
            pair,
            variant,
            context_cache: StreamContextCache::default(),
            next_tag: 1,
            needs_doorbell: false,
            is_broken: false,
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, command: &ZipCommand) -> SentDescriptor {
        self.next_tag = self.next_tag.wrapping_add(2);
        let (descriptor, sent) = self.variant.encode(command, self.next_tag);
        self.pair.push(&descriptor);
        self.needs_doorbell = true;
        sent
    }

    #[inline]
    pub(super) fn start_pushed(&mut self) -> Result<()> {
        if !mem::take(&mut self.needs_doorbell) {
            return Ok(());
        }
        // SAFETY: descriptors point only to an outstanding job's memory, and to stream contexts
        // that live as long.
        unsafe { self.pair.start_pushed() }
    }

    /// Sends a job as one stateless descriptor, if it can go that way.
    #[inline(always)]
    fn send_stateless(
        &mut self,
        job: &Job<Compression>,
        format: Format,
        call: &mut Call<'_, Compression>,
    ) -> bool {
        let prepared = match job.task {
            Task::Compress => deflate::stateless_command(self.variant, format, call),
            Task::Decompress if self.variant.offers(format) => {
                inflate::stateless_command(format, call)
            }
            _ => None,
        };
        let Some((command, progress)) = prepared else { return false };
        let sent = self.push(&command);
        self.active.push_back(ActiveZipJob {
            job: *job,
            progress,
            sent,
            is_stateless: true,
            context: None,
        });
        true
    }

    /// # Safety
    /// The job is outstanding, and the device has not seen it.
    #[inline(never)]
    unsafe fn begin_stateful(&mut self, job: &Job<Compression>) {
        let (progress, sent) = Default::default();
        let active = ActiveZipJob { job: *job, progress, sent, is_stateless: false, context: None };
        // SAFETY: our caller's promise.
        let ended = unsafe { self.advance(active, None) };
        self.finished.extend(ended);
    }

    /// Submits the next descriptor of a stateful job, or returns the job's result if it has ended.
    ///
    /// # Safety
    /// The job is outstanding, and the device has no descriptor of it.
    #[inline(never)]
    unsafe fn advance(
        &mut self,
        mut active: ActiveZipJob,
        completion: Option<&ZipCompletion>,
    ) -> Option<Done<Compression>> {
        // SAFETY: our caller's promise.
        let mut call = unsafe { active.job.call() };
        let format = call.setup.format;
        let context = match call.stream.take() {
            Some(stream) => stream.get_or_create(|| Ok(StreamContext::new(format))),
            None => {
                let take = || ManuallyDrop::new(self.context_cache.take(format));
                Ok(&mut ***active.context.get_or_insert_with(take))
            }
        };
        let next = context.and_then(|context| match call.task {
            Task::Compress
            | Task::Chunk
            | Task::Encode
            | Task::SyncFlush
            | Task::FullFlush
            | Task::Finish => {
                deflate::advance(self.variant, &mut call, &mut active.progress, context, completion)
            }
            Task::Decompress | Task::Decode if self.variant.offers(format) => {
                inflate::advance(&mut call, &mut active.progress, context, completion)
            }
            _ => Err(Error::new(ErrorKind::Unsupported, "the device has no such task")),
        });
        let result = match next {
            Ok(NextStep::Send(command)) => {
                (active.sent, active.is_stateless) = (self.push(&command), false);
                self.active.push_back(active);
                return None;
            }
            Ok(NextStep::Done(outcome)) => Ok(outcome),
            Err(error) => Err(error),
        };
        if let Some(context) = active.context {
            self.context_cache.release(ManuallyDrop::into_inner(context));
        }
        Some(Done::new(active.job.tag, result))
    }

    /// The slow path: handles every completion except the full success of a stateless job.
    #[cold]
    #[inline(never)]
    fn handle_completion(&mut self, completion: &ZipCompletion) -> Option<Done<Compression>> {
        let mut active = self.active.pop_front()?;
        let completion = match (active.is_stateless, active.job.task) {
            (false, _) => Some(completion),
            (true, Task::Compress) => {
                let error = match completion.is_success() {
                    true => deflate::INPUT_LEFT_OVER,
                    false => completion.error(ErrorKind::Unavailable),
                };
                return Some(Done::new(active.job.tag, Err(error)));
            }
            // The input has more members, more output than one descriptor holds, or bad data.
            // Decode it again as a stream to find out which.
            (true, _) => {
                active.progress = Progress::default();
                None
            }
        };
        // SAFETY: the job has not been reported, and its only descriptor has just completed.
        unsafe { self.advance(active, completion) }
    }

    /// Fails in a forked child, which must not submit.
    pub(crate) fn check_mapped(&mut self) -> Result<()> {
        self.pair.refresh()
    }

    #[cold]
    #[inline(never)]
    fn start_follow_ups(&mut self) -> Result<()> {
        self.start_pushed()
    }

    /// Adds the jobs that ended without the device to what the ring gave.
    #[cold]
    #[inline(never)]
    fn reap_finished(
        &mut self,
        reaped: Result<usize>,
        done: &mut [Done<Compression>],
    ) -> Result<usize> {
        let count = reaped.inspect_err(|_| self.is_broken = true)?;
        let ended = std::iter::from_fn(|| self.finished.pop_front());
        Ok(count + done[count..].iter_mut().zip(ended).map(|(entry, ended)| *entry = ended).count())
    }

    #[inline(always)]
    fn reap_ring(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        self.pair.refresh()?;
        let (mut count, mut has_popped) = (0, false);
        while let Some(active) = self.active.front()
            && let Some(entry) = done.get_mut(count)
            && let Some(slot) = self.pair.pop()?
        {
            has_popped = true;
            let job = &active.job;
            if active.is_stateless
                && let Some(produced) = self.variant.fast_path_output_len(
                    &slot,
                    &active.sent,
                    job.task != Task::Compress,
                )
            {
                *entry = Done::new(
                    job.tag,
                    Ok(Outcome::new(job.src.len(), active.progress.written + produced)),
                );
                self.active.pop_front();
                count += 1;
            } else {
                let completion = self.variant.decode(&slot, active.sent)?;
                if let Some(ended) = self.handle_completion(&completion) {
                    *entry = ended;
                    count += 1;
                }
            }
        }
        if !has_popped {
            return self.pair.check_running().map(|()| 0);
        }
        self.pair.acknowledge()?;
        if self.needs_doorbell {
            self.start_follow_ups()?;
        }
        Ok(count)
    }
}

// SAFETY: a job is reported only once its last descriptor has completed, and `quiesce` returns
// `true` only for an idle queue that has had no error. Descriptors write only within destinations.
unsafe impl Queue<Compression> for ZipQueue {
    fn depth(&self) -> usize {
        self.pair.capacity()
    }

    unsafe fn submit(&mut self, jobs: &[Job<Compression>]) -> Result<()> {
        for job in jobs {
            // SAFETY: the job is ours from now on, and the device has not seen it.
            let mut call = unsafe { job.call() };
            // Passing the format as a constant lets the compiler precompute most of the descriptor.
            let is_sent = match call.setup.format {
                Format::Zlib => self.send_stateless(job, Format::Zlib, &mut call),
                Format::Gzip => self.send_stateless(job, Format::Gzip, &mut call),
                Format::Deflate => self.send_stateless(job, Format::Deflate, &mut call),
                _ => false,
            };
            if !is_sent {
                // SAFETY: as above.
                unsafe { self.begin_stateful(job) };
            }
        }
        if self.start_pushed().is_ok() {
            return Ok(());
        }
        self.is_broken = true;
        Err(qm::RESET)
    }

    fn reap(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        match self.reap_ring(done) {
            Ok(count) if self.finished.is_empty() => Ok(count),
            reaped => self.reap_finished(reaped, done),
        }
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        Some(self.pair.arm())
    }

    fn memory_at_stake(&self) -> usize {
        self.context_cache
            .total_bytes(self.active.iter().filter(|job| job.context.is_some()).count())
    }

    fn quiesce(&mut self) -> bool {
        self.pair.stop();
        let is_quiesced = self.active.is_empty() && !self.is_broken;
        self.active.clear();
        if !is_quiesced {
            // The device may still write to these stream contexts.
            mem::forget(mem::take(&mut self.context_cache));
        }
        self.is_broken = !is_quiesced;
        is_quiesced
    }
}

impl Drop for ZipQueue {
    fn drop(&mut self) {
        if !self.active.is_empty() {
            self.quiesce();
        }
    }
}
