//! Running a job's descriptors, one after another in its own slot.
#![allow(unsafe_code)]

use std::array;

use bytemuck::Zeroable;
use wd_core::{
    Error, ErrorKind, Outcome, Result,
    comp::{Compression, Task},
    driver::Job,
};

use super::{aecs::Aecs, compress::Compressing, decompress::Decompressing};
use crate::{
    layout::{Fields, Record, status},
    pages::{MOST_FAULTS, touch_to_read, touch_to_write},
    queue::{DEPTH, Ending, Jobs},
    work_queue::WorkQueue,
};

pub(super) const IMPOSSIBLE_LENGTH: Error =
    Error::new(ErrorKind::Unavailable, "the device reported more output than it had room for");
/// The error code for output that does not fit.
const NO_ROOM: u8 = 25;

/// What a job needs next.
pub(super) enum Next {
    /// The descriptor for its present state.
    Descriptor,
    End(Result<Outcome<Compression>>),
}

/// What a job needs to know of its queue.
pub(super) struct Slot {
    /// The job's own state block. The device may use it while it has the job's descriptor.
    pub aecs: *mut Aecs,
    /// The addresses of the blocks with fixed codes: that of a final one is second.
    pub fixed: [u64; 2],
    pub max_transfer: usize,
}

#[derive(Zeroable)]
pub(super) struct StateBlocks {
    fixed: [Aecs; 2],
    of_jobs: [Aecs; DEPTH],
}

pub(super) struct IaaJobs {
    jobs: [Option<ActiveJob>; DEPTH],
    fault_flag: u32,
}

struct ActiveJob {
    job: Job<Compression>,
    state: State,
    /// The page faults of its present descriptor.
    faults: u8,
}

enum State {
    Compressing(Compressing),
    Decompressing(Decompressing),
}

pub(super) fn is_output_full(record: &Record) -> bool {
    record.status == status::OUTPUT_OVERFLOW
        || (record.status == status::ANALYTICS_ERROR && record.code == NO_ROOM)
}

impl IaaJobs {
    pub(super) fn new(queue: &WorkQueue<StateBlocks>) -> Self {
        // SAFETY: the queue is new, so the device does not know this memory yet.
        unsafe { (*queue.scratch()).fixed = [false, true].map(Aecs::fixed) };
        Self { jobs: array::from_fn(|_| None), fault_flag: queue.fault_flag() }
    }

    /// # Safety
    /// As for [`Jobs::begin`].
    #[inline(never)]
    unsafe fn begin_any(
        &mut self,
        queue: &mut WorkQueue<StateBlocks>,
        index: usize,
        job: &Job<Compression>,
    ) -> Ending<Compression> {
        // SAFETY: the job is outstanding, and the device has not seen it.
        let (mut call, slot) = (unsafe { job.call() }, slot_of(queue, index));
        let begun = match job.task {
            Task::Compress | Task::Chunk => {
                Compressing::begin(&mut call, &slot).map(State::Compressing)
            }
            Task::Decompress => Decompressing::begin(&call, &slot).map(State::Decompressing),
            _ => Err(Err(Error::new(ErrorKind::Unsupported, "IAA has no such task"))),
        };
        // SAFETY: our caller's promise.
        begun.map(|state| unsafe { self.push(queue, index, job, state) }).err()
    }

    /// Pushes a job's first descriptor.
    ///
    /// # Safety
    /// As for [`Jobs::begin`].
    #[inline(always)]
    unsafe fn push(
        &mut self,
        queue: &mut WorkQueue<StateBlocks>,
        index: usize,
        job: &Job<Compression>,
        state: State,
    ) {
        let active = ActiveJob { job: *job, state, faults: 0 };
        let descriptor = active.descriptor(&slot_of(queue, index), self.fault_flag);
        self.jobs[index] = Some(active);
        // SAFETY: the job's slot is idle, and the job ends only with the descriptor's record.
        unsafe { queue.push(index, descriptor) }
    }
}

#[inline(always)]
fn slot_of(queue: &WorkQueue<StateBlocks>, index: usize) -> Slot {
    let blocks = queue.scratch();
    // SAFETY: the indices are checked, and no reference is made.
    let (aecs, fixed) = unsafe {
        (
            &raw mut (*blocks).of_jobs[index],
            [&raw const (*blocks).fixed[0], &raw const (*blocks).fixed[1]],
        )
    };
    let fixed = [fixed[0].expose_provenance() as u64, fixed[1].expose_provenance() as u64];
    Slot { aecs, fixed, max_transfer: queue.description.max_transfer as usize }
}

