//! Splitting jobs at the device's limit, and resuming a piece after a page fault.
//!
//! A job's first slot is its own, and a long job borrows spare ones. Each slot takes the job's next piece
//! when it has finished one, so pieces complete in any order.
#![allow(unsafe_code)]

use std::{
    array,
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Outcome, Result, driver::Job, sum::Algorithm, wait::NAP};

use super::work::{DsaOperation, Work};
use crate::{
    layout::{Fields, Record, flag, status},
    pages::{MOST_FAULTS, touch_to_read, touch_to_write},
    queue::{DEPTH, Ending, Jobs, job_error},
    work_queue::{SLOTS, WorkQueue},
};

/// A longer piece would hold an engine, and the thread that touches its pages, for too long.
const LONGEST_PIECE: usize = 2 << 20;
const MOST_PIECES_IN_FLIGHT: usize = 32;
/// The bytes that the fastest DSA moves in a microsecond.
const BYTES_PER_MICROSECOND: usize = 60_000;
/// A job that comes during a nap, or a page fault, waits at most this long to be seen.
const LONGEST_NAP: Duration = Duration::from_millis(1);

pub(super) struct DsaJobs {
    jobs: [ActiveJob; DEPTH],
    pieces: [Piece; SLOTS],
    spare_slots: Vec<usize>,
    piece_len: usize,
    fault_flag: u32,
    /// All but the flags that the device lacks.
    control_mask: u32,
}

#[derive(Default)]
struct ActiveJob {
    work: Work,
    /// Where its next piece starts.
    next: usize,
    bytes_left: usize,
    /// How many slots work for it.
    slots: usize,
    /// The finished pieces' share of the CRC.
    crc: u32,
    error: Option<Error>,
    /// When it began. Only a job of several pieces sets it.
    began: Option<Instant>,
}

impl ActiveJob {
    /// How long `bytes` take at least: at the fastest DSA's rate, or at twice that of the job so far.
    fn least_time_for(&self, bytes: usize, piece_len: usize) -> Duration {
        let at_best = Duration::from_micros((bytes / BYTES_PER_MICROSECOND) as u64);
        let done = self.work.len - self.bytes_left;
        match self.began.filter(|_| done >= piece_len) {
            Some(began) => at_best.max(began.elapsed().mul_f64(bytes as f64 / done as f64 / 2.0)),
            None => at_best,
        }
    }
}

/// What is left of one piece.
#[derive(Clone, Copy, Default)]
struct Piece {
    job: usize,
    start: usize,
    end: usize,
    /// The CRC so far.
    seed: u32,
    faults: u8,
}

impl DsaJobs {
    pub(super) fn new(queue: &WorkQueue<()>, has_cache_control: bool) -> Self {
        Self {
            jobs: array::from_fn(|_| ActiveJob::default()),
            pieces: [Piece::default(); SLOTS],
            spare_slots: (DEPTH..SLOTS).collect(),
            piece_len: LONGEST_PIECE.min(queue.description.max_transfer as usize),
            fault_flag: queue.fault_flag(),
            control_mask: if has_cache_control { u32::MAX } else { !flag::WRITE_TO_CACHE },
        }
    }

    /// # Safety
    /// The job is outstanding and has bytes that no piece has, and `slot` is idle.
    unsafe fn start_piece(&mut self, queue: &mut WorkQueue<()>, index: usize, slot: usize) {
        let job = &mut self.jobs[index];
        let (start, end) = (job.next, job.work.len.min(job.next + self.piece_len));
        job.next = end;
        let seed = if start == 0 { job.work.seed } else { 0 };
        // SAFETY: our caller's promise.
        unsafe { self.push(queue, slot, Piece { job: index, start, end, seed, faults: 0 }) }
    }

    /// # Safety
    /// The piece lies within an outstanding job, and `slot` is idle.
    #[inline(always)]
    unsafe fn push(&mut self, queue: &mut WorkQueue<()>, slot: usize, piece: Piece) {
        let (work, start) = (&self.jobs[piece.job].work, piece.start as u64);
        let descriptor = Fields {
            control: work.control & self.control_mask | self.fault_flag,
            src: work.src + if work.reads() { start } else { 0 },
            dst: work.dst + if work.writes() { start } else { 0 },
            len: (piece.end - piece.start) as u32,
            operand: piece.seed.into(),
            ..Fields::EMPTY
        };
        self.pieces[slot] = piece;
        // SAFETY: the job ends only when every slot that works for it has its record.
        unsafe { queue.push(slot, descriptor) }
    }

    /// Starts the job's next piece in `slot`, and further ones in spare slots.
    ///
    /// # Safety
    /// As for [`start_piece`](Self::start_piece).
    #[inline(never)]
    unsafe fn start_pieces(&mut self, queue: &mut WorkQueue<()>, index: usize, slot: usize) {
        // SAFETY: our caller's promise.
        unsafe { self.start_piece(queue, index, slot) };
        while let job = &mut self.jobs[index]
            && job.next < job.work.len
            && job.slots < MOST_PIECES_IN_FLIGHT
            && let Some(slot) = self.spare_slots.pop()
        {
            job.slots += 1;
            // SAFETY: a spare slot is idle, and the job has more bytes.
            unsafe { self.start_piece(queue, index, slot) };
        }
    }

