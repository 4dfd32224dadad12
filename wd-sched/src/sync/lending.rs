//! Lending a sync call's memory to a queue.
#![allow(unsafe_code)]

use std::mem;

use wd_core::wait::lock::Mutex;
use wd_core::{
    Buffer, Operation, Outcome,
    driver::{Call, Job, StreamState},
};

use crate::{mailbox::JobStatus, queue::WorkQueue, session::Shared};

/// Larger staging buffers are ordinary memory, and are freed after their call.
const KEPT_STAGING: usize = 16 << 20;

/// Memory that a device has. Dropping this leaves it to the device for ever, and gives its owner
/// copies; that happens if the device does not let go, or its driver panics.
struct LentBuffers<'a, O: Operation> {
    session: &'a Shared<O>,
    queue: &'a WorkQueue<O>,
    src: &'a mut Buffer,
    dst: &'a mut Buffer,
    stream: Option<&'a mut Box<StreamState>>,
}

impl<O: Operation> LentBuffers<'_, O> {
    /// A place must be reserved. `room` is how much of the destination to offer.
    #[inline(always)]
    fn run(mut self, task: O::Task, room: usize) -> JobStatus<O> {
        let mut call =
            Call::new(&*self.session.setup, task, self.src, &mut self.dst.room_mut()[..room]);
        call.stream = self.stream.as_deref_mut().map(|state| &mut **state);
        // SAFETY: we borrow all that the job points to, and `drop` does what a panic or a held
        // status calls for.
        let status =
            unsafe { self.queue.call(Job::new(0, call), &self.session.engine.0.settings.spin) };
        if !matches!(status, JobStatus::Lost { held: true, .. }) {
            mem::forget(self);
        }
        status
    }
}

impl<O: Operation> Drop for LentBuffers<'_, O> {
    #[inline(always)]
    fn drop(&mut self) {
        mem::forget(self.stream.as_deref_mut().map(mem::take));
        self.session.quarantine(self.queue, self.src, self.dst);
    }
}

impl<O: Operation> Shared<O> {
    /// Leaves a job's memory to the device for ever, and puts copies in place of its buffers.
    #[cold]
    #[inline(never)]
    pub(crate) fn quarantine(&self, queue: &WorkQueue<O>, src: &mut Buffer, dst: &mut Buffer) {
        mem::forget(self.setup.clone());
        queue.add_quarantined((src.capacity() - src.len()) as u64);
        dst.set_len(0);
        dst.surrender();
        src.surrender();
    }

    /// Lets the device work straight on the buffers. A place must be reserved.
    #[inline(always)]
    pub(super) fn lend(
        &self,
        queue: &WorkQueue<O>,
        task: O::Task,
        src: &mut Buffer,
        dst: &mut Buffer,
    ) -> JobStatus<O> {
        let room = dst.capacity();
        LentBuffers { session: self, queue, src, dst, stream: None }.run(task, room)
    }
}

/// Pairs of buffers near one device. It works on these and never on borrowed slices, so a call can
/// return even if the device hangs.
#[derive(Default)]
pub(crate) struct Staging(Mutex<Vec<(Buffer, Buffer)>>);

impl Staging {
    /// A place must be reserved.
    #[inline(never)]
    pub(super) fn run<O: Operation>(
        &self,
        session: &Shared<O>,
        queue: &WorkQueue<O>,
        task: O::Task,
        (input, output): (&[u8], &mut [u8]),
        stream: Option<&mut Box<StreamState>>,
    ) -> JobStatus<O> {
        let (mut src, mut dst) = self.0.lock().pop().unwrap_or_default();
        for (buffer, len) in [(&mut src, input.len()), (&mut dst, output.len())] {
            if buffer.capacity() < len {
                // Faulted in ahead, because a device's page fault is slow.
                let node = queue.context.device().node;
                let placed =
                    (len <= KEPT_STAGING).then(|| Buffer::on_node(len.next_power_of_two(), node));
                *buffer = placed.and_then(Result::ok).unwrap_or_else(|| Buffer::with_capacity(len));
            }
        }
        src.set_len(input.len());
        src.copy_from_slice(input);
        let result = LentBuffers { session, queue, src: &mut src, dst: &mut dst, stream }
            .run(task, output.len());
        if let JobStatus::Finished(Ok(Outcome { produced, .. })) = result {
            output[..produced].copy_from_slice(&dst.room_mut()[..produced]);
        } else if let JobStatus::Lost { held: true, .. } = result {
            queue.add_quarantined((dst.capacity() - output.len()) as u64);
        }
        if src.capacity().max(dst.capacity()) <= KEPT_STAGING
            && !matches!(result, JobStatus::Lost { .. })
        {
            self.0.lock().push((src, dst));
        }
        result
    }
}