impl ActiveJob {
    #[inline(always)]
    fn descriptor(&self, slot: &Slot, fault_flag: u32) -> Fields {
        let descriptor = match &self.state {
            State::Compressing(state) => state.descriptor(&self.job, slot),
            State::Decompressing(state) => state.descriptor(&self.job, slot),
        };
        Fields { control: descriptor.control | fault_flag, ..descriptor }
    }

    /// IAA has no partial result, so after a page fault the descriptor starts again. Returns `false`
    /// if it has faulted too often.
    ///
    /// # Safety
    /// The job is outstanding, and the device has no descriptor of it.
    #[cold]
    unsafe fn bring_in_pages(&mut self, slot: &Slot, record: &Record) -> bool {
        /// The room may be far larger than the output, so it is touched in growing parts.
        const FIRST_PART: usize = 64 << 10;

        self.faults += 1;
        let descriptor = self.descriptor(slot, 0);
        let offset = record.fault_address.wrapping_sub(descriptor.dst) as usize;
        let is_check = matches!(&self.state, State::Decompressing(state) if state.has_output());
        // SAFETY: these are the descriptor's own ranges, and what it writes is not needed yet.
        unsafe {
            touch_to_read(descriptor.src, descriptor.len as usize);
            touch_to_read(descriptor.operand, descriptor.aecs_len as usize);
            if !is_check && let Some(rest) = (descriptor.room as usize).checked_sub(offset) {
                let len = rest.min(FIRST_PART.max(descriptor.len as usize) << (2 * self.faults));
                touch_to_write(descriptor.dst + offset as u64, len);
            }
        }
        self.faults < MOST_FAULTS
    }
}

// SAFETY: a job has one descriptor at a time, and ends only between two. They keep to its memory and
// its state block.
unsafe impl Jobs<Compression> for IaaJobs {
    type Scratch = StateBlocks;

    #[inline(always)]
    unsafe fn begin(
        &mut self,
        queue: &mut WorkQueue<StateBlocks>,
        index: usize,
        job: &Job<Compression>,
    ) -> Ending<Compression> {
        // SAFETY: the job is outstanding, and the device has not seen it.
        unsafe {
            if matches!(job.task, Task::Compress | Task::Chunk)
                && let Some(state) = Compressing::begin_page(&mut job.call())
            {
                self.push(queue, index, job, State::Compressing(state));
                return None;
            }
            self.begin_any(queue, index, job)
        }
    }

    #[inline(always)]
    unsafe fn end_short(
        &mut self,
        queue: &WorkQueue<StateBlocks>,
        index: usize,
        record: &Record,
    ) -> Option<Outcome<Compression>> {
        let Some(ActiveJob { job, state: State::Compressing(state), .. }) = &self.jobs[index]
        else {
            return None;
        };
        // SAFETY: the job's one descriptor has completed, so its memory is ours.
        state.end_only_piece(&mut unsafe { job.call() }, &slot_of(queue, index), record)
    }

    #[inline(always)]
    fn owner(&self, slot: usize) -> usize {
        slot
    }

    #[inline(always)]
    unsafe fn advance(
        &mut self,
        queue: &mut WorkQueue<StateBlocks>,
        index: usize,
        record: &Record,
    ) -> Result<Ending<Compression>> {
        let active = self.jobs[index].as_mut().expect("a descriptor has a job");
        let slot = slot_of(queue, index);
        // SAFETY: the job's one descriptor has completed, so its memory and its state block are ours.
        unsafe {
            if record.status() != status::PAGE_FAULT || !active.bring_in_pages(&slot, record) {
                let (mut call, aecs) = (active.job.call(), slot.aecs);
                let next = match &mut active.state {
                    State::Compressing(state) => {
                        state.advance(&mut call, &slot, &mut *aecs, record)
                    }
                    State::Decompressing(state) => state.advance(&call, &slot, record),
                };
                if let Next::End(result) = next? {
                    return Ok(Some(result));
                }
                active.faults = 0;
            }
            queue.push(index, active.descriptor(&slot, self.fault_flag));
        }
        Ok(None)
    }
}
