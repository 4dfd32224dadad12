//! An open work queue, with the kernel's rules and the portal's.
#![allow(unsafe_code)]

use std::{io, sync::Arc};

use wd_core::{
    ForkCheck,
    idxd::{self, QueueFile},
};

use super::{
    IdxdCounters,
    descriptor::Descriptor,
    device::{Queued, RunningDevice},
    engine,
    model::{Kind, QueueModel},
};
use crate::{
    dma::Span,
    violations::{ViolationReporter, rule},
};

pub(super) struct File {
    running: Arc<RunningDevice>,
    number: u64,
    queue: usize,
    model: QueueModel,
    reporter: ViolationReporter,
    is_mapped: bool,
    fork: ForkCheck,
}

fn error<T>(number: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(number))
}

fn bytes_of(descriptor: &idxd::Descriptor) -> Descriptor {
    Descriptor(bytemuck::cast(*descriptor))
}

impl File {
    pub(super) fn open(running: Arc<RunningDevice>, queue: usize) -> io::Result<Self> {
        let device = &running.device;
        if !device.model.null {
            running.start()?;
        }
        let (model, mut state) = (device.model.queues()[queue], device.state.lock());
        if state.is_removed {
            return error(libc::ENOENT);
        }
        if !model.is_shared && state.files.values().any(|&taken| taken == queue) {
            return error(libc::EBUSY);
        }
        let number = state.next_file;
        state.next_file += 1;
        state.files.insert(number, queue);
        state.counters.open_queues += 1;
        drop(state);
        let queue_name = format!("{}/wq{}.{queue}", device.name, device.number).into();
        let reporter = ViolationReporter { violations: device.violations.clone(), queue_name };
        Ok(Self {
            running,
            number,
            queue,
            model,
            reporter,
            is_mapped: false,
            fork: ForkCheck::new(),
        })
    }

    fn may_use_portal(&self, instruction: &str, is_for_shared: bool) -> bool {
        let is_mapped = self.is_mapped && !self.fork.is_forked_child();
        rule!(self.reporter, is_mapped, "{instruction} without a mapped portal")
            && rule!(
                self.reporter,
                self.model.is_shared == is_for_shared,
                "{instruction} is for the other mode"
            )
    }

    /// Returns `false` if a shared queue refuses it.
    fn enqueue(&self, descriptor: Descriptor, counter: fn(&mut IdxdCounters) -> &mut u64) -> bool {
        let (device, reporter) = (&self.running.device, &self.reporter);
        let mut state = device.state.lock();
        if self.number < state.first_live_file {
            return !self.model.is_shared;
        }
        // A dedicated queue is emptied when it is closed, so late work of other files takes no entry.
        let has_entry = |it: &&Queued| {
            it.queue == self.queue && (self.model.is_shared || it.file == self.number)
        };
        let has_room = state.queued.iter().filter(has_entry).count() < self.model.size as usize;
        if self.model.is_shared && (!has_room || state.refusals_left > 0) {
            state.refusals_left = state.refusals_left.saturating_sub(1);
            state.counters.refusals += 1;
            return false;
        }
        if !rule!(reporter, has_room, "a descriptor was dropped, since the queue was full") {
            return true;
        }
        *counter(&mut state.counters) += 1;
        if device.model.null {
            engine::pretend(&device.model, &descriptor, &mut state.counters);
            return true;
        }
        let address = descriptor.record_address();
        let is_taken =
            state.queued.iter().any(|other| other.descriptor.record_address() == address);
        let is_clear = Span::new(address, 1).is_none_or(|status| status.read() == [0]);
        let _ = rule!(reporter, !is_taken, "two descriptors have the record at {address:#x}")
            && rule!(reporter, is_clear, "the status at {address:#x} was not cleared");
        let (file, queue, reporter) = (self.number, self.queue, reporter.clone());
        state.queued.push(Queued { descriptor, file, queue, reporter, held_until: None });
        device.changed.notify_all();
        true
    }

    fn write_one(&self, descriptor: Descriptor) -> io::Result<()> {
        let model = &self.running.device.model;
        let is_aligned = descriptor.record_address().is_multiple_of(model.kind.record_len() as u64);
        let is_banned = model.kind == Kind::Dsa && descriptor.opcode() == 1 && model.max_batch == 0;
        if !rule!(self.reporter, is_aligned, "a completion record is not aligned")
            || !rule!(self.reporter, !is_banned, "the kernel takes no batch for this device")
        {
            return error(libc::EINVAL);
        }
        if self.enqueue(descriptor, |counters| &mut counters.by_write) {
            Ok(())
        } else {
            error(libc::EAGAIN)
        }
    }
}

// The instruction counts leave out the model's share by the names of these methods, so they stay functions.
impl QueueFile for File {
    fn map_portal(&mut self) -> io::Result<()> {
        if !self.running.device.model.may_map || self.fork.is_forked_child() {
            return error(libc::EPERM);
        }
        self.is_mapped = true;
        Ok(())
    }

    #[inline(never)]
    unsafe fn enqcmd(&mut self, descriptor: &idxd::Descriptor) -> bool {
        self.may_use_portal("ENQCMD", true)
            && self.enqueue(bytes_of(descriptor), |counters| &mut counters.by_enqcmd)
    }

    #[inline(never)]
    unsafe fn movdir64b(&mut self, descriptor: &idxd::Descriptor) {
        if self.may_use_portal("MOVDIR64B", false) {
            self.enqueue(bytes_of(descriptor), |counters| &mut counters.by_movdir64b);
        }
    }

    #[inline(never)]
    unsafe fn write(&mut self, descriptors: &[idxd::Descriptor]) -> io::Result<usize> {
        if self.fork.is_forked_child() {
            return error(libc::EPERM);
        }
        for (taken, descriptor) in descriptors.iter().enumerate() {
            match self.write_one(bytes_of(descriptor)) {
                Ok(()) => {}
                Err(error) if taken == 0 => return Err(error),
                Err(_) => return Ok(taken),
            }
        }
        Ok(descriptors.len())
    }
}

/// The kernel drains the queue, but here a fault can outlast that.
impl Drop for File {
    fn drop(&mut self) {
        if self.fork.is_forked_child() {
            return;
        }
        let device = &self.running.device;
        let mut state = device.state.lock();
        device.changed.wait_while(&mut state, |state| state.is_busy_with(self.number));
        state.files.remove(&self.number);
        state.counters.open_queues -= 1;
    }
}
