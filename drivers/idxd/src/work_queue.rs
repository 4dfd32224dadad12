//! An open work queue: it sends descriptors, alone or in batches, and watches their completion records.
//!
//! Each descriptor belongs to a *slot*, which has one record and at most one descriptor at a time.
#![allow(unsafe_code)]

use std::{
    io, mem,
    ptr::NonNull,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Acquire},
    },
    thread,
    time::{Duration, Instant},
};

use bytemuck::{Zeroable, cast_ref, cast_slice};
use wd_core::{
    Error, ErrorKind, Result,
    idxd::{QueueFile, System},
    wait::nap,
};

use crate::{
    QueueDescription, Submission,
    device::IdxdDevice,
    discovery,
    layout::{Fields, Record, control, flag, opcode, status},
};

pub(crate) const SLOTS: usize = 128;
/// Batches have slots of their own, after the others.
const BATCHES: usize = 8;
const BATCH_LEN: usize = 32;
/// A batch is reported as a whole and runs on one engine, so only short descriptors gain by it.
const LONGEST_MEMBER: u32 = 64 << 10;

/// When a shared queue has refused us for so long and so often, the work goes back to the scheduler.
const PATIENCE: Duration = Duration::from_millis(250);
const LEAST_REFUSALS: u32 = 100;
/// What such a descriptor's record then says. No device writes this status.
pub(crate) const REFUSED: u8 = 0x7f;
/// How long a queue that is being stopped may go without a completion.
const DRAIN_PATIENCE: Duration = Duration::from_millis(100);

/// All that the device reads or writes, apart from the jobs' own buffers.
#[repr(C)]
struct SharedMemory<S> {
    records: [Record; SLOTS + BATCHES],
    lists: [List; BATCHES],
    scratch: S,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct List([Fields; BATCH_LEN]);

// SAFETY: zeros are valid for every field.
unsafe impl<S: Zeroable> Zeroable for SharedMemory<S> {}

/// `S` is further memory that the device may use.
pub(crate) struct WorkQueue<S> {
    system: Arc<dyn System>,
    pub(crate) description: QueueDescription,
    /// `None` once it is closed.
    file: Option<Box<dyn QueueFile>>,
    submission: Submission,
    /// A dedicated queue drops what it has no room for. A shared one says so itself.
    capacity: usize,
    /// The device may write it at any time, so there is never a reference to the whole.
    memory: NonNull<SharedMemory<S>>,
    unsent: Vec<Fields>,
    /// The slots whose descriptors the device has.
    in_flight: Vec<usize>,
    /// How many descriptors each list holds. A free one has none.
    list_lens: [usize; BATCHES],
    /// Since when, and how often, the queue has refused us while it had nothing of ours.
    refusals: Option<(Instant, u32)>,
}

// SAFETY: it owns its memory, which no thread has a claim on.
unsafe impl<S: Send> Send for WorkQueue<S> {}

impl<S: Zeroable> WorkQueue<S> {
    pub(crate) fn open(device: &IdxdDevice) -> Result<Self> {
        let node = device.description.open_any(&*device.system)?;
        Ok(Self {
            system: device.system.clone(),
            description: node.queue.clone(),
            file: Some(node.file),
            submission: node.submission,
            capacity: if node.queue.is_shared { usize::MAX } else { node.queue.size as usize },
            memory: NonNull::from(Box::leak(bytemuck::zeroed_box::<SharedMemory<S>>())),
            unsent: Vec::with_capacity(SLOTS),
            in_flight: Vec::with_capacity(SLOTS + BATCHES),
            list_lens: [0; BATCHES],
            refusals: None,
        })
    }
}

impl<S> WorkQueue<S> {
    pub(crate) const MEMORY: usize = size_of::<SharedMemory<S>>();

    /// The flag that has the device wait for absent pages, if the queue allows that.
    pub(crate) fn fault_flag(&self) -> u32 {
        if self.description.blocks_on_fault { flag::BLOCK_ON_FAULT } else { 0 }
    }

    pub(crate) fn scratch(&self) -> *mut S {
        // SAFETY: the field lies within the allocation.
        unsafe { &raw mut (*self.memory.as_ptr()).scratch }
    }

    #[inline(always)]
    fn record(&self, slot: usize) -> *mut Record {
        // SAFETY: the index is checked, and no reference is made.
        unsafe { &raw mut (*self.memory.as_ptr()).records[slot] }
    }

    fn list(&self, batch: usize) -> *mut List {
        // SAFETY: as in `record`.
        unsafe { &raw mut (*self.memory.as_ptr()).lists[batch] }
    }

    #[inline(always)]
    fn status(&self, slot: usize) -> u8 {
        // SAFETY: the byte is valid, and only the device writes it while we may be reading.
        unsafe { AtomicU8::from_ptr(self.record(slot).cast()) }.load(Acquire)
    }

    #[inline(always)]
    fn slot_of(&self, descriptor: &Fields) -> usize {
        slot_of(descriptor, self.record(0).addr())
    }

