//! Lending a sync call's memory to a ring.
#![allow(unsafe_code)]

use std::mem;

use parking_lot::Mutex;
use wd_core::{
    Buffer, Operation, Outcome, Result,
    driver::{Call, Job, StreamState},
};

use crate::{mailbox::Verdict, ring::Ring, session::Shared};

/// Larger staging buffers are ordinary memory, and are freed after their call.
const KEPT_STAGING: usize = 16 << 20;

/// Memory that a device has. Dropping this leaves it to the device for ever, and gives its owner
/// copies; that happens if the device does not let go, or its driver panics.
struct Loan<'a, O: Operation> {
    session: &'a Shared<O>,
    ring: &'a Ring<O>,
    src: &'a mut Buffer,
    dst: &'a mut Buffer,
    stream: Option<&'a mut Box<StreamState>>,
}

impl<O: Operation> Loan<'_, O> {
    /// A place must be reserved. `room` is how much of the destination to offer.
    #[inline(always)]
    fn run(mut self, task: O::Task, room: usize) -> Result<Outcome<O>, Verdict<O>> {
        let mut call =
            Call::new(&*self.session.setup, task, self.src, &mut self.dst.room_mut()[..room]);
        call.stream = self.stream.as_deref_mut().map(|state| &mut **state);
        // SAFETY: we borrow all that the job points to, and `drop` does what a panic or a held
        // verdict calls for.
        let result =
            unsafe { self.ring.call(Job::new(0, call), &self.session.engine.0.settings.spin) };
        if !matches!(result, Err(Verdict::Lost { held: true, .. })) {
            mem::forget(self);
        }
        result
    }
}

impl<O: Operation> Drop for Loan<'_, O> {
    #[cold]
    fn drop(&mut self) {
        mem::forget((self.session.setup.clone(), self.stream.as_deref_mut().map(mem::take)));
        self.ring.add_quarantined((self.src.capacity() - self.src.len()) as u64);
        self.dst.set_len(0);
        self.dst.surrender();
        self.src.surrender();
        if std::thread::panicking() {
            self.ring.forget_caller();
        }
    }
}

impl<O: Operation> Shared<O> {
    /// Lets the device work straight on the buffers, and sets the destination's length. A place must be reserved.
    #[inline(always)]
    pub(super) fn lend(
        &self,
        ring: &Ring<O>,
        task: O::Task,
        src: &mut Buffer,
        dst: &mut Buffer,
    ) -> Result<Outcome<O>, Verdict<O>> {
        let room = dst.capacity();
        let outcome =
            Loan { session: self, ring, src, dst: &mut *dst, stream: None }.run(task, room)?;
        // SAFETY: the ring has checked the outcome against the room.
        unsafe { dst.set_len_unchecked(outcome.produced) };
        Ok(outcome)
    }
}

/// Pairs of buffers near one device. It works on these and never on borrowed slices, so a call can
/// return even if the device hangs.
#[derive(Default)]
pub(crate) struct Staging(Mutex<Vec<(Buffer, Buffer)>>);

impl Staging {
    /// A place must be reserved.
    pub(super) fn run<O: Operation>(
        &self,
        session: &Shared<O>,
        ring: &Ring<O>,
        task: O::Task,
        (input, output): (&[u8], &mut [u8]),
        stream: Option<&mut Box<StreamState>>,
    ) -> Result<Outcome<O>, Verdict<O>> {
        let (mut src, mut dst) = self.0.lock().pop().unwrap_or_default();
        for (buffer, len) in [(&mut src, input.len()), (&mut dst, output.len())] {
            if buffer.capacity() < len {
                // Faulted in ahead, because a device's page fault is slow.
                let node = ring.context.device().node;
                let placed =
                    (len <= KEPT_STAGING).then(|| Buffer::on_node(len.next_power_of_two(), node));
                *buffer = placed.and_then(Result::ok).unwrap_or_else(|| Buffer::with_capacity(len));
            }
        }
        src.set_len(input.len());
        src.copy_from_slice(input);
        let result =
            Loan { session, ring, src: &mut src, dst: &mut dst, stream }.run(task, output.len());
        if let Ok(Outcome { produced, .. }) = result {
            output[..produced].copy_from_slice(&dst.room_mut()[..produced]);
        } else if let Err(Verdict::Lost { held: true, .. }) = result {
            ring.add_quarantined((dst.capacity() - output.len()) as u64);
        }
        if src.capacity().max(dst.capacity()) <= KEPT_STAGING
            && !matches!(result, Err(Verdict::Lost { .. }))
        {
            self.0.lock().push((src, dst));
        }
        result
    }
}
