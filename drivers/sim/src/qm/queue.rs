//! One queue pair, from doorbell to completion.

use std::{
    collections::VecDeque,
    io, mem,
    sync::atomic::{AtomicBool, Ordering},
    thread::Thread,
};

use wd_core::ForkCheck;
use wd_core::wait::lock::{Condvar, Mutex, MutexGuard};

use super::{interrupt::Interrupt, rings::Rings};
use crate::{
    Counters, Model,
    device::Device,
    engine::{Descriptor, QueueContext},
    fault::FaultFlag,
    late::LateWrite,
    violations::{ViolationReporter, rule},
};

/// The effect of faults on a queue. It only ever moves to a later variant.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum QueueHealth {
    #[default]
    Working,
    Hung,
    /// Hung, and overwrites each request's destination after this many nanoseconds.
    Late(u64),
    /// Reset or removed.
    Dead,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum QueueStage {
    #[default]
    Opened,
    Started,
    Stopped,
}

/// How a queue's requests get completed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CompletionMode {
    /// A null device with no service time: requests complete during the doorbell write.
    Doorbell,
    /// A null device with a service time: requests complete when the queue is polled after they are
    /// due.
    Clock,
    Thread,
}

pub(crate) struct Queue {
    pub id: u32,
    pub fork: ForkCheck,
    pub rings: Rings,
    pub(super) interrupt: Interrupt,
    pub(super) reporter: ViolationReporter,
    completion_mode: CompletionMode,
    removed: AtomicBool,
    state: Mutex<State>,
    /// Signalled when the device's thread finishes a request, and when a fault halts the queue.
    progress: Condvar,
}

/// A copy of a request, taken when its doorbell was rung.
struct PendingRequest {
    descriptor: Descriptor,
    due: u64,
}

#[derive(Default)]
struct State {
    stage: QueueStage,
    health: QueueHealth,
    queue_type: u16,
    /// The slot that the driver will announce next.
    tail: u32,
    /// The slot that the device will complete next.
    next: u32,
    /// The slot that the driver will acknowledge next.
    head: u32,
    phase: bool,
    pending: VecDeque<PendingRequest>,
    last_due: u64,
    /// Whether the next completion fires the interrupt.
    armed: bool,
    /// Whether the device's thread is touching a request's memory, with the lock released.
    busy: bool,
    worker: Option<Thread>,
    counters: Counters,
}

type Guard<'a> = MutexGuard<'a, State>;

impl State {
    #[inline]
    fn has_work(&self) -> bool {
        self.next != self.tail && self.health == QueueHealth::Working
    }

    fn next_due(&self) -> Option<u64> {
        self.pending.front().filter(|_| self.has_work()).map(|pending| pending.due)
    }

    fn wake_worker(&self) {
        if let Some(worker) = &self.worker {
            worker.unpark();
        }
    }
}

impl Queue {
    pub fn new(id: u32, model: &Model, reporter: ViolationReporter) -> io::Result<Self> {
        let completion_mode = match (model.null, model.takes_time()) {
            (true, false) => CompletionMode::Doorbell,
            (true, true) => CompletionMode::Clock,
            (false, _) => CompletionMode::Thread,
        };
        let capacity =
            if completion_mode == CompletionMode::Doorbell { 0 } else { model.depth as usize };
        let pending = VecDeque::with_capacity(capacity);
        Ok(Self {
            id,
            fork: ForkCheck::new(),
            rings: Rings::new(model.depth)?,
            interrupt: if completion_mode == CompletionMode::Clock {
                Interrupt::timer()
            } else {
                Interrupt::event()
            }?,
            reporter,
            completion_mode,
            removed: AtomicBool::new(false),
            state: Mutex::new(State { pending, phase: true, armed: true, ..State::default() }),
            progress: Condvar::new(),
        })
    }

    pub fn counters(&self) -> Counters {
        self.state.lock().counters
    }

    pub fn mark_removed(&self) {
        self.removed.store(true, Ordering::Release);
    }

    #[inline]
    pub(super) fn check_present(&self) -> io::Result<()> {
        if self.removed.load(Ordering::Acquire) {
            return Err(io::Error::from_raw_os_error(libc::ENXIO));
        }
        Ok(())
    }

