//! Threads that poll channels on their owners' behalf.

use std::{
    mem,
    os::fd::AsRawFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Result};

use crate::{
    engine,
    fork::Birthplace,
    wake::{Bell, LONGEST_SLEEP, SPIN, Watchlist},
};

/// A channel in a poller's care.
pub(crate) trait Tended: Send {
    fn tend(&mut self) -> Tending;
    /// Adds what should end the poller's sleep to `watchlist`.
    fn watch(&mut self, watchlist: &mut Watchlist);
    fn unwatch(&mut self);
}

#[derive(PartialEq, PartialOrd)]
pub(crate) enum Tending {
    /// It needs no more care.
    Finished,
    /// It has nothing in flight.
    Idle,
    Waiting,
    Worked,
}

pub(crate) struct Pollers {
    posts: Vec<Arc<Post>>,
    turn: AtomicUsize,
    birthplace: Birthplace,
}

#[derive(Default)]
struct Post {
    node: Option<u32>,
    arrivals: Mutex<Vec<Box<dyn Tended>>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    closing: AtomicBool,
    bell: Bell,
}

impl Pollers {
    pub(crate) fn new(nodes: &[(u32, usize)]) -> Self {
        let pinned = nodes.iter().flat_map(|&(node, threads)| vec![Some(node); threads]);
        let all = pinned.chain(nodes.is_empty().then_some(None));
        let posts = all.map(|node| Arc::new(Post { node, ..Post::default() })).collect();
        Self { posts, turn: AtomicUsize::new(0), birthplace: Birthplace::here() }
    }
}

impl engine::Shared {
    /// Gives a channel to one of the pollers nearest to the caller, and starts that if need be.
    pub(crate) fn tend_in_background(&self, tended: Box<dyn Tended>) -> Result<()> {
        let Pollers { posts, turn, birthplace } = &self.pollers;
        if birthplace.is_an_ancestor() {
            return Err(crate::channel::INHERITED);
        }
        let topology = posts[0].node.map(|_| self.shared_topology().clone());
        let here = self.current_node();
        let distance = |post: &Arc<Post>| {
            topology.as_ref().zip(post.node).map(|(t, node)| t.distance(here, node))
        };
        let least = posts.iter().map(distance).min();
        let nearest: Vec<_> = posts.iter().filter(|post| Some(distance(post)) == least).collect();
        let post = nearest[turn.fetch_add(1, Ordering::Relaxed) % nearest.len()];
        let mut thread = post.thread.lock();
        if thread.is_none() {
            let (post, spin) = (post.clone(), self.settings.spin);
            let run = move || {
                if let Some(Err(error)) =
                    topology.zip(post.node).map(|(t, node)| t.pin_thread_to(node))
                {
                    log::warn!("a poller is not pinned: {error}");
                }
                post.run(spin);
            };
            let started = thread::Builder::new().name("wd-poller".into()).spawn(run);
            *thread = Some(started.map_err(|error| {
                Error::from_io(ErrorKind::Limit, "cannot start a poller", error)
            })?);
        }
        post.arrivals.lock().push(tended);
        post.bell.ring();
        Ok(())
    }
}

impl Post {
    fn run(&self, spin: Duration) {
        let (mut channels, mut watchlist) =
            (Vec::<Box<dyn Tended>>::new(), Watchlist::with_capacity(8));
        let mut last_work = Instant::now();
        while !self.closing.load(Ordering::Acquire) {
            channels.append(&mut self.arrivals.lock());
            let mut busiest = Tending::Idle;
            channels.retain_mut(|channel| {
                // A policy may panic. Its request stays in line, and this thread must live on.
                let tending =
                    catch_unwind(AssertUnwindSafe(|| channel.tend())).unwrap_or(Tending::Idle);
                let is_kept = tending != Tending::Finished;
                if tending > busiest {
                    busiest = tending;
                }
                is_kept
            });
            match busiest {
                Tending::Worked => last_work = Instant::now(),
                Tending::Waiting if last_work.elapsed() < spin => std::hint::spin_loop(),
                // With nothing in flight, even a poller that is told to spin goes to sleep.
                Tending::Idle if last_work.elapsed() < spin.min(SPIN) => std::hint::spin_loop(),
                _ => self.sleep(&mut channels, &mut watchlist),
            }
        }
    }

    fn sleep(&self, channels: &mut [Box<dyn Tended>], watchlist: &mut Watchlist) {
        watchlist.clear();
        watchlist.add(self.bell.arm().map(|fd| fd.as_raw_fd()));
        for channel in &mut *channels {
            if catch_unwind(AssertUnwindSafe(|| channel.watch(watchlist))).is_err() {
                watchlist.wake_by(Instant::now() + LONGEST_SLEEP);
            }
        }
        if self.arrivals.lock().is_empty() && !self.closing.load(Ordering::Acquire) {
            watchlist.sleep();
        }
        channels.iter_mut().for_each(|channel| channel.unwatch());
        self.bell.disarm();
    }
}

impl Drop for Pollers {
    fn drop(&mut self) {
        if self.birthplace.is_an_ancestor() {
            return mem::forget(mem::take(&mut self.posts));
        }
        for post in &self.posts {
            post.closing.store(true, Ordering::Release);
            post.bell.ring();
            let handle = post.thread.lock().take();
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
