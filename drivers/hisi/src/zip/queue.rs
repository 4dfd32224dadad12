//! Jobs on a queue pair: each is sent, and sent on after every reply until it is done.
#![allow(unsafe_code)]

use std::{collections::VecDeque, mem, os::fd::BorrowedFd};

use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Format, Task},
    driver::{Call, Done, Job, Queue},
};

use super::{
    Dialect, Next, Progress, deflate,
    descriptor::{Order, Reply, Sent},
    flow::{Flow, Spares},
    inflate,
};
use crate::qm::{self, QueuePair};

pub(crate) struct ZipQueue {
    pub(super) pair: QueuePair,
    pub(super) dialect: Dialect,
    /// The jobs that have a descriptor outstanding, in the ring's order.
    active: VecDeque<Active>,
    /// Jobs that ended without the device.
    finished: VecDeque<Done<Compression>>,
    spares: Spares,
    /// Always odd, so never 0.
    next_tag: u32,
    has_unstarted: bool,
    /// Once set, nothing that the device has reported proves that it has let go.
    is_broken: bool,
}

struct Active {
    job: Job<Compression>,
    at: Progress,
    sent: Sent,
    /// Whether the job goes as one stateless descriptor.
    is_whole: bool,
    /// The flow of a job that goes in pieces and is no step of a longer stream.
    flow: Option<Box<Flow>>,
}

impl ZipQueue {
    pub(crate) fn new(pair: QueuePair, dialect: Dialect) -> Self {
        Self {
            active: VecDeque::with_capacity(pair.capacity()),
            finished: VecDeque::with_capacity(pair.capacity()),
            pair,
            dialect,
            spares: Spares::default(),
            next_tag: 1,
            has_unstarted: false,
            is_broken: false,
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, order: &Order) -> Sent {
        self.next_tag = self.next_tag.wrapping_add(2);
        let (descriptor, sent) = self.dialect.encode(order, self.next_tag);
        self.pair.push(&descriptor);
        self.has_unstarted = true;
        sent
    }

    #[inline]
    pub(super) fn start_pushed(&mut self) -> Result<()> {
        if !mem::take(&mut self.has_unstarted) {
            return Ok(());
        }
        // SAFETY: orders name only an outstanding job's memory, and flows that live as long.
        unsafe { self.pair.start_pushed() }
    }

    /// Sends a job as one stateless descriptor, if it can go that way.
    #[inline(always)]
    fn send_whole(
        &mut self,
        job: &Job<Compression>,
        format: Format,
        call: &mut Call<'_, Compression>,
    ) -> bool {
        let whole = match job.task {
            Task::Compress => deflate::whole(self.dialect, format, call),
            Task::Decompress if self.dialect.offers(format) => inflate::whole(format, call),
            _ => None,
        };
        let Some((order, at)) = whole else { return false };
        let sent = self.push(&order);
        self.active.push_back(Active { job: *job, at, sent, is_whole: true, flow: None });
        true
    }

    /// # Safety
    /// The job is outstanding, and the device has not seen it.
    #[inline(never)]
    unsafe fn begin_pieces(&mut self, job: &Job<Compression>) {
        let (at, sent) = Default::default();
        let active = Active { job: *job, at, sent, is_whole: false, flow: None };
        // SAFETY: our caller's promise.
        let ended = unsafe { self.advance(active, None) };
        self.finished.extend(ended);
    }

    /// Moves a job on that goes in pieces. Returns its result if it has ended.
    ///
    /// # Safety
    /// The job is outstanding, and the device has no descriptor of it.
    #[inline(never)]
    unsafe fn advance(
        &mut self,
        mut active: Active,
        reply: Option<&Reply>,
    ) -> Option<Done<Compression>> {
        // SAFETY: our caller's promise.
        let mut call = unsafe { active.job.call() };
        let format = call.setup.format;
        let flow = match call.stream.take() {
            Some(stream) => stream.get_or_create(|| Ok(Flow::new(format))),
            None => Ok(&mut **active.flow.get_or_insert_with(|| self.spares.take(format))),
        };
        let next = flow.and_then(|flow| match call.task {
            Task::Compress
            | Task::Chunk
            | Task::Encode
            | Task::SyncFlush
            | Task::FullFlush
            | Task::Finish => {
                deflate::advance(self.dialect, &mut call, &mut active.at, flow, reply)
            }
            Task::Decompress | Task::Decode if self.dialect.offers(format) => {
                inflate::advance(&mut call, &mut active.at, flow, reply)
            }
            _ => Err(Error::new(ErrorKind::Unsupported, "the device has no such task")),
        });
        let result = match next {
            Ok(Next::Send(order)) => {
                (active.sent, active.is_whole) = (self.push(&order), false);
                self.active.push_back(active);
                return None;
            }
            Ok(Next::Done(outcome)) => Ok(outcome),
            Err(error) => Err(error),
        };
        if let Some(flow) = active.flow {
            self.spares.give_back(flow);
        }
        Some(Done::new(active.job.tag, result))
    }

    /// Deals with any reply but the plain success of a whole job.
    #[cold]
    #[inline(never)]
    fn resume(&mut self, reply: &Reply) -> Option<Done<Compression>> {
        let mut active = self.active.pop_front()?;
        let reply = match (active.is_whole, active.job.task) {
            (false, _) => Some(reply),
            (true, Task::Compress) => {
                let error = match reply.is_success() {
                    true => deflate::INPUT_LEFT_OVER,
                    false => reply.error(ErrorKind::Unavailable),
                };
                return Some(Done::new(active.job.tag, Err(error)));
            }
            // More members, more than one descriptor's output, or bad data: a stream tells which.
            (true, _) => {
                active.at = Progress::default();
                None
            }
        };
        // SAFETY: the job has not been reported, and its only descriptor has just completed.
        unsafe { self.advance(active, reply) }
    }

    /// Fails in a forked child, which must not submit.
    pub(crate) fn check_mapped(&mut self) -> Result<()> {
        self.pair.refresh()
    }

    #[cold]
    #[inline(never)]
    fn send_on(&mut self) -> Result<()> {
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
        Ok(count + done[count..].iter_mut().zip(ended).map(|(place, ended)| *place = ended).count())
    }

    #[inline(always)]
    fn reap_ring(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        self.pair.refresh()?;
        let (mut count, mut has_popped) = (0, false);
        while let Some(active) = self.active.front()
            && let Some(place) = done.get_mut(count)
            && let Some(slot) = self.pair.pop()?
        {
            has_popped = true;
            let job = &active.job;
            if active.is_whole
                && let Some(produced) =
                    self.dialect.plain_success(&slot, &active.sent, job.task != Task::Compress)
            {
                *place = Done::new(
                    job.tag,
                    Ok(Outcome::new(job.src.len(), active.at.written + produced)),
                );
                self.active.pop_front();
                count += 1;
            } else {
                let reply = self.dialect.decode(&slot, active.sent)?;
                if let Some(ended) = self.resume(&reply) {
                    *place = ended;
                    count += 1;
                }
            }
        }
        if !has_popped {
            return self.pair.check_running().map(|()| 0);
        }
        self.pair.acknowledge()?;
        if self.has_unstarted {
            self.send_on()?;
        }
        Ok(count)
    }
}

// SAFETY: a job is reported only once its last descriptor has completed, and `quiesce` vouches
// only for an idle, sound queue. Descriptors write only within destinations.
unsafe impl Queue<Compression> for ZipQueue {
    fn depth(&self) -> usize {
        self.pair.capacity()
    }

