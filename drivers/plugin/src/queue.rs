//! A plugin's queue device, and its queues.
#![allow(unsafe_code)]

use std::{
    ffi::c_void, marker::PhantomData, ops::RangeInclusive, os::fd::BorrowedFd, ptr, sync::Arc,
};

use wd_core::{
    Error, ErrorKind, Result,
    driver::{Capabilities, DeviceInfo, Done, Job, Queue, QueueDevice},
    uacce::{Description, System},
};

use crate::{
    abi,
    exact::ExactQueue,
    marshal::{self, EMPTY_JOB, EMPTY_REPORT},
    operation::AbiOperation,
    tables::{DeviceEntry, Padded, QueueOps},
    uacce::UacceHandle,
};

/// A deeper queue is used only this far.
pub(crate) const MAX_QUEUE_DEPTH: usize = 1024;

pub(crate) struct ForeignDevice {
    pub(crate) device_entry: DeviceEntry,
    pub(crate) ops: QueueOps,
    pub(crate) claimed: Option<(Arc<dyn System>, Description)>,
}

impl<O: AbiOperation> Capabilities<O> for ForeignDevice {
    fn info(&self) -> DeviceInfo {
        let mut info = self.device_entry.info.clone();
        if let Some((system, device)) = &self.claimed {
            (info.name, info.node) = (device.name.clone(), device.node);
            info.is_simulated |= system.is_simulated();
        }
        info
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.device_entry.accepts::<O>(setup, task)
    }
}

impl<O: AbiOperation> QueueDevice<O> for ForeignDevice {
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<O>>> {
        let uacce_handle =
            self.claimed.as_ref().map(|(system, device)| UacceHandle::open(&**system, device));
        let uacce_handle = uacce_handle.transpose()?;
        let mut opening = Padded::new(abi::Opening {
            size: abi::size::<abi::Opening>(),
            lane: lane as u32,
            uacce: uacce_handle.as_ref().map_or(ptr::null(), UacceHandle::table),
            queue: ptr::null_mut(),
            depth: 0,
            cause: ptr::null(),
        });
        // SAFETY: the arguments are as the header says.
        let status = unsafe { (self.ops.open)(self.device_entry.this, opening.as_mut_ptr()) };
        if status != abi::OK {
            // SAFETY: the header asks for a C string.
            let error = unsafe { queue_error(status, opening.value.cause) };
            let message = format!("{}: {}", Capabilities::<O>::info(self).name, error.cause());
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        let depth = MAX_QUEUE_DEPTH.min(opening.value.depth as usize);
        let queue: Box<dyn Queue<O>> = Box::new(ForeignQueue {
            queue: opening.value.queue,
            ops: self.ops,
            depth,
            jobs: StridedArray::new(EMPTY_JOB, self.device_entry.job_size, depth),
            reports: StridedArray::new(EMPTY_REPORT, self.device_entry.report_size, depth.max(1)),
            is_quiesced: None,
            _uacce_handle: uacce_handle,
        });
        Ok(if O::IS_EXACT { Box::new(ExactQueue::new(queue)) } else { queue })
    }
}

/// An array whose stride is the plugin's size for the struct, which may be larger than ours.
struct StridedArray<T> {
    words: Box<[u64]>,
    /// In bytes.
    stride: usize,
    element: PhantomData<T>,
}

impl<T: Copy> StridedArray<T> {
    fn new(value: T, stride: usize, len: usize) -> Self {
        assert!(stride >= size_of::<T>() && stride.is_multiple_of(8) && align_of::<T>() <= 8);
        let words = vec![0; stride / 8 * len].into();
        let mut array = Self { words, stride, element: PhantomData };
        for index in 0..len {
            // SAFETY: the element lies within the words, and is aligned.
            unsafe { array.first().byte_add(index * stride).write(value) };
        }
        array
    }

