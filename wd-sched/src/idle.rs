//! Giving idle queues back to their devices. It takes a thread, since an idle program calls nothing.

use std::{
    mem,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use wd_core::wait::lock::{Condvar, Mutex};
use wd_core::{ForkCheck, Operation};

use crate::{engine::Settings, queue::WorkQueue};

/// How often each queue is looked at within one timeout.
const CHECKS: u32 = 4;
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

pub(crate) struct IdleTimer<O: Operation> {
    shared: Arc<Shared<O>>,
    fork: ForkCheck,
}

struct Shared<O: Operation> {
    timeout: Duration,
    state: Mutex<State<O>>,
    changed: Condvar,
}

struct State<O: Operation> {
    queues: Vec<Watched<O>>,
    thread: Option<JoinHandle<()>>,
    is_closing: bool,
}

struct Watched<O: Operation> {
    queue: Arc<WorkQueue<O>>,
    /// Its count of requests, and since when it has had that count.
    requests: u64,
    since: Instant,
}

impl<O: Operation> IdleTimer<O> {
    pub(crate) fn new(settings: &Settings) -> Self {
        let timeout = if settings.queue_threads { settings.idle_timeout } else { Duration::MAX };
        let state = Mutex::new(State { queues: Vec::new(), thread: None, is_closing: false });
        let shared = Arc::new(Shared { timeout, state, changed: Condvar::new() });
        Self { shared, fork: ForkCheck::new() }
    }

    /// Call when `queue` has opened its queue.
    pub(crate) fn watch(&self, queue: &Arc<WorkQueue<O>>) {
        if self.shared.timeout == Duration::MAX {
            return;
        }
        let state = &mut *self.shared.state.lock();
        state.queues.retain(|watched| !Arc::ptr_eq(&watched.queue, queue));
        let requests = queue.context.counters.totals().requests;
        state.queues.push(Watched { queue: queue.clone(), requests, since: Instant::now() });
        self.shared.changed.notify_one();
        if state.thread.is_none() {
            let shared = self.shared.clone();
            let started = thread::Builder::new().name("wd-idle".into()).spawn(move || shared.run());
            state.thread = started
                .inspect_err(|error| log::warn!("idle queues will not be given back: {error}"))
                .ok();
        }
    }
}

impl<O: Operation> Shared<O> {
    fn run(&self) {
        let mut state = self.state.lock();
        while !state.is_closing {
            state.queues.retain_mut(|watched| watched.may_keep_queue(self.timeout));
            if state.queues.is_empty() {
                self.changed.wait(&mut state);
            } else {
                let period = (self.timeout / CHECKS).max(SHORTEST_PERIOD);
                self.changed.wait_until(&mut state, Instant::now().checked_add(period));
            }
        }
    }
}

impl<O: Operation> Watched<O> {
    /// Releases the queue if it has been idle for `timeout`.
    fn may_keep_queue(&mut self, timeout: Duration) -> bool {
        let requests = self.queue.context.counters.totals().requests;
        if mem::replace(&mut self.requests, requests) != requests {
            self.since = Instant::now();
        }
        if self.since.elapsed() < timeout {
            return true;
        }
        // The device may have finished requests that their channel has not polled.
        self.queue.reap();
        self.queue.take_if_unused().is_none() && self.queue.has_on_demand_queue()
    }
}

impl<O: Operation> Drop for IdleTimer<O> {
    fn drop(&mut self) {
        if self.fork.is_forked_child() {
            return mem::forget(self.shared.clone());
        }
        let mut state = self.shared.state.lock();
        state.is_closing = true;
        let thread = state.thread.take();
        drop(state);
        self.shared.changed.notify_one();
        if thread.is_some_and(|thread| thread.join().is_err()) {
            log::error!("the thread that gives back idle queues panicked");
        }
    }
}