    /// How many descriptors the device has.
    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Adds a descriptor for the next [`flush`](Self::flush).
    ///
    /// # Safety
    /// `slot` must have no descriptor. What this one names must be the device's until its record has been
    /// taken, or [`drain`](Self::drain) has returned `true`.
    #[inline(always)]
    pub(crate) unsafe fn push(&mut self, slot: usize, descriptor: Fields) {
        let record = self.record(slot);
        // SAFETY: the slot is idle, so the device is done with its record.
        unsafe { (*record).status = 0 };
        self.unsent.push(Fields { record: record.expose_provenance() as u64, ..descriptor });
    }

    /// Sends as many descriptors as the queue takes. The others wait for the next call.
    #[inline(always)]
    pub(crate) fn flush(&mut self) -> Result<()> {
        // A sync call's one descriptor needs no batch, and a shared queue no count of its room.
        if let ([descriptor], Submission::Enqcmd, Some(file)) =
            (&self.unsent[..], self.submission, &mut self.file)
        {
            // SAFETY: whoever pushed it answers for its memory, and the portal is mapped.
            if !unsafe { file.enqcmd(cast_ref(descriptor)) } {
                return self.keep_the_rest(0);
            }
            self.in_flight.push(self.slot_of(descriptor));
            self.unsent.clear();
            self.refusals = None;
            return Ok(());
        }
        if self.has_unsent() { self.send_unsent() } else { Ok(()) }
    }

    #[inline(always)]
    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    #[inline(never)]
    fn send_unsent(&mut self) -> Result<()> {
        if self.unsent.len() > 1 && self.description.max_batch > 1 {
            self.gather_batches();
        }
        let room = self.capacity.saturating_sub(self.in_flight.len());
        let offered = &self.unsent[..self.unsent.len().min(room)];
        let Some(file) = &mut self.file else { return Err(CLOSED) };
        // SAFETY: those who pushed the descriptors answer for their memory, and `submission` says
        // whether the portal is mapped.
        let taken = unsafe { send(&mut **file, self.submission, offered) }?;
        let first_record = self.record(0).addr();
        self.in_flight.extend(self.unsent[..taken].iter().map(|it| slot_of(it, first_record)));
        if taken < self.unsent.len() {
            return self.keep_the_rest(taken);
        }
        self.unsent.clear();
        self.refusals = None;
        Ok(())
    }