    unsafe fn submit(&mut self, jobs: &[Job<Compression>]) -> Result<()> {
        for job in jobs {
            // SAFETY: the job is ours from now on, and the device has not seen it.
            let mut call = unsafe { job.call() };
            // With the format a constant, most of a descriptor is too.
            let is_sent = match call.setup.format {
                Format::Zlib => self.send_whole(job, Format::Zlib, &mut call),
                Format::Gzip => self.send_whole(job, Format::Gzip, &mut call),
                Format::Deflate => self.send_whole(job, Format::Deflate, &mut call),
                _ => false,
            };
            if !is_sent {
                // SAFETY: as above.
                unsafe { self.begin_pieces(job) };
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
        self.spares.bytes_with(self.active.iter().filter(|job| job.flow.is_some()).count())
    }

    fn quiesce(&mut self) -> bool {
        self.pair.stop();
        let has_let_go = self.active.is_empty() && !self.is_broken;
        let flows: Vec<_> = self.active.drain(..).filter_map(|job| job.flow).collect();
        if !has_let_go {
            // The device may still write to these stream contexts.
            mem::forget((flows, mem::take(&mut self.spares)));
        }
        self.is_broken = !has_let_go;
        has_let_go
    }
}

impl Drop for ZipQueue {
    fn drop(&mut self) {
        if !self.active.is_empty() {
            self.quiesce();
        }
    }
}
