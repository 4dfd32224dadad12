//! One queue pair, from doorbell to completion.

use std::{
    collections::VecDeque,
    io, mem,
    sync::atomic::{AtomicBool, Ordering},
    thread::Thread,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use wd_core::ForkCheck;

use super::{interrupt::Interrupt, rings::Rings};
use crate::{
    Counters, Model,
    device::Device,
    engine::{Descriptor, Origin},
    fault::Alert,
    late::LateWrite,
    violations::{Reporter, rule},
};

/// How far a fault has taken a queue. It never goes back.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    #[default]
    Working,
    Hung,
    /// Hung, and spoils each request's destination after so many nanoseconds.
    Late(u64),
    /// Reset or removed.
    Dead,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Opened,
    Started,
    Stopped,
}

/// What moves a queue's requests along.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Drive {
    /// Null and instant: they complete within their doorbell.
    Doorbell,
    /// Null and timed: they complete when someone looks and their time has come.
    Clock,
    Thread,
}

pub(crate) struct Queue {
    pub id: u32,
    pub fork: ForkCheck,
    pub rings: Rings,
    pub(super) interrupt: Interrupt,
    pub(super) reporter: Reporter,
    drive: Drive,
    removed: AtomicBool,
    state: Mutex<State>,
    /// Signalled when the device's thread finishes a request, and when a fault halts the queue.
    progress: Condvar,
}

/// A request as it was at its doorbell.
struct Held {
    descriptor: Descriptor,
    due: u64,
}

#[derive(Default)]
struct State {
    stage: Stage,
    condition: Condition,
    queue_type: u16,
    /// The slot that the driver will announce next.
    tail: u32,
    /// The slot that the device will complete next.
    next: u32,
    /// The slot that the driver will acknowledge next.
    head: u32,
    phase: bool,
    held: VecDeque<Held>,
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
        self.next != self.tail && self.condition == Condition::Working
    }

    fn next_due(&self) -> Option<u64> {
        self.held.front().filter(|_| self.has_work()).map(|held| held.due)
    }

    fn wake_worker(&self) {
        if let Some(worker) = &self.worker {
            worker.unpark();
        }
    }
}