    /// Handles every status but success. Returns whether the piece goes on.
    ///
    /// # Safety
    /// As for [`Jobs::advance`].
    #[cold]
    unsafe fn resume(
        &mut self,
        queue: &mut WorkQueue<()>,
        slot: usize,
        record: &Record,
    ) -> Result<bool> {
        let (mut piece, done) = (self.pieces[slot], record.bytes_done as usize);
        let job = &mut self.jobs[piece.job];
        piece.faults = if done == 0 { piece.faults + 1 } else { 0 };
        if record.status() != status::PAGE_FAULT || piece.faults >= MOST_FAULTS {
            job.error = Some(job_error(record)?);
            return Ok(false);
        }
        // The device copies backwards, and says so in the code, only if the buffers overlap.
        if done >= piece.end - piece.start || record.code != 0 {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "the device reported an impossible page fault",
            ));
        }
        piece.start += done;
        job.bytes_left -= done;
        if job.work.has_crc() && done > 0 {
            piece.seed = record.dsa_crc;
        }
        let (work, start, len) = (job.work, piece.start as u64, piece.end - piece.start);
        // SAFETY: the range is the part of the job that this idle slot alone has still to do.
        unsafe {
            if work.reads() {
                touch_to_read(work.src + start, len);
            }
            if work.writes() {
                touch_to_write(work.dst + start, len);
            }
            self.push(queue, slot, piece);
        }
        Ok(true)
    }
}

// SAFETY: a job ends when the last slot that works for it has its record, and pieces lie within it.
unsafe impl<O: DsaOperation> Jobs<O> for DsaJobs {
    type Scratch = ();

    #[inline(always)]
    unsafe fn begin(&mut self, queue: &mut WorkQueue<()>, index: usize, job: &Job<O>) -> Ending<O> {
        let work = match O::work(job) {
            // The device takes no empty range.
            Ok(work) if work.len == 0 => return Some(Ok(work.outcome(work.seed))),
            Ok(work) => work,
            Err(error) => return Some(Err(error)),
        };
        let job = &mut self.jobs[index];
        (job.work, job.next, job.bytes_left, job.slots, job.crc) = (work, 0, work.len, 1, 0);
        // SAFETY: the job is outstanding and not empty, and its own slot is idle.
        unsafe {
            if work.len <= self.piece_len {
                job.next = work.len;
                let whole =
                    Piece { job: index, start: 0, end: work.len, seed: work.seed, faults: 0 };
                self.push(queue, index, whole);
            } else {
                job.began = Some(Instant::now());
                self.start_pieces(queue, index, index);
            }
        }
        None
    }

    #[inline(always)]
    unsafe fn end_short(
        &mut self,
        _queue: &WorkQueue<()>,
        index: usize,
        record: &Record,
    ) -> Option<Outcome<O>> {
        let job = &mut self.jobs[index];
        (job.work.len <= self.piece_len).then(|| {
            job.slots = 0;
            job.work.outcome(if job.work.has_crc() { record.dsa_crc } else { 0 })
        })
    }

    #[inline(always)]
    fn owner(&self, slot: usize) -> usize {
        self.pieces[slot].job
    }

    #[inline(always)]
    unsafe fn advance(
        &mut self,
        queue: &mut WorkQueue<()>,
        slot: usize,
        record: &Record,
    ) -> Result<Ending<O>> {
        // SAFETY: our caller's promise.
        if record.status != status::SUCCESS && unsafe { self.resume(queue, slot, record) }? {
            return Ok(None);
        }
        let Piece { job: index, start, end, .. } = self.pieces[slot];
        let job = &mut self.jobs[index];
        job.bytes_left -= end - start;
        if job.work.has_crc() {
            // A CRC is linear, so each piece's can be moved to the job's end and added in any order.
            job.crc ^= match job.work.len - end {
                0 => record.dsa_crc,
                rest => Algorithm::Crc32c.combine(record.dsa_crc.into(), 0, rest as u64) as u32,
            };
        }
        if job.next < job.work.len && job.error.is_none() {
            // SAFETY: the slot is idle, and the job has more bytes.
            unsafe { self.start_pieces(queue, index, slot) };
            return Ok(None);
        }
        if slot != index {
            self.spare_slots.push(slot);
        }
        job.slots -= 1;
        Ok((job.slots == 0).then(|| job.error.take().map_or(Ok(job.work.outcome(job.crc)), Err)))
    }

    /// Until the shortest job could be done, or the device could run out of work.
    fn nap(&self, queue: &WorkQueue<()>) -> Duration {
        let (active, held) =
            (self.jobs.iter().filter(|job| job.slots > 0), queue.in_flight() * self.piece_len);
        let times = active.map(|job| job.least_time_for(job.bytes_left.min(held), self.piece_len));
        times.min().unwrap_or(NAP).clamp(NAP, LONGEST_NAP)
    }
}