    pub(super) fn set_type(&self, queue_type: u16) {
        let mut state = self.state.lock();
        if rule!(self.reporter, state.stage == QueueStage::Opened, "queue type set after start") {
            state.queue_type = queue_type;
        }
    }

    /// Returns false if it was started before.
    pub(super) fn start(&self, worker: Option<Thread>) -> bool {
        let mut state = self.state.lock();
        let fresh = state.stage == QueueStage::Opened;
        if fresh {
            (state.stage, state.worker) = (QueueStage::Started, worker);
        }
        fresh
    }

    /// Finishes accepted work, without its service time, unless a fault has halted the queue.
    pub(super) fn stop(&self, device: &Device) {
        let mut state = self.state.lock();
        if state.stage != QueueStage::Started {
            return;
        }
        state.stage = QueueStage::Stopped;
        state.pending.iter_mut().for_each(|pending| pending.due = 0);
        if self.completion_mode == CompletionMode::Thread {
            state.wake_worker();
            self.progress.wait_while(&mut state, |state| state.busy || state.has_work());
        } else {
            self.complete_due(&mut state, device, 0);
        }
    }

    /// Once this returns, the queue completes nothing more.
    pub fn halt(&self, device: &Device, health: QueueHealth) {
        let mut state = self.state.lock();
        state.health = state.health.max(health);
        self.progress.wait_while(&mut state, |state| state.busy);
        self.plan_late_writes(&mut state, device);
        self.progress.notify_all();
    }

    #[inline]
    pub(super) fn doorbell(&self, device: &Device, value: u64) {
        let (command, index, priority) = (value >> 12 & 15, (value >> 32) as u16, value >> 48);
        let well_formed = value & 0xffff_0fff == u64::from(self.id)
            && command <= 1
            && u32::from(index) < self.rings.depth
            && priority <= command;
        let mut state = self.state.lock();
        // A driver cannot avoid ringing the doorbell just after a reset, so that is not a
        // violation.
        if state.health == QueueHealth::Dead
            || !rule!(
                self.reporter,
                state.stage == QueueStage::Started,
                "doorbell while not started"
            )
            || !rule!(self.reporter, well_formed, "malformed doorbell {value:#018x}")
        {
            return;
        }
        if command == 0 {
            self.accept(&mut state, device, index.into());
        } else {
            self.acknowledge(&mut state, device, index.into(), priority == 1);
        }
        if state.armed {
            self.fire_if_ready(&mut state, device);
        }
    }

    #[inline]
    fn accept(&self, state: &mut Guard<'_>, device: &Device, tail: u32) {
        state.counters.sq_doorbells += 1;
        let rings = &self.rings;
        let in_use = rings.distance(state.head, state.tail) + rings.distance(state.tail, tail);
        if !rule!(self.reporter, in_use < rings.depth, "SQ tail {tail} overruns unreaped entries") {
            return;
        }
        if self.completion_mode != CompletionMode::Doorbell {
            return self.enqueue(state, device, tail);
        }
        state.tail = tail;
        while Self::has_runnable_request(state, device) {
            let descriptor = rings.descriptor(state.next);
            self.run_in_place(state, device, descriptor);
        }
    }

    fn enqueue(&self, state: &mut State, device: &Device, tail: u32) {
        if device.model.takes_time() {
            state.last_due = state.last_due.max(device.now());
        }
        while state.tail != tail {
            let descriptor = self.rings.descriptor(state.tail);
            let len = device.engine.input_len(&descriptor, state.queue_type);
            let service = device.model.service_nanos(len);
            state.last_due = state.last_due.saturating_add(service);
            state.pending.push_back(PendingRequest { descriptor, due: state.last_due });
            state.tail = self.rings.after(state.tail);
        }
        self.plan_late_writes(state, device);
        state.wake_worker();
    }

    #[inline]
    fn acknowledge(&self, state: &mut Guard<'_>, device: &Device, head: u32, rearm: bool) {
        state.counters.cq_doorbells += 1;
        let completed = self.rings.distance(state.head, state.next);
        let within = self.rings.distance(state.head, head) <= completed;
        if rule!(self.reporter, within, "CQ head {head} is past the last completion") {
            state.head = head;
        }
        if rearm && !mem::replace(&mut state.armed, true) {
            self.interrupt.clear();
            if self.completion_mode == CompletionMode::Clock && state.has_work() {
                self.complete_due(state, device, device.now());
            }
        }
    }