    #[inline(always)]
    fn first(&mut self) -> *mut T {
        self.words.as_mut_ptr().cast()
    }
}

struct ForeignQueue {
    queue: *mut c_void,
    ops: QueueOps,
    /// Both arrays are at least this long.
    depth: usize,
    jobs: StridedArray<abi::Job>,
    reports: StridedArray<abi::Report>,
    /// What `quiesce` answered.
    is_quiesced: Option<bool>,
    _uacce_handle: Option<UacceHandle>,
}

// SAFETY: the ABI lets a queue's calls come from any thread, one at a time.
unsafe impl Send for ForeignQueue {}

impl ForeignQueue {
    /// # Safety
    /// As for [`Queue::submit`].
    #[inline(always)]
    unsafe fn start<O: AbiOperation>(&mut self, jobs: &[Job<O>]) -> Result<()> {
        let (first, stride, mut cause) = (self.jobs.first(), self.jobs.stride, ptr::null());
        for (index, job) in jobs.iter().enumerate() {
            // SAFETY: our caller keeps within the depth, and keeps the setup valid.
            unsafe {
                let abi_job = marshal::job::<O>(&*job.setup, job.task, job.src, job.dst);
                first.byte_add(index * stride).write(abi::Job { tag: job.tag, ..abi_job });
            }
        }
        // SAFETY: our caller's promises are the header's.
        match unsafe { (self.ops.submit)(self.queue, first, jobs.len(), &mut cause) } {
            abi::OK => Ok(()),
            // SAFETY: the header asks for a C string.
            status => Err(unsafe { queue_error(status, cause) }),
        }
    }

    /// # Safety
    /// As for [`Queue::submit`].
    #[inline(never)]
    unsafe fn start_many<O: AbiOperation>(&mut self, jobs: &[Job<O>]) -> Result<()> {
        // SAFETY: our caller's promise.
        unsafe { self.start(jobs) }
    }

    /// # Safety
    /// `cause`, and each report's, must be null or a C string.
    #[inline(never)]
    unsafe fn convert_reports<O: AbiOperation>(
        &mut self,
        status: u32,
        cause: abi::Cause,
        count: usize,
        done: &mut [Done<O>],
    ) -> Result<usize> {
        if status != abi::OK || count > self.depth.min(done.len()) {
            // SAFETY: our caller's promise.
            return Err(unsafe { queue_error(status, cause) });
        }
        let (first, stride) = (self.reports.first(), self.reports.stride);
        for (index, entry) in done[..count].iter_mut().enumerate() {
            // SAFETY: the report lies within the array.
            let report = unsafe { &mut *first.byte_add(index * stride) };
            // SAFETY: our caller's promise.
            *entry = Done::new(report.tag, unsafe { marshal::result(report) });
            // A plugin that forgets the field must not leave us an old pointer.
            report.cause = ptr::null();
        }
        Ok(count)
    }

    fn stop(&mut self) -> bool {
        // SAFETY: the queue is open.
        *self
            .is_quiesced
            .get_or_insert_with(|| unsafe { (self.ops.quiesce)(self.queue) } == abi::YES)
    }
}

// SAFETY: the header binds the plugin to the same rules.
unsafe impl<O: AbiOperation> Queue<O> for ForeignQueue {
    fn depth(&self) -> usize {
        self.depth
    }

    // A single job has its own fast path here and in `reap`, which avoids saving registers for a
    // loop.
    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()> {
        // SAFETY: our caller's promise.
        unsafe { if jobs.len() == 1 { self.start(&jobs[..1]) } else { self.start_many(jobs) } }
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        let (first, room) = (self.reports.first(), self.depth.min(done.len()));
        let (mut count, mut cause) = (0, ptr::null());
        // SAFETY: the array has that much room.
        let status = unsafe { (self.ops.reap)(self.queue, first, room, &mut count, &mut cause) };
        if let (abi::OK, 1, [entry, ..]) = (status, count, &mut *done)
            // SAFETY: the array is never empty.
            && let report = unsafe { &*self.reports.first() }
            && report.status == abi::OK
            && entry.result.is_ok()
        {
            *entry = Done::new(report.tag, Ok(marshal::outcome(report)));
            return Ok(1);
        }
        // SAFETY: the header asks for C strings.
        unsafe { self.convert_reports(status, cause, count, done) }
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the queue is open.
        let fd = unsafe { self.ops.arm?(self.queue) };
        // SAFETY: the header keeps the descriptor open until `close`.
        (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    fn quiesce(&mut self) -> bool {
        self.stop()
    }
}

impl Drop for ForeignQueue {
    fn drop(&mut self) {
        self.stop();
        // SAFETY: this is the last call, and the uacce handle is dropped only after it.
        unsafe { (self.ops.close)(self.queue) };
    }
}

/// # Safety
/// `cause` must be null or a C string.
#[cold]
unsafe fn queue_error(status: u32, cause: abi::Cause) -> Error {
    if status == abi::OK {
        return Error::new(ErrorKind::Unavailable, "it reported more jobs than fit");
    }
    // SAFETY: our caller's promise.
    Error::with_message(ErrorKind::Unavailable, unsafe { marshal::error(status, cause) }.cause())
}
