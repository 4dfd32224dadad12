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
    portable::{self, NO_JOB, NO_REPORT, Portable},
    tables::{Offer, Padded, QueueOps},
    uacce::Loan,
};

/// A deeper queue is used only this far.
pub(crate) const DEEPEST: usize = 1024;

pub(crate) struct ForeignDevice {
    pub(crate) offer: Offer,
    pub(crate) ops: QueueOps,
    pub(crate) claimed: Option<(Arc<dyn System>, Description)>,
}

impl<O: Portable> Capabilities<O> for ForeignDevice {
    fn info(&self) -> DeviceInfo {
        let mut info = self.offer.info.clone();
        if let Some((system, device)) = &self.claimed {
            (info.name, info.node) = (device.name.clone(), device.node);
            info.is_simulated |= system.is_simulated();
        }
        info
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        self.offer.accepts::<O>(setup, task)
    }
}

impl<O: Portable> QueueDevice<O> for ForeignDevice {
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<O>>> {
        let loan = self.claimed.as_ref().map(|(system, device)| Loan::open(&**system, device));
        let loan = loan.transpose()?;
        let mut opening = Padded::new(abi::Opening {
            size: abi::size::<abi::Opening>(),
            lane: lane as u32,
            uacce: loan.as_ref().map_or(ptr::null(), Loan::table),
            queue: ptr::null_mut(),
            depth: 0,
            cause: ptr::null(),
        });
        // SAFETY: the arguments are as the header says.
        let status = unsafe { (self.ops.open)(self.offer.this, opening.as_mut_ptr()) };
        if status != abi::OK {
            // SAFETY: the header asks for a C string.
            let error = unsafe { broken(status, opening.value.cause) };
            let message = format!("{}: {}", Capabilities::<O>::info(self).name, error.cause());
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        let depth = DEEPEST.min(opening.value.depth as usize);
        Ok(O::checked_queue(Box::new(ForeignQueue {
            queue: opening.value.queue,
            ops: self.ops,
            depth,
            jobs: Spaced::new(NO_JOB, self.offer.job_size, depth),
            reports: Spaced::new(NO_REPORT, self.offer.report_size, depth.max(1)),
            has_let_go: None,
            _loan: loan,
        })))
    }
}

/// An array whose elements lie as far apart as the plugin's own.
struct Spaced<T> {
    words: Box<[u64]>,
    /// In bytes.
    spacing: usize,
    element: PhantomData<T>,
}

impl<T: Copy> Spaced<T> {
    fn new(value: T, spacing: usize, len: usize) -> Self {
        assert!(spacing >= size_of::<T>() && spacing.is_multiple_of(8) && align_of::<T>() <= 8);
        let words = vec![0; spacing / 8 * len].into();
        let mut array = Self { words, spacing, element: PhantomData };
        for index in 0..len {
            // SAFETY: the element lies within the words, and is aligned.
            unsafe { array.first().byte_add(index * spacing).write(value) };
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
    jobs: Spaced<abi::Job>,
    reports: Spaced<abi::Report>,
    /// What `quiesce` answered.
    has_let_go: Option<bool>,
    _loan: Option<Loan>,
}

// SAFETY: the ABI lets a queue's calls come from any thread, one at a time.
unsafe impl Send for ForeignQueue {}

impl ForeignQueue {
    /// # Safety
    /// As for [`Queue::submit`].
    #[inline(always)]
    unsafe fn start<O: Portable>(&mut self, jobs: &[Job<O>]) -> Result<()> {
        let (first, spacing, mut cause) = (self.jobs.first(), self.jobs.spacing, ptr::null());
        for (index, job) in jobs.iter().enumerate() {
            // SAFETY: our caller keeps within the depth, and keeps the setup valid.
            unsafe {
                let spelled = portable::job::<O>(&*job.setup, job.task, job.src, job.dst);
                first.byte_add(index * spacing).write(abi::Job { tag: job.tag, ..spelled });
            }
        }
        // SAFETY: our caller's promises are the header's.
        match unsafe { (self.ops.submit)(self.queue, first, jobs.len(), &mut cause) } {
            abi::OK => Ok(()),
            // SAFETY: the header asks for a C string.
            status => Err(unsafe { broken(status, cause) }),
        }
    }

    /// # Safety
    /// As for [`Queue::submit`].
    #[inline(never)]
    unsafe fn start_many<O: Portable>(&mut self, jobs: &[Job<O>]) -> Result<()> {
        // SAFETY: our caller's promise.
        unsafe { self.start(jobs) }
    }

    /// # Safety
    /// `cause`, and each report's, must be null or a C string.
    #[inline(never)]
    unsafe fn translate<O: Portable>(
        &mut self,
        status: u32,
        cause: abi::Cause,
        count: usize,
        done: &mut [Done<O>],
    ) -> Result<usize> {
        if status != abi::OK || count > self.depth.min(done.len()) {
            // SAFETY: our caller's promise.
            return Err(unsafe { broken(status, cause) });
        }
        let (first, spacing) = (self.reports.first(), self.reports.spacing);
        for (index, place) in done[..count].iter_mut().enumerate() {
            // SAFETY: the report lies within the array.
            let report = unsafe { &mut *first.byte_add(index * spacing) };
            // SAFETY: our caller's promise.
            *place = Done::new(report.tag, unsafe { portable::result(report) });
            // A plugin that forgets the field must not leave us an old pointer.
            report.cause = ptr::null();
        }
        Ok(count)
    }

    fn stop(&mut self) -> bool {
        // SAFETY: the queue is open.
        *self
            .has_let_go
            .get_or_insert_with(|| unsafe { (self.ops.quiesce)(self.queue) } == abi::YES)
    }
}

// SAFETY: the header binds the plugin to the same rules.
unsafe impl<O: Portable> Queue<O> for ForeignQueue {
    fn depth(&self) -> usize {
        self.depth
    }

    // One job at a time has paths of its own, which need not save registers for a loop.
    unsafe fn submit(&mut self, jobs: &[Job<O>]) -> Result<()> {
        // SAFETY: our caller's promise.
        unsafe { if jobs.len() == 1 { self.start(&jobs[..1]) } else { self.start_many(jobs) } }
    }

    fn reap(&mut self, done: &mut [Done<O>]) -> Result<usize> {
        let (first, room) = (self.reports.first(), self.depth.min(done.len()));
        let (mut count, mut cause) = (0, ptr::null());
        // SAFETY: the array has that much room.
        let status = unsafe { (self.ops.reap)(self.queue, first, room, &mut count, &mut cause) };
        if let (abi::OK, 1, [place, ..]) = (status, count, &mut *done)
            // SAFETY: the array is never empty.
            && let report = unsafe { &*self.reports.first() }
            && report.status == abi::OK
            && place.result.is_ok()
        {
            *place = Done::new(report.tag, Ok(portable::outcome(report)));
            return Ok(1);
        }
        // SAFETY: the header asks for C strings.
        unsafe { self.translate(status, cause, count, done) }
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
        // SAFETY: this is the last call, and the loan ends after it.
        unsafe { (self.ops.close)(self.queue) };
    }
}

/// # Safety
/// `cause` must be null or a C string.
#[cold]
unsafe fn broken(status: u32, cause: abi::Cause) -> Error {
    if status == abi::OK {
        return Error::new(ErrorKind::Unavailable, "it reported more jobs than fit");
    }
    // SAFETY: our caller's promise.
    Error::with_message(ErrorKind::Unavailable, unsafe { portable::error(status, cause) }.cause())
}
