//! One device: its pool of queues, and the faults that concern them all.
//!
//! Locks are taken in this order: the device, a queue, the late writes, the violations.

use std::{io, sync::Arc, time::Instant};

use wd_core::uacce::Description;
use wd_core::wait::lock::Mutex;

use crate::{
    Counters, Fault, Model,
    engine::EngineModel,
    fault::{FaultFlag, FaultFlags},
    late::LateWrites,
    model::nanos,
    qm::{self, Queue, QueueHealth},
    violations::{ViolationReporter, Violations},
};

/// Ids do not start at 0, which exposes a driver that never asks for its own.
const FIRST_QUEUE_ID: u32 = 7;

pub(crate) struct Device {
    pub name: String,
    pub model: Model,
    pub engine: Box<dyn EngineModel>,
    pub fault_flags: FaultFlags,
    pub late_writes: LateWrites,
    violations: Violations,
    epoch: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: Vec<Arc<Queue>>,
    /// Opens, and the traffic of the queues that are gone.
    counters: Counters,
    /// Scheduled faults, each with the number of descriptors that complete before it is applied.
    scheduled: Vec<(u64, Fault)>,
    busy_opens: u32,
    hung: bool,
    isolated: bool,
    removed: bool,
}

impl Device {
    pub fn new(
        name: String,
        model: Model,
        engine: Box<dyn EngineModel>,
        violations: Violations,
    ) -> Self {
        Self {
            name,
            model,
            engine,
            fault_flags: FaultFlags::default(),
            late_writes: LateWrites::default(),
            violations,
            epoch: Instant::now(),
            state: Mutex::default(),
        }
    }

    /// The device's clock, in nanoseconds.
    pub fn now(&self) -> u64 {
        nanos(self.epoch.elapsed())
    }

    /// What sysfs would say, or `None` once it is removed.
    pub fn describe(&self) -> Option<Description> {
        let state = self.state.lock();
        let mut description = Description::default();
        description.name = self.name.clone();
        description.api = format!("hisi_qm_v{}", self.model.api);
        description.flags = self.model.sva.into();
        description.algorithms = self.engine.algorithms().iter().map(|&name| name.into()).collect();
        description.free_queues = Some(self.model.queues - state.queues.len() as u32);
        description.mmio_size = qm::mmio_size();
        description.dus_size = qm::dus_size(self.model.depth);
        description.is_isolated = state.isolated;
        description.node = self.model.node;
        (!state.removed).then_some(description)
    }

    pub fn open(&self) -> io::Result<Arc<Queue>> {
        let fail_with = |errno| Err(io::Error::from_raw_os_error(errno));
        let mut state = self.state.lock();
        if state.removed {
            return fail_with(libc::ENXIO);
        }
        if state.isolated {
            return fail_with(libc::EPERM);
        }
        if state.busy_opens > 0 {
            state.busy_opens -= 1;
            return fail_with(libc::EBUSY);
        }
        let mut ids = (0..self.model.queues).map(|n| (n + FIRST_QUEUE_ID) % qm::MAX_QUEUES);
        let Some(id) = ids.find(|&id| state.queues.iter().all(|queue| queue.id != id)) else {
            return fail_with(libc::EBUSY);
        };
        let queue_name = format!("{} queue {id}", self.name).into();
        let reporter = ViolationReporter { violations: self.violations.clone(), queue_name };
        let queue = Arc::new(Queue::new(id, &self.model, reporter)?);
        if state.hung {
            queue.halt(self, QueueHealth::Hung);
        }
        state.counters.opens += 1;
        state.queues.push(queue.clone());
        Ok(queue)
    }

    /// Returns a stopped queue to the pool.
    pub fn release(&self, queue: &Arc<Queue>) {
        let mut state = self.state.lock();
        state.counters.add_traffic(&queue.counters());
        state.queues.retain(|other| !Arc::ptr_eq(other, queue));
    }

    pub fn queues(&self) -> Vec<Arc<Queue>> {
        self.state.lock().queues.clone()
    }

    pub fn counters(&self) -> Counters {
        let state = self.state.lock();
        let mut total = state.counters;
        state.queues.iter().for_each(|queue| total.add_traffic(&queue.counters()));
        total.open_queues = state.queues.len() as u64;
        total.late_writes = self.late_writes.written();
        total
    }

    pub fn inject(&self, fault: Fault) {
        // First complete the requests whose service time has passed, even if the driver has not
        // polled yet.
        self.queues().iter().for_each(|queue| queue.catch_up(self));
        self.apply_fault(&mut self.state.lock(), fault);
    }

    pub fn schedule(&self, descriptors: u64, fault: Fault) {
        let mut state = self.state.lock();
        state.scheduled.push((descriptors, fault));
        self.fault_flags.set(FaultFlag::Scheduled);
    }

    pub fn heal(&self) {
        let mut state = self.state.lock();
        (state.hung, state.isolated, state.removed, state.busy_opens) = (false, false, false, 0);
    }

    /// Counts one descriptor against the scheduled faults and returns `true`, or applies a fault
    /// that is due and returns `false`.
    #[cold]
    pub fn tick_scheduled_faults(&self) -> bool {
        let mut state = self.state.lock();
        let Some(due) = state.scheduled.iter().position(|&(left, _)| left == 0) else {
            state.scheduled.iter_mut().for_each(|(left, _)| *left -= 1);
            return true;
        };
        let (_, fault) = state.scheduled.remove(due);
        self.apply_fault(&mut state, fault);
        if state.scheduled.is_empty() {
            self.fault_flags.take(FaultFlag::Scheduled);
        }
        false
    }

    fn apply_fault(&self, state: &mut State, fault: Fault) {
        match fault {
            Fault::Reset => self.reset(state),
            Fault::FailedDrain { delay } => {
                self.apply_fault(state, Fault::LateWrite { delay });
                self.stop_queues(state);
            }
            Fault::Hang => {
                state.hung = true;
                self.halt_all(state, QueueHealth::Hung);
            }
            Fault::LateWrite { .. } if self.model.null => self.halt_all(state, QueueHealth::Hung),
            Fault::LateWrite { delay } => self.halt_all(state, QueueHealth::Late(nanos(delay))),
            Fault::WrongTag => self.fault_flags.set(FaultFlag::WrongTag),
            Fault::WrongIndex => self.fault_flags.set(FaultFlag::WrongIndex),
            Fault::WrongLength => self.fault_flags.set(FaultFlag::WrongLength),
            Fault::CorruptOutput => self.fault_flags.set(FaultFlag::CorruptOutput),
            Fault::BusyOpen { times } => state.busy_opens = times,
            Fault::Isolate => {
                state.isolated = true;
                self.reset(state);
            }
            Fault::Remove => {
                state.removed = true;
                self.halt_all(state, QueueHealth::Dead);
                self.late_writes.cancel();
                state.queues.iter().for_each(|queue| queue.mark_removed());
            }
        }
    }

    fn reset(&self, state: &mut State) {
        self.stop_queues(state);
        self.late_writes.cancel();
    }

    fn stop_queues(&self, state: &mut State) {
        state.hung = false;
        state.queues.iter().for_each(|queue| queue.rings.raise_send_stop());
        self.halt_all(state, QueueHealth::Dead);
        state.queues.iter().for_each(|queue| queue.rings.raise_receive_stop());
    }

    fn halt_all(&self, state: &State, health: QueueHealth) {
        state.queues.iter().for_each(|queue| queue.halt(self, health));
    }
}
