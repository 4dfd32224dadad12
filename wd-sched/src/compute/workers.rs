//! The threads that run compute devices' jobs.
//!
//! A thread that waits for a result runs jobs too. While one does, the last worker stands by, so
//! that the number of busy threads stays at what was asked for. If no worker can start,
//! jobs run on the thread that submits them.

use std::{
    io,
    sync::{Arc, OnceLock, atomic::Ordering},
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use crossbeam_utils::{CachePadded, atomic::AtomicCell};
use wd_core::{
    ForkCheck, Topology, spare_memory,
    wait::{
        SPIN, Spinner,
        sync::{
            AtomicBool, AtomicUsize, Mutex, fence,
            thread::{self, JoinHandle, Thread},
        },
    },
};

/// Jobs that a worker takes from one queue before it turns to the next.
const JOBS_PER_TURN: usize = 16;
/// How long the last worker stands by after a waiting thread has helped.
const STANDBY: Duration = Duration::from_millis(4);
/// How long after a worker has failed to start the next one is tried.
const RETRY: Duration = Duration::from_millis(100);
/// Under a limit on memory, less than this is better spent on the work than on a thread.
const FIRST_WORKER_MEMORY: usize = 32 << 20;
/// glibc reserves 64 MiB of address space for each thread that allocates. Workers get half of what
/// is left.
const WORKER_MEMORY: usize = 128 << 20;

/// Jobs that any thread may run.
pub(crate) trait JobSource: Send + Sync {
    fn has_work(&self) -> bool;
    /// Returns whether there was a job.
    fn run_one(&self) -> bool;
    /// Runs or drops the waiting jobs when no worker will come.
    fn run_without_workers(&self) {
        while self.run_one() {}
    }
}

/// Owns the threads; dropping it ends them.
pub(crate) struct WorkerPool(Arc<PoolState>, ForkCheck);

pub(crate) struct PoolState {
    sources: ArcSwap<Vec<Arc<dyn JobSource>>>,
    workers: Box<[Worker]>,
    handles: Mutex<Vec<JoinHandle<()>>>,
    last_failure: AtomicCell<Option<Instant>>,
    help: CachePadded<Help>,
    closing: AtomicBool,
    /// The node that its threads are pinned to, if any.
    place: Option<(Arc<Topology>, u32)>,
    /// The jobs of all its queues that have not been reaped.
    pub(super) outstanding: AtomicUsize,
}

#[derive(Default)]
struct Worker {
    /// Running, spinning or standing by: it will look for work without being told.
    awake: AtomicBool,
    thread: OnceLock<Thread>,
}

#[derive(Default)]
struct Help {
    now: AtomicUsize,
    lately: AtomicBool,
}

impl WorkerPool {
    pub(crate) fn new(threads: usize) -> Self {
        Self::placed(threads, None)
    }

    pub(super) fn placed(threads: usize, place: Option<(Arc<Topology>, u32)>) -> Self {
        Self(
            Arc::new(PoolState {
                sources: ArcSwap::default(),
                workers: (0..threads).map(|_| Worker::default()).collect(),
                handles: Mutex::default(),
                last_failure: AtomicCell::default(),
                help: CachePadded::default(),
                closing: AtomicBool::new(false),
                place,
                outstanding: AtomicUsize::new(0),
            }),
            ForkCheck::new(),
        )
    }

    pub(crate) fn serve(&self, source: Arc<dyn JobSource>) -> Arc<PoolState> {
        self.0
            .sources
            .rcu(|sources| sources.iter().cloned().chain([source.clone()]).collect::<Vec<_>>());
        self.0.clone()
    }

    /// If `source` has a job, does some work on this thread. Returns whether it did.
    pub(crate) fn help(&self, source: &dyn JobSource) -> bool {
        struct Helping<'a>(&'a Help);
        impl Drop for Helping<'_> {
            fn drop(&mut self) {
                self.0.lately.store(true, Ordering::Relaxed);
                self.0.now.fetch_sub(1, Ordering::Relaxed);
            }
        }
        if !source.has_work() {
            return false;
        }
        self.0.help.now.fetch_add(1, Ordering::Relaxed);
        let _helping = Helping(&self.0.help);
        if self.0.workers.len() > 1 {
            return source.run_one();
        }
        // The only worker stands by for us, so we must also run what it would have run.
        self.0.sources.load().iter().filter(|source| source.run_one()).count() > 0
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        if self.1.is_forked_child() {
            return std::mem::forget(self.0.clone());
        }
        self.0.closing.store(true, Ordering::SeqCst);
        for handle in self.0.handles.lock().drain(..) {
            handle.thread().unpark();
            // A worker's last job may have held the last reference to the engine.
            if handle.thread().id() != thread::current().id() && handle.join().is_err() {
                log::error!("a worker thread panicked");
            }
        }
    }
}

