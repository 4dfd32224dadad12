//! A Rust queue behind a `wd_queue_ops`.

use std::{cell::UnsafeCell, ffi::c_void, mem, os::fd::AsRawFd, sync::Arc};

use wd_core::{
    Error, ErrorKind, Result,
    driver::{Done, Job, Queue, QueueDevice},
};

use super::{
    failure::{self, or_log},
    operation::{self, UNKNOWN_JOB},
};
use crate::{abi, operation::AbiOperation, queue::MAX_QUEUE_DEPTH};

pub(super) const fn ops<O: AbiOperation>() -> abi::QueueOps {
    abi::QueueOps {
        size: abi::size::<abi::QueueOps>(),
        open: Some(open::<O>),
        submit: Some(submit::<O>),
        reap: Some(reap::<O>),
        arm: Some(arm::<O>),
        quiesce: Some(quiesce::<O>),
        close: Some(close::<O>),
    }
}

/// The driver's tag and the host's, for an outstanding job.
#[derive(Clone, Copy)]
struct Tags {
    driver_tag: u64,
    host_tag: u64,
}

/// The host's job is valid only during `submit`, but the driver's job points to its setup until it
/// is reaped. So each job gets a slot that stores the setup, and a tag that encodes the slot.
struct ExportedQueue<O: AbiOperation> {
    queue: Box<dyn Queue<O>>,
    /// The driver's threads read some of these while we write others.
    setups: Vec<UnsafeCell<Option<O::Setup>>>,
    tags: Vec<Option<Tags>>,
    free: Vec<usize>,
    submitted: u64,
    jobs: Vec<Job<O>>,
    done: Vec<Done<O>>,
    is_quiesced: bool,
}

impl<O: AbiOperation> ExportedQueue<O> {
    fn open(device: &dyn QueueDevice<O>, lane: usize) -> Result<Self> {
        if lane >= O::LANES.len() {
            return Err(Error::new(ErrorKind::Unsupported, "the plugin does not know this lane"));
        }
        let queue = device.open(lane)?;
        let depth = queue.depth().min(MAX_QUEUE_DEPTH);
        if depth == 0 {
            return Err(queue_error("the driver's queue has a depth of 0"));
        }
        Ok(Self {
            queue,
            setups: (0..depth).map(|_| UnsafeCell::new(None)).collect(),
            tags: vec![None; depth],
            free: (0..depth).rev().collect(),
            submitted: 0,
            jobs: Vec::with_capacity(depth),
            done: (0..depth).map(|_| Done::default()).collect(),
            is_quiesced: false,
        })
    }

    /// # Safety
    /// The job's buffers must be ours until it is reaped.
    unsafe fn prepare_job(&mut self, job: &abi::Job) -> Result<()> {
        let Some((setup, task)) = O::request(job) else { return Err(UNKNOWN_JOB) };
        let slot =
            self.free.pop().ok_or_else(|| queue_error("the host passed the queue's depth"))?;
        self.submitted += 1;
        let driver_tag = self.submitted.wrapping_mul(MAX_QUEUE_DEPTH as u64) + slot as u64;
        self.tags[slot] = Some(Tags { driver_tag, host_tag: job.tag });
        // SAFETY: no job points to a free slot, and our caller guarantees valid buffers.
        let call = unsafe { operation::call((*self.setups[slot].get()).insert(setup), task, job) };
        self.jobs.push(Job::new(driver_tag, call));
        Ok(())
    }

    /// Frees the slot of the job that the driver knows as `tag`, and returns the host's tag.
    fn release(&mut self, tag: u64) -> Result<u64> {
        let slot = tag as usize % MAX_QUEUE_DEPTH;
        let tags =
            self.tags.get_mut(slot).and_then(|tags| tags.take_if(|tags| tags.driver_tag == tag));
        let tags =
            tags.ok_or_else(|| queue_error("the driver reported a job that is not outstanding"))?;
        self.free.push(slot);
        Ok(tags.host_tag)
    }
}