    #[cold]
    fn keep_the_rest(&mut self, taken: usize) -> Result<()> {
        self.unsent.drain(..taken);
        if !self.in_flight.is_empty() {
            self.refusals = None;
            return Ok(());
        }
        let (since, count) = self.refusals.get_or_insert_with(|| (Instant::now(), 0));
        *count = count.saturating_add(1);
        if *count < LEAST_REFUSALS || since.elapsed() < PATIENCE {
            return Ok(());
        }
        self.refusals = None;
        // The portal of a disabled queue answers like a full one.
        if !discovery::is_enabled(&*self.system, &self.description.name) {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "its work queue has been disabled or removed",
            ));
        }
        for descriptor in mem::take(&mut self.unsent) {
            let slot = self.slot_of(&descriptor);
            // SAFETY: the device has never had this batch.
            let members = slot.checked_sub(SLOTS).map(|batch| unsafe { self.take_members(batch) });
            for member in members.unwrap_or(&[descriptor]) {
                let slot = self.slot_of(member);
                // SAFETY: the device has never had this descriptor.
                unsafe { (*self.record(slot)).status = REFUSED };
                self.in_flight.push(slot);
            }
        }
        Ok(())
    }

    /// Replaces each run of short descriptors by a batch, while there are free lists.
    fn gather_batches(&mut self) {
        let most = BATCH_LEN.min(self.description.max_batch as usize);
        let is_short =
            |it: &&Fields| it.len <= LONGEST_MEMBER && (it.control >> 24) as u8 != opcode::BATCH;
        let mut start = 0;
        while start < self.unsent.len()
            && let Some(batch) = self.list_lens.iter().position(|&len| len == 0)
        {
            let len = self.unsent[start..].iter().take(most).take_while(is_short).count();
            if len > 1 {
                let (list, record) = (self.list(batch), self.record(SLOTS + batch));
                // SAFETY: the batch is idle, so the device is done with its list and its record.
                unsafe {
                    (&mut (*list).0)[..len].copy_from_slice(&self.unsent[start..start + len]);
                    (*record).status = 0;
                }
                self.list_lens[batch] = len;
                self.unsent[start] = Fields {
                    control: control(opcode::BATCH, 0),
                    record: record.expose_provenance() as u64,
                    src: list.expose_provenance() as u64,
                    len: len as u32,
                    ..Fields::EMPTY
                };
                self.unsent.drain(start + 1..start + len);
            }
            start += 1;
        }
    }

    /// Frees a batch, and returns its members.
    ///
    /// # Safety
    /// The device is done with the batch, or has never had it. The slice must not outlive the next batch's start.
    unsafe fn take_members<'a>(&mut self, batch: usize) -> &'a [Fields] {
        // SAFETY: our caller's promise.
        let list = unsafe { &*self.list(batch) };
        &list.0[..mem::take(&mut self.list_lens[batch])]
    }

    /// The next slot whose descriptor has completed. A search starts with `cursor` at 0.
    #[inline(always)]
    pub(crate) fn take_completed(&mut self, cursor: &mut usize) -> Result<Option<usize>> {
        while let Some(&slot) = self.in_flight.get(*cursor) {
            if self.status(slot) == 0 {
                *cursor += 1;
                continue;
            }
            self.in_flight.swap_remove(*cursor);
            match slot.checked_sub(SLOTS) {
                None => return Ok(Some(slot)),
                Some(batch) => self.end_batch(batch)?,
            }
        }
        Ok(None)
    }

    /// # Safety
    /// [`take_completed`](Self::take_completed) has returned `slot`, which has had no descriptor since.
    #[inline(always)]
    pub(crate) unsafe fn completed_record(&self, slot: usize) -> &Record {
        // SAFETY: the device writes the status last, and is then done with the record.
        unsafe { &*self.record(slot) }
    }

    /// From here on, a batch's members are watched one by one.
    #[inline(never)]
    fn end_batch(&mut self, batch: usize) -> Result<()> {
        // SAFETY: its status has been seen.
        let (record, members) =
            unsafe { (self.record(SLOTS + batch).read(), self.take_members(batch)) };
        // The device reads a list as it goes, and may have stopped at an absent page of it.
        let begun = match record.status() {
            status::LIST_PAGE_FAULT => members.len().min(record.bytes_done as usize),
            _ => members.len(),
        };
        let first_record = self.record(0).addr();
        self.in_flight.extend(members[..begun].iter().map(|it| slot_of(it, first_record)));
        for member in &members[begun..] {
            let slot = self.slot_of(member);
            if self.status(slot) != 0 {
                self.in_flight.push(slot);
            } else {
                self.unsent.push(*member);
            }
        }
        match record.status() {
            status::SUCCESS | status::MEMBER_FAILED | status::LIST_PAGE_FAULT => Ok(()),
            _ => Err(record.unexpected()),
        }
    }

    /// Closes the queue once the device has finished what it has, or has stopped finishing it. Returns
    /// whether it has finished.
    ///
    /// Closing alone proves nothing: the kernel drains a queue only when its last descriptor is closed, and a
    /// forked child may hold one.
    pub(crate) fn drain(&mut self) -> bool {
        let Some(file) = self.file.take() else { return self.in_flight.is_empty() };
        let mut last_progress = Instant::now();
        while !self.in_flight.is_empty() {
            let is_overdue = last_progress.elapsed() > DRAIN_PATIENCE;
            match self.take_completed(&mut 0) {
                Ok(None) if is_overdue => {
                    // The kernel may wait for ever for a hung device. If no thread starts, this one must.
                    let _ =
                        thread::Builder::new().name("wd-idxd-close".into()).spawn(|| drop(file));
                    return self.in_flight.is_empty();
                }
                Ok(None) => nap(),
                _ => last_progress = Instant::now(),
            }
        }
        true
    }
}

impl<S> Drop for WorkQueue<S> {
    fn drop(&mut self) {
        if self.drain() {
            // SAFETY: it came from a box, and the device is done with it.
            drop(unsafe { Box::from_raw(self.memory.as_ptr()) });
        }
    }
}

#[inline(always)]
fn slot_of(descriptor: &Fields, first_record: usize) -> usize {
    (descriptor.record as usize - first_record) / size_of::<Record>()
}

const CLOSED: Error = Error::new(ErrorKind::Unavailable, "its work queue is closed");

/// Returns how many of `descriptors` the queue has taken.
///
/// # Safety
/// As for the methods of [`QueueFile`].
#[inline(always)]
unsafe fn send(
    file: &mut dyn QueueFile,
    submission: Submission,
    descriptors: &[Fields],
) -> Result<usize> {
    let descriptors = cast_slice(descriptors);
    // SAFETY: our caller's promise.
    unsafe {
        match submission {
            Submission::Enqcmd => Ok(descriptors.iter().take_while(|it| file.enqcmd(it)).count()),
            Submission::Movdir64b => {
                descriptors.iter().for_each(|descriptor| file.movdir64b(descriptor));
                Ok(descriptors.len())
            }
            Submission::Write if descriptors.is_empty() => Ok(0),
            Submission::Write => file.write(descriptors).or_else(refusal),
        }
    }
}

#[cold]
fn refusal(error: io::Error) -> Result<usize> {
    match error.kind() {
        io::ErrorKind::WouldBlock => Ok(0),
        _ => Err(Error::from_io(ErrorKind::Unavailable, "the kernel refused a descriptor", error)),
    }
}