impl PoolState {
    /// Ensures that one worker is awake for each of `jobs`, as far as there are workers.
    pub(crate) fn wake_workers(self: &Arc<Self>, jobs: usize) {
        // Pairs with the fence in `sleep`: we see the worker asleep, or it sees the jobs.
        fence(Ordering::SeqCst);
        for (index, worker) in self.workers.iter().enumerate().take(jobs) {
            if !worker.awake.load(Ordering::Relaxed) && !worker.awake.swap(true, Ordering::AcqRel) {
                match worker.thread.get() {
                    Some(thread) => thread.unpark(),
                    None if self.start(index) => {}
                    None => return,
                }
            }
        }
    }

    /// Returns whether the worker runs. If not, a later request tries again.
    #[cold]
    fn start(self: &Arc<Self>, index: usize) -> bool {
        if self.last_failure.load().is_none_or(|when| when.elapsed() >= RETRY) {
            let Err(error) = self.spawn(index) else { return true };
            log::debug!("cannot start worker {index}: {error}");
            self.last_failure.store(Some(Instant::now()));
        }
        self.workers[index].awake.store(false, Ordering::Release);
        if index == 0 {
            // As in `sleep`: whoever saw the worker taken has left its jobs for us to find.
            fence(Ordering::SeqCst);
            self.sources.load().iter().for_each(|source| source.run_without_workers());
        }
        false
    }

    fn spawn(self: &Arc<Self>, index: usize) -> io::Result<()> {
        let needed = index.saturating_mul(WORKER_MEMORY).max(FIRST_WORKER_MEMORY);
        if spare_memory().is_some_and(|spare| spare < needed) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let pool = self.clone();
        let builder = thread::Builder::new().name(format!("wd-worker-{index}"));
        let handle = builder.spawn(move || pool.work(index))?;
        self.handles.lock().push(handle);
        Ok(())
    }

    fn work(&self, index: usize) {
        let worker = &self.workers[index];
        worker.thread.get_or_init(thread::current);
        if let Some((topology, node)) = &self.place
            && let Err(error) = topology.pin_thread_to(*node)
        {
            log::warn!("{error}");
        }
        let is_last = index + 1 == self.workers.len();
        let mut spinner = Spinner::new();
        while !self.closing.load(Ordering::Relaxed) {
            if is_last && self.is_helped() {
                self.help.lately.store(false, Ordering::Relaxed);
                thread::park_timeout(STANDBY);
            } else if self.run_round(is_last) {
                spinner.reset();
            } else if !spinner.spin(SPIN) {
                self.sleep(worker);
                spinner.reset();
            }
        }
    }

    fn is_helped(&self) -> bool {
        self.help.now.load(Ordering::Relaxed) > 0 || self.help.lately.load(Ordering::Relaxed)
    }

    fn run_round(&self, yields_to_helpers: bool) -> bool {
        let mut worked = false;
        for source in self.sources.load().iter() {
            for _ in 0..JOBS_PER_TURN {
                if (yields_to_helpers && self.is_helped()) || !source.run_one() {
                    break;
                }
                worked = true;
            }
        }
        worked
    }

    fn sleep(&self, worker: &Worker) {
        worker.awake.store(false, Ordering::Release);
        fence(Ordering::SeqCst);
        if self.sources.load().iter().any(|source| source.has_work()) {
            worker.awake.store(true, Ordering::Relaxed);
        }
        while !worker.awake.load(Ordering::Acquire) && !self.closing.load(Ordering::SeqCst) {
            thread::park();
        }
    }
}
