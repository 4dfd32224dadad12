//! The threads that run callbacks under `WD_COMP_ASYNC_POLL_EN=1`.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};
use wd_core::wait::{SPIN, Spinner, nap};

use super::{
    abi::ASYNC,
    asynchronous::poll_context,
    init::log_error,
    library::{self, Library},
};
use crate::{
    TOPOLOGY,
    boundary::{Code, Result, guard},
};

/// What one context may deliver before the next has its turn.
const BATCH: u32 = 64;
const IDLE: Duration = Duration::from_secs(3600);

/// Dropping this ends the threads.
pub(super) struct Pollers {
    library: Arc<Library>,
    should_stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Pollers {
    /// Takes nodes, and the number of threads on each.
    pub(super) fn start(counts: &[(u32, usize)]) -> Result<Self> {
        let mut pollers =
            Self { library: library::current()?, should_stop: Arc::default(), threads: Vec::new() };
        for node in counts.iter().flat_map(|&(node, count)| iter::repeat_n(node, count)) {
            let (library, should_stop) = (pollers.library.clone(), pollers.should_stop.clone());
            let thread = thread::Builder::new().name("wd-comp-poll".into()).spawn(move || {
                // Placement only affects speed.
                let _ = TOPOLOGY.pin_thread_to(node);
                poll_loop(&library, &should_stop);
            });
            pollers.threads.push(thread.map_err(|error| {
                log_error(Code::ENOMEM, format_args!("cannot start a polling thread: {error}"))
            })?);
        }
        Ok(pollers)
    }
}

fn poll_loop(library: &Library, should_stop: &AtomicBool) {
    let mut spinner = Spinner::yielding_after(Duration::ZERO);
    while !should_stop.load(Ordering::Acquire) {
        if !library.wait_for_work(IDLE) {
            continue;
        }
        let contexts = (0..).zip(&library.modes).filter(|&(_, &mode)| mode == ASYNC);
        if guard(0, || contexts.map(|(index, _)| poll_context(index, BATCH).0).sum()) > 0 {
            spinner.reset();
        } else if !spinner.spin(SPIN) {
            nap();
        }
    }
}

impl Drop for Pollers {
    fn drop(&mut self) {
        self.should_stop.store(true, Ordering::Release);
        // Count a dummy request that never completes, so that the threads wake up, stay awake and
        // see the flag.
        self.library.note_submission();
        // A callback on one of these threads may have called uninit, and a thread cannot join
        // itself.
        let me = thread::current().id();
        for thread in self.threads.drain(..).filter(|thread| thread.thread().id() != me) {
            let _ = thread.join();
        }
    }
}
