//! The real scheduler under loom, which tries the ways in which threads can interleave and the
//! stale values that they can read.
//!
//! `cargo test -p wd-sched --features loom --lib model::`

mod device;
mod rings;
mod wake_ups;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::primitives::{
    self,
    thread::{Builder, JoinHandle},
};

/// Runs `model` in every execution with up to so many preemptions, or `LOOM_MAX_PREEMPTIONS`.
fn check(preemptions: usize, model: impl Fn() + Copy + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.max_branches = 10_000;
    let executions = Arc::new(AtomicUsize::new(0));
    let counter = executions.clone();
    checker.check(move || {
        counter.fetch_add(1, Relaxed);
        primitives::boot();
        spawn(model).join().unwrap();
    });
    println!("{} executions", executions.load(Relaxed));
}

fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().spawn(run).unwrap()
}