    /// An armed interrupt fires once, for the first completion that is not acknowledged.
    fn fire_if_ready(&self, state: &mut State, device: &Device) {
        let wait = match state.next_due() {
            _ if state.head != state.next => 0,
            Some(due) if self.completion_mode == CompletionMode::Clock => {
                due.saturating_sub(device.now())
            }
            _ => return,
        };
        state.armed = false;
        self.interrupt.fire_in(wait);
    }

    /// In `Clock` mode, completes the requests whose service time has passed.
    #[inline]
    pub fn catch_up(&self, device: &Device) {
        if self.completion_mode == CompletionMode::Clock {
            let mut state = self.state.lock();
            if state.has_work() {
                self.complete_due(&mut state, device, device.now());
            }
        }
    }

    #[inline(never)]
    fn complete_due(&self, state: &mut Guard<'_>, device: &Device, now: u64) {
        while let Some(descriptor) = self.take_due(state, device, now) {
            self.run_in_place(state, device, descriptor);
        }
    }

    /// On the device's thread: does one request if it is due, and says when the next one is.
    pub fn serve_one(&self, device: &Device) -> Option<u64> {
        let mut state = self.state.lock();
        state.next_due()?;
        if let Some(mut descriptor) = self.take_due(&mut state, device, device.now()) {
            let queue_context = self.queue_context(&state, device);
            let mut kinds = Counters::default();
            state.busy = true;
            Guard::unlocked(&mut state, || {
                device.engine.run(&mut descriptor, &queue_context, &mut kinds)
            });
            state.busy = false;
            state.counters.add_traffic(&kinds);
            self.publish(&mut state, device, &descriptor);
            if state.armed {
                self.fire_if_ready(&mut state, device);
            }
            self.progress.notify_all();
        }
        state.next_due()
    }

    /// Applies any scheduled faults that are due, and returns whether a request can still run.
    #[inline]
    fn has_runnable_request(state: &mut Guard<'_>, device: &Device) -> bool {
        while state.has_work()
            && device.fault_flags.has(FaultFlag::Scheduled)
            && !Guard::unlocked(state, || device.tick_scheduled_faults())
        {}
        state.has_work()
    }

    fn take_due(&self, state: &mut Guard<'_>, device: &Device, now: u64) -> Option<Descriptor> {
        if state.next_due()? > now || !Self::has_runnable_request(state, device) {
            return None;
        }
        let PendingRequest { descriptor, .. } = state.pending.pop_front()?;
        if descriptor != self.rings.descriptor(state.next) {
            self.reporter.report(format_args!("SQE {} changed after its doorbell", state.next));
        }
        Some(descriptor)
    }

    #[inline]
    fn run_in_place(&self, state: &mut State, device: &Device, mut descriptor: Descriptor) {
        device.engine.run(&mut descriptor, &self.queue_context(state, device), &mut state.counters);
        self.publish(state, device, &descriptor);
    }

    #[inline]
    fn publish(&self, state: &mut State, device: &Device, result: &Descriptor) {
        let is_wrong_index = device.fault_flags.has(FaultFlag::WrongIndex)
            && device.fault_flags.take(FaultFlag::WrongIndex);
        let reported_slot = if is_wrong_index { self.rings.depth } else { state.next };
        self.rings.complete(state.next, result, reported_slot as u16, self.id as u16, state.phase);
        state.counters.descriptors += 1;
        state.next = self.rings.after(state.next);
        state.phase ^= state.next == 0;
    }

    fn plan_late_writes(&self, state: &mut State, device: &Device) {
        let QueueHealth::Late(delay) = state.health else { return };
        let queue_context = self.queue_context(state, device);
        let due = device.now().saturating_add(delay);
        for PendingRequest { descriptor, .. } in state.pending.drain(..) {
            let destination = device.engine.destination(&descriptor, &queue_context);
            if !destination.is_empty() {
                let reporter = self.reporter.clone();
                device.late_writes.add(LateWrite { due, destination, reporter });
            }
        }
        state.wake_worker();
    }

    #[inline]
    fn queue_context<'a>(&'a self, state: &State, device: &'a Device) -> QueueContext<'a> {
        QueueContext {
            queue_type: state.queue_type,
            reporter: &self.reporter,
            fault_flags: &device.fault_flags,
        }
    }
}
