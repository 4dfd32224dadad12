//! Opening a driver's queue, and closing a broken one.
//!
//! Either may take a driver seconds. So they run without the queue's lock, and on a thread of their
//! own unless the caller may wait: a poll must not.

use std::{
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use wd_core::{Error, Operation, Result, driver::Device, fault, wait::sync::thread};

use super::{
    JobTable, MAX_QUEUE_DEPTH, OpenQueue, State, WorkQueue, broken, catch_panic, jobs::LostJobs,
};

const FIRST_BUSY_PAUSE: Duration = Duration::from_millis(10);
/// The pause doubles this often, to 320 ms. A full device refuses quickly.
const MOST_DOUBLINGS: u32 = 5;

static OPEN: fault::Point = fault::Point::new("sched.open", 1001);

pub(super) enum Transition<O: Operation> {
    /// It first closes `replaced`, another context's queue that stands in the way.
    Open {
        replaced: Option<OpenQueue<O>>,
    },
    Close {
        driver: OpenQueue<O>,
        jobs: LostJobs<O>,
        cause: Error,
    },
}

/// What the driver's part of a transition has given.
enum Finished<O: Operation> {
    Opened(Result<OpenQueue<O>>),
    Closed { jobs: LostJobs<O>, cause: Error, held: bool },
}

impl<O: Operation> WorkQueue<O> {
    /// Opens the queue of a context that the user asked for by number.
    pub(crate) fn open_ahead(&self) -> Result<()> {
        let driver = self.open_driver_queue()?;
        self.install(&mut self.state.lock(), driver);
        Ok(())
    }

    /// Opens the queue of a context on standby: before it returns if `may_wait`, and otherwise soon.
    /// Returns whether this call has begun that.
    #[cold]
    pub(crate) fn open_on_demand(&self, replaced: Option<OpenQueue<O>>, may_wait: bool) -> bool {
        let (mut state, health) = (self.state.lock(), &self.device.health);
        if !self.context.is_on_standby() || state.is_in_transition {
            return false;
        }
        if state.driver.is_ok() || health.is_retired() || health.resting().is_some() {
            self.maintain_locked(&mut state);
            return false;
        }
        if may_wait {
            state.is_in_transition = true;
            drop(state);
            let finished = self.run_transition(Transition::Open { replaced });
            self.end_transition(&mut self.state.lock(), finished);
        } else {
            self.start_transition(&mut state, Transition::Open { replaced });
        }
        true
    }

    /// Why its device refuses us, if it does. A device that has never been tried gives a queue for a
    /// moment. Being full is no refusal.
    pub(crate) fn open_error(&self) -> Option<Error> {
        if !self.is_on_device() || self.device.has_opened.load(Ordering::Relaxed) {
            return None;
        }
        let refusal = || self.open_driver_queue().err().filter(|cause| !cause.is_busy());
        self.context.absence().or_else(refusal)
    }

    /// Waits for a transition that is under way, so that the engine leaves no thread behind.
    pub(crate) fn join_thread(&self) {
        let thread = self.state.lock().thread.take();
        if thread.is_some_and(|thread| thread.join().is_err()) {
            log::error!("the thread that opens and closes a queue panicked");
        }
    }

    pub(super) fn start_transition(&self, state: &mut State<O>, transition: Transition<O>) {
        let this = self.this.upgrade().expect("the caller has a reference");
        let run = move || {
            let transition = this.state.lock().transition.take();
            if let Some(finished) = transition.map(|transition| this.run_transition(transition)) {
                this.end_transition(&mut this.state.lock(), finished);
            }
        };
        state.is_in_transition = true;
        let spawn = || thread::Builder::new().name("wd-queue".into()).spawn(run).ok();
        match state.may_start_thread.then(spawn).flatten() {
            Some(thread) => (state.thread, state.transition) = (Some(thread), Some(transition)),
            // A slow poll is better than jobs that are never reported.
            None => self.end_transition(state, self.run_transition(transition)),
        }
    }

    fn run_transition(&self, transition: Transition<O>) -> Finished<O> {
        let (mut driver, jobs, cause) = match transition {
            Transition::Open { replaced } => {
                drop(replaced);
                return Finished::Opened(self.open_driver_queue());
            }
            Transition::Close { driver, jobs, cause } => (driver, jobs, cause),
        };
        let own_memory = catch_panic(|| Ok(driver.memory_at_stake())).unwrap_or(0) as u64;
        let held = !catch_panic(|| Ok(driver.quiesce())).unwrap_or(false);
        if held {
            self.add_quarantined(jobs.memory().saturating_add(own_memory));
        }
        Finished::Closed { jobs, cause, held }
    }

    fn end_transition(&self, state: &mut State<O>, finished: Finished<O>) {
        state.is_in_transition = false;
        match finished {
            Finished::Opened(Ok(driver)) if driver.depth() >= state.depth => {
                if state.failures > 0 {
                    log::info!("context {} is back in service", self.context.id());
                }
                self.install(state, driver);
            }
            Finished::Opened(opened) => {
                let shorter = broken("the device came back with a shorter queue");
                self.note_open_failure(state, opened.err().unwrap_or(shorter));
            }
            Finished::Closed { jobs, cause, held } => {
                self.device.health.maintain_at(Instant::now());
                jobs.report(&cause, held);
            }
        }
    }

    fn open_driver_queue(&self) -> Result<OpenQueue<O>> {
        let Device::Queue(device) = &self.device.driver else {
            unreachable!("a compute device's queue is never reopened")
        };
        let refuse = |cause| Err(broken(cause).with_subject(&self.context.device().name));
        if OPEN.fires().is_some() {
            return refuse("an injected fault");
        }
        let queue = OpenQueue::new(catch_panic(|| device.open(self.lane))?);
        if queue.depth() == 0 {
            return refuse("its queue has a depth of 0");
        }
        self.device.has_opened.store(true, Ordering::Relaxed);
        Ok(queue)
    }

    fn install(&self, state: &mut State<O>, driver: OpenQueue<O>) {
        if state.depth == 0 {
            state.depth = driver.depth().min(MAX_QUEUE_DEPTH);
            state.outstanding = JobTable::with_capacity(state.depth);
            self.context.set_depth(state.depth);
        }
        (state.driver, state.busy_opens, state.opened_at) = (Ok(driver), 0, Instant::now());
        (state.drains_until, state.is_unused_since_opening) = (None, true);
        // The device may have hung on another queue meanwhile.
        self.maintain_locked(state);
    }

    fn note_open_failure(&self, state: &mut State<O>, cause: Error) {
        if self.context.note_open_failure(cause.clone()) {
            log::info!("{cause}");
        }
        if cause.is_busy() {
            let pause = FIRST_BUSY_PAUSE * (1 << state.busy_opens.min(MOST_DOUBLINGS));
            let back_at = Instant::now() + pause;
            state.busy_opens = state.busy_opens.saturating_add(1);
            self.context.set_down(Some(back_at));
            self.device.health.maintain_at(back_at);
        } else {
            state.busy_opens = 0;
            self.back_off(state, &cause, false);
        }
        state.driver = Err(cause);
    }
}