impl Queue {
    pub fn new(id: u32, model: &Model, reporter: Reporter) -> io::Result<Self> {
        let drive = match (model.null, model.takes_time()) {
            (true, false) => Drive::Doorbell,
            (true, true) => Drive::Clock,
            (false, _) => Drive::Thread,
        };
        let capacity = if drive == Drive::Doorbell { 0 } else { model.depth as usize };
        let held = VecDeque::with_capacity(capacity);
        Ok(Self {
            id,
            fork: ForkCheck::new(),
            rings: Rings::new(model.depth)?,
            interrupt: if drive == Drive::Clock { Interrupt::timer() } else { Interrupt::event() }?,
            reporter,
            drive,
            removed: AtomicBool::new(false),
            state: Mutex::new(State { held, phase: true, armed: true, ..State::default() }),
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
        if rule!(self.reporter, state.stage == Stage::Opened, "queue type set after start") {
            state.queue_type = queue_type;
        }
    }

    /// Returns false if it was started before.
    pub(super) fn start(&self, worker: Option<Thread>) -> bool {
        let mut state = self.state.lock();
        let fresh = state.stage == Stage::Opened;
        if fresh {
            (state.stage, state.worker) = (Stage::Started, worker);
        }
        fresh
    }

    /// Finishes accepted work, without its service time, unless a fault has halted the queue.
    pub(super) fn stop(&self, device: &Device) {
        let mut state = self.state.lock();
        if state.stage != Stage::Started {
            return;
        }
        state.stage = Stage::Stopped;
        state.held.iter_mut().for_each(|held| held.due = 0);
        if self.drive == Drive::Thread {
            state.wake_worker();
            self.progress.wait_while(&mut state, |state| state.busy || state.has_work());
        } else {
            self.complete_due(&mut state, device, 0);
        }
    }

    /// Once this returns, the queue completes nothing more.
    pub fn halt(&self, device: &Device, condition: Condition) {
        let mut state = self.state.lock();
        state.condition = state.condition.max(condition);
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
        // A driver cannot help ringing just after a reset, so that breaks no rule.
        if state.condition == Condition::Dead
            || !rule!(self.reporter, state.stage == Stage::Started, "doorbell while not started")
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
        if self.drive != Drive::Doorbell {
            return self.hold(state, device, tail);
        }
        state.tail = tail;
        while Self::admit(state, device) {
            let descriptor = rings.descriptor(state.next);
            self.run_in_place(state, device, descriptor);
        }
    }

    fn hold(&self, state: &mut State, device: &Device, tail: u32) {
        if device.model.takes_time() {
            state.last_due = state.last_due.max(device.now());
        }
        while state.tail != tail {
            let descriptor = self.rings.descriptor(state.tail);
            let len = device.engine.input_len(&descriptor, state.queue_type);
            let service = device.model.service_nanos(len);
            state.last_due = state.last_due.saturating_add(service);
            state.held.push_back(Held { descriptor, due: state.last_due });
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
            if self.drive == Drive::Clock && state.has_work() {
                self.complete_due(state, device, device.now());
            }
        }
    }

    /// An armed interrupt fires once, for the first completion that is not acknowledged.
    fn fire_if_ready(&self, state: &mut State, device: &Device) {
        let wait = match state.next_due() {
            _ if state.head != state.next => 0,
            Some(due) if self.drive == Drive::Clock => due.saturating_sub(device.now()),
            _ => return,
        };
        state.armed = false;
        self.interrupt.fire_in(wait);
    }

    /// Publishes what the clock has finished, if it is the clock that drives this queue.
    #[inline]
    pub fn catch_up(&self, device: &Device) {
        if self.drive == Drive::Clock {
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
            let origin = self.origin(&state, device);
            let mut kinds = Counters::default();
            state.busy = true;
            Guard::unlocked(&mut state, || device.engine.run(&mut descriptor, &origin, &mut kinds));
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

    /// Whether there is a request to do, once scheduled faults have had their chance.
    #[inline]
    fn admit(state: &mut Guard<'_>, device: &Device) -> bool {
        while state.has_work()
            && device.alerts.has(Alert::Scheduled)
            && !Guard::unlocked(state, || device.lets_one_pass())
        {}
        state.has_work()
    }

    fn take_due(&self, state: &mut Guard<'_>, device: &Device, now: u64) -> Option<Descriptor> {
        if state.next_due()? > now || !Self::admit(state, device) {
            return None;
        }
        let Held { descriptor, .. } = state.held.pop_front()?;
        if descriptor != self.rings.descriptor(state.next) {
            self.reporter.report(format_args!("SQE {} changed after its doorbell", state.next));
        }
        Some(descriptor)
    }

    #[inline]
    fn run_in_place(&self, state: &mut State, device: &Device, mut descriptor: Descriptor) {
        device.engine.run(&mut descriptor, &self.origin(state, device), &mut state.counters);
        self.publish(state, device, &descriptor);
    }

    #[inline]
    fn publish(&self, state: &mut State, device: &Device, result: &Descriptor) {
        let lie = device.alerts.has(Alert::WrongIndex) && device.alerts.take(Alert::WrongIndex);
        let named = if lie { self.rings.depth } else { state.next };
        self.rings.complete(state.next, result, named as u16, self.id as u16, state.phase);
        state.counters.descriptors += 1;
        state.next = self.rings.after(state.next);
        state.phase ^= state.next == 0;
    }

    fn plan_late_writes(&self, state: &mut State, device: &Device) {
        let Condition::Late(delay) = state.condition else { return };
        let origin = self.origin(state, device);
        let due = device.now().saturating_add(delay);
        for Held { descriptor, .. } in state.held.drain(..) {
            let destination = device.engine.destination(&descriptor, &origin);
            if !destination.is_empty() {
                let reporter = self.reporter.clone();
                device.late_writes.add(LateWrite { due, destination, reporter });
            }
        }
        state.wake_worker();
    }

    #[inline]
    fn origin<'a>(&'a self, state: &State, device: &'a Device) -> Origin<'a> {
        Origin { queue_type: state.queue_type, reporter: &self.reporter, alerts: &device.alerts }
    }
}
