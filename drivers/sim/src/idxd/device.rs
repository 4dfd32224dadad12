//! A device's work queues, its faults, and the thread that runs its descriptors.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::Instant,
};

use wd_core::{
    ForkCheck,
    wait::lock::{Condvar, Mutex},
};

use super::{IdxdCounters, IdxdFault, IdxdModel, descriptor::Descriptor, engine, sysfs};
use crate::violations::{ViolationReporter, Violations};

pub(super) struct Device {
    pub name: String,
    pub number: usize,
    pub model: IdxdModel,
    pub attributes: BTreeMap<String, String>,
    pub violations: Violations,
    pub state: Mutex<State>,
    pub changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub queued: Vec<Queued>,
    /// The file whose descriptor is running.
    pub running: Option<u64>,
    /// Each open file's number and queue.
    pub files: BTreeMap<u64, usize>,
    pub next_file: u64,
    /// Files below this number were opened before a removal.
    pub first_live_file: u64,
    /// Faults that are yet to happen, each with the count of descriptors from which it may.
    faults: Vec<(u64, IdxdFault)>,
    pub refusals_left: u64,
    pub is_hung: bool,
    pub is_removed: bool,
    is_stopping: bool,
    pub counters: IdxdCounters,
}

pub(super) struct Queued {
    pub descriptor: Descriptor,
    pub file: u64,
    pub queue: usize,
    pub reporter: ViolationReporter,
    pub held_until: Option<Instant>,
}

impl State {
    /// Takes the first fault that is due and that `select` has a use for.
    pub(super) fn take_fault<T>(&mut self, select: impl Fn(IdxdFault) -> Option<T>) -> Option<T> {
        let now = self.counters.descriptors;
        let index = self.faults.iter().position(|&(due, it)| due <= now && select(it).is_some())?;
        select(self.faults.remove(index).1)
    }

    /// Applies the faults that need no descriptor.
    pub(super) fn apply_due_faults(&mut self) {
        use IdxdFault::{FullQueue, Hang, Remove};
        while let Some(fault) =
            self.take_fault(|it| matches!(it, FullQueue { .. } | Hang | Remove).then_some(it))
        {
            match fault {
                FullQueue { refusals } => self.refusals_left = refusals,
                Hang => self.is_hung = true,
                _ => {
                    (self.is_removed, self.first_live_file) = (true, self.next_file);
                    self.queued.clear();
                }
            }
        }
    }

    /// Whether the device has work of `file` that it would get to without a further event.
    pub(super) fn is_busy_with(&self, file: u64) -> bool {
        let is_due = |it: &Queued| it.file == file && it.held_until.is_none();
        self.running == Some(file) || (!self.is_hung && self.queued.iter().any(is_due))
    }
}

impl Device {
    pub(super) fn new(number: usize, model: IdxdModel, violations: Violations) -> Self {
        Self {
            name: format!("{}{number}", model.kind.prefix()),
            number,
            attributes: sysfs::attributes(number, &model),
            model,
            violations,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = String> {
        let (prefix, number) = (self.model.kind.prefix(), self.number);
        (0..self.model.queues().len()).map(move |index| format!("{prefix}/wq{number}.{index}"))
    }

    pub(super) fn is_removed(&self) -> bool {
        self.state.lock().is_removed
    }

    pub(super) fn schedule(&self, descriptors: u64, fault: IdxdFault) {
        let mut state = self.state.lock();
        let due = state.counters.descriptors.saturating_add(descriptors);
        state.faults.push((due, fault));
        state.apply_due_faults();
        self.changed.notify_all();
    }

    pub(super) fn heal(&self) {
        let mut state = self.state.lock();
        (state.is_hung, state.is_removed, state.refusals_left) = (false, false, 0);
        self.changed.notify_all();
    }

    pub(super) fn finish(&self) {
        let mut state = self.state.lock();
        (state.is_removed, state.refusals_left) = (false, 0);
        while state.running.is_some() || !state.queued.is_empty() {
            state.is_hung = false;
            state.queued.iter_mut().for_each(|queued| queued.held_until = None);
            self.changed.notify_all();
            self.changed.wait(&mut state);
        }
        state.is_hung = false;
    }

    fn work(&self) {
        let (mut state, mut rng) =
            (self.state.lock(), fastrand::Rng::with_seed(self.number as u64));
        while !state.is_stopping {
            let now = Instant::now();
            let is_due = |&index: &usize| state.queued[index].held_until.is_none_or(|at| at <= now);
            let due = Vec::from_iter((0..state.queued.len()).filter(is_due));
            let Some(index) = rng.choice(due).filter(|_| !state.is_hung) else {
                let next = state.queued.iter().filter_map(|queued| queued.held_until).min();
                let next = next.filter(|_| !state.is_hung);
                self.changed.wait_until(&mut state, next);
                continue;
            };
            let delay =
                |fault| if let IdxdFault::LateWrite { delay } = fault { Some(delay) } else { None };
            if let Some(delay) = state.take_fault(delay) {
                state.queued[index].held_until = Some(now + delay);
                self.changed.notify_all();
                continue;
            }
            let queued = state.queued.swap_remove(index);
            state.counters.late_writes += u64::from(!state.files.contains_key(&queued.file));
            state.running = Some(queued.file);
            drop(state);
            engine::run(self, &queued.descriptor, &queued.reporter, &mut rng);
            state = self.state.lock();
            state.running = None;
            self.changed.notify_all();
        }
    }
}

/// A device with its thread, which starts with the first open and ends with the last handle or file.
pub(super) struct RunningDevice {
    pub device: Arc<Device>,
    thread: OnceLock<io::Result<JoinHandle<()>>>,
    fork: ForkCheck,
}

impl RunningDevice {
    pub(super) fn new(device: Device) -> Self {
        Self { device: Arc::new(device), thread: OnceLock::new(), fork: ForkCheck::new() }
    }

    pub(super) fn start(&self) -> io::Result<()> {
        let device = self.device.clone();
        let spawn =
            || thread::Builder::new().name("wd-sim-idxd".into()).spawn(move || device.work());
        self.thread.get_or_init(spawn).as_ref().map(drop).map_err(|error| error.kind().into())
    }
}

impl Drop for RunningDevice {
    fn drop(&mut self) {
        let Some(Ok(thread)) = self.thread.take() else { return };
        if self.fork.is_forked_child() {
            return std::mem::forget(thread);
        }
        self.device.state.lock().is_stopping = true;
        self.device.changed.notify_all();
        let _ = thread.join();
    }
}