const fn queue_error(cause: &'static str) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}

/// # Safety
/// `queue` must come from [`open`], and be neither closed nor in use.
unsafe fn exported<'a, O: AbiOperation>(queue: *mut c_void) -> &'a mut ExportedQueue<O> {
    // SAFETY: our caller's promise.
    unsafe { &mut *queue.cast() }
}

unsafe extern "C" fn open<O: AbiOperation>(this: *mut c_void, opening: *mut abi::Opening) -> u32 {
    // SAFETY: the host passes the `self` of a queue device, and the rest as the header says.
    let (device, opening) = unsafe { (&*this.cast::<Arc<dyn QueueDevice<O>>>(), &mut *opening) };
    let opened =
        failure::catch(|| ExportedQueue::open(&**device, opening.lane as usize)).map(|queue| {
            opening.depth = queue.tags.len() as u32;
            opening.queue = Box::into_raw(Box::new(queue)).cast();
        });
    // SAFETY: it is a field.
    unsafe { failure::write_status(opened, &mut opening.cause) }
}

unsafe extern "C" fn submit<O: AbiOperation>(
    queue: *mut c_void,
    jobs: *const abi::Job,
    count: usize,
    cause: *mut abi::Cause,
) -> u32 {
    // SAFETY: the host keeps the header's rules, which cover the buffers. The slots cover the
    // setups and the depth.
    unsafe {
        let this = exported::<O>(queue);
        let submitted = failure::catch(|| {
            this.jobs.clear();
            (0..count).try_for_each(|index| this.prepare_job(&*jobs.add(index)))?;
            this.queue.submit(&this.jobs)
        });
        failure::write_status(submitted, cause)
    }
}

unsafe extern "C" fn reap<O: AbiOperation>(
    queue: *mut c_void,
    reports: *mut abi::Report,
    room: usize,
    count: *mut usize,
    cause: *mut abi::Cause,
) -> u32 {
    // SAFETY: the host keeps the header's rules.
    let (this, count) = unsafe { (exported::<O>(queue), &mut *count) };
    let room = room.min(this.done.len());
    *count = 0;
    let reaped = failure::catch(|| {
        let finished = this.queue.reap(&mut this.done[..room])?;
        if finished > room {
            return Err(queue_error("the driver reported more jobs than fit"));
        }
        for index in 0..finished {
            let tag = this.release(this.done[index].tag)?;
            // SAFETY: the host's array has that much room.
            let report = unsafe { &mut *reports.add(index) };
            operation::write_report(report, index, tag, &this.done[index].result);
        }
        *count = finished;
        Ok(())
    });
    // SAFETY: the host keeps the header's rules.
    unsafe { failure::write_status(reaped, cause) }
}

unsafe extern "C" fn arm<O: AbiOperation>(queue: *mut c_void) -> i32 {
    // SAFETY: the host keeps the header's rules.
    let this = unsafe { exported::<O>(queue) };
    or_log(-1, || this.queue.arm().map_or(-1, |fd| fd.as_raw_fd()))
}

unsafe extern "C" fn quiesce<O: AbiOperation>(queue: *mut c_void) -> u32 {
    // SAFETY: the host keeps the header's rules.
    let this = unsafe { exported::<O>(queue) };
    this.is_quiesced = or_log(false, || this.queue.quiesce());
    this.is_quiesced.into()
}

unsafe extern "C" fn close<O: AbiOperation>(queue: *mut c_void) {
    // SAFETY: it came from a box in `open`, and this is the last call.
    let mut this = unsafe { Box::from_raw(queue.cast::<ExportedQueue<O>>()) };
    if !this.is_quiesced && this.free.len() < this.tags.len() {
        // The driver may still read them.
        mem::forget(mem::take(&mut this.setups));
    }
    or_log((), || drop(this));
}
