//! Many short copies or checksums as one request for the CPU.
//!
//! Handing a page to a worker costs a third as much as copying it. So where no device would take them,
//! a chunk's pages go to a worker together, and each is a sync call there.
#![allow(unsafe_code)]

use std::{ops::RangeInclusive, sync::Arc};

use wd_core::{
    Buffer, Operation, Outcome, Request, Result, copy,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo, Driver, Wanted},
};
use wd_drivers::CpuCopy;

use super::{
    batch::{CHECKSUM, Span, run_now},
    sessions::OnCpu,
};

/// Its outcome's detail is the checksum of all spans.
#[derive(Debug)]
pub(super) struct SpanList;

#[derive(Clone, Copy, Debug)]
pub(super) struct Task {
    spans: *const [Span],
    bytes: usize,
    each: copy::Task,
}

// SAFETY: a task is only addresses, and `request` has the promise for following them.
unsafe impl Send for Task {}
// SAFETY: as above.
unsafe impl Sync for Task {}

/// # Safety
/// Until the request is done, `spans` stays where it is, and [`run_now`] may be called on each.
pub(super) unsafe fn request(spans: &[Span], each: copy::Task) -> Request<SpanList> {
    let task = Task { spans, bytes: spans.iter().map(|span| span.from.len()).sum(), each };
    Request::new(task, Buffer::default(), Buffer::default())
}

impl Operation for SpanList {
    type Setup = OnCpu;
    type Task = Task;
    type Detail = u64;

    const KINDS: &'static [Task] = &[Task { spans: &[], bytes: 0, each: copy::Task::COPY }];
    const LANES: &'static [&'static str] = &["batch"];

    fn kind(_: Task) -> usize {
        0
    }

    fn lane(_: Task) -> usize {
        0
    }

    fn may_leave_input(_: Task) -> bool {
        false
    }

    fn size(task: Task, _: usize, _: usize) -> usize {
        task.bytes
    }
}

pub(super) fn drivers(wanted: Wanted<'_>) -> Result<Vec<Arc<dyn Driver<SpanList>>>> {
    Ok(Vec::from_iter(wanted.builtin.then(|| Arc::new(Device::Compute(Arc::new(Runner))) as _)))
}

struct Runner;

impl Capabilities<SpanList> for Runner {
    fn info(&self) -> DeviceInfo {
        CpuCopy.info()
    }

    fn accepts(&self, _: &OnCpu, _: Task) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl Compute<SpanList> for Runner {
    fn run(&self, Call { setup, task, .. }: Call<'_, SpanList>) -> Result<Outcome<SpanList>> {
        let mut checksum = 0;
        // SAFETY: the promise of `request`.
        for &span in unsafe { &*task.spans } {
            // SAFETY: as above.
            let next = unsafe { run_now(setup, span, task.each) }?;
            if task.each.checksum.is_some() {
                checksum = CHECKSUM.combine(checksum, next, span.from.len() as u64);
            }
        }
        Ok(Outcome::new(0, 0).with_detail(checksum))
    }
}
