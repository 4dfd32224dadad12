//! Threads that poll channels on their owners' behalf.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use wd_core::wait::lock::Mutex;
use wd_core::{
    Error, ErrorKind, ForkCheck, Result,
    wait::{LONGEST_SLEEP, Notifier, PollSet, SPIN, Spinner, nap},
};

use crate::engine;

/// A channel in a poller's care.
pub(crate) trait BackgroundChannel: Send {
    fn poll_once(&mut self) -> Activity;
    /// Adds what should end the poller's sleep to `poll_set`.
    fn watch(&mut self, poll_set: &mut PollSet);
    fn unwatch(&mut self);
}

#[derive(PartialEq, PartialOrd)]
pub(crate) enum Activity {
    /// It needs no more care.
    Finished,
    /// It has nothing in flight.
    Idle,
    /// The workers have a long backlog of many short jobs, whose completions are best taken in batches.
    ManyOnWorkers,
    /// The workers have a long backlog, and spinning would take a core from them.
    LongOnWorkers,
    Waiting,
    Worked,
}

pub(crate) struct Pollers {
    threads: Vec<Arc<PollerThread>>,
    turn: AtomicUsize,
    fork: ForkCheck,
}

#[derive(Default)]
struct PollerThread {
    node: Option<u32>,
    arrivals: Mutex<Vec<Box<dyn BackgroundChannel>>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    closing: AtomicBool,
    notifier: Notifier,
}

impl Pollers {
    pub(crate) fn new(nodes: &[(u32, usize)]) -> Self {
        let pinned = nodes.iter().flat_map(|&(node, threads)| vec![Some(node); threads]);
        let all = pinned.chain(nodes.is_empty().then_some(None));
        let threads =
            all.map(|node| Arc::new(PollerThread { node, ..PollerThread::default() })).collect();
        Self { threads, turn: AtomicUsize::new(0), fork: ForkCheck::new() }
    }
}

impl engine::Shared {
    /// Gives a channel to one of the pollers nearest to the caller, and starts that if need be.
    pub(crate) fn poll_in_background(&self, channel: Box<dyn BackgroundChannel>) -> Result<()> {
        let Pollers { threads, turn, fork } = &self.pollers;
        if fork.is_forked_child() {
            return Err(crate::channel::INHERITED);
        }
        let topology = threads[0].node.map(|_| self.shared_topology().clone());
        let here = self.current_node();
        let distance = |poller: &Arc<PollerThread>| {
            topology.as_ref().zip(poller.node).map(|(t, node)| t.distance(here, node))
        };
        let least = threads.iter().map(distance).min();
        let nearest: Vec<_> =
            threads.iter().filter(|poller| Some(distance(poller)) == least).collect();
        let poller = nearest[turn.fetch_add(1, Ordering::Relaxed) % nearest.len()];
        let mut thread = poller.thread.lock();
        if thread.is_none() {
            let (poller, spin) = (poller.clone(), self.settings.spin);
            let run = move || {
                if let Some(Err(error)) =
                    topology.zip(poller.node).map(|(t, node)| t.pin_thread_to(node))
                {
                    log::warn!("a poller is not pinned: {error}");
                }
                poller.run(spin);
            };
            let started = thread::Builder::new().name("wd-poller".into()).spawn(run);
            *thread = Some(started.map_err(|error| {
                Error::from_io(ErrorKind::Limit, "cannot start a poller", error)
            })?);
        }
        poller.arrivals.lock().push(channel);
        poller.notifier.notify();
        Ok(())
    }
}

impl PollerThread {
    fn run(&self, spin: Duration) {
        let (mut channels, mut poll_set) =
            (Vec::<Box<dyn BackgroundChannel>>::new(), PollSet::with_capacity(8));
        let mut spinner = Spinner::new();
        while !self.closing.load(Ordering::Acquire) {
            channels.append(&mut self.arrivals.lock());
            let mut busiest = Activity::Idle;
            let finished = channels.extract_if(.., |channel| {
                // A policy may panic. Its request stays queued, and this thread must live on.
                let activity = catch_unwind(AssertUnwindSafe(|| channel.poll_once()))
                    .unwrap_or(Activity::Idle);
                let is_finished = activity == Activity::Finished;
                if activity > busiest {
                    busiest = activity;
                }
                is_finished
            });
            // So may a callback's destructor.
            finished.for_each(|channel| _ = catch_unwind(AssertUnwindSafe(|| drop(channel))));
            match busiest {
                Activity::Worked => spinner.reset(),
                Activity::Waiting if spinner.spin(spin) => {}
                // Unless it is told to spin.
                Activity::ManyOnWorkers | Activity::LongOnWorkers if spin > SPIN => spinner.reset(),
                Activity::ManyOnWorkers => nap(),
                // With nothing in flight, even a poller that is told to spin goes to sleep.
                Activity::Idle if spinner.spin(spin.min(SPIN)) => {}
                _ => self.sleep(&mut channels, &mut poll_set),
            }
        }
    }

    fn sleep(&self, channels: &mut [Box<dyn BackgroundChannel>], poll_set: &mut PollSet) {
        poll_set.clear();
        poll_set.add(self.notifier.arm());
        for channel in &mut *channels {
            if catch_unwind(AssertUnwindSafe(|| channel.watch(poll_set))).is_err() {
                poll_set.wake_by(Instant::now() + LONGEST_SLEEP);
            }
        }
        if self.arrivals.lock().is_empty() && !self.closing.load(Ordering::Acquire) {
            poll_set.sleep();
        }
        channels.iter_mut().for_each(|channel| channel.unwatch());
        self.notifier.disarm();
    }
}

impl Drop for Pollers {
    fn drop(&mut self) {
        if self.fork.is_forked_child() {
            return mem::forget(mem::take(&mut self.threads));
        }
        for poller in &self.threads {
            poller.closing.store(true, Ordering::Release);
            poller.notifier.notify();
            let handle = poller.thread.lock().take();
            // A poller may itself drop the engine, with its last channel.
            if let Some(handle) =
                handle.filter(|handle| handle.thread().id() != thread::current().id())
                && handle.join().is_err()
            {
                log::error!("a poller thread panicked");
            }
        }
    }
}
