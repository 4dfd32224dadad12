//! Names the threads that make no progress.

use std::{
    collections::BTreeMap,
    process,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use wd_core::wait::lock::Mutex;

/// Each step under way, with when it began.
#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<BTreeMap<String, Instant>>>);

impl Watchdog {
    pub fn watch<T>(&self, name: &str, step: impl FnOnce() -> T) -> T {
        self.0.lock().insert(name.into(), Instant::now());
        let result = step();
        self.0.lock().remove(name);
        result
    }

    fn stalled(&self, patience: Duration) -> Vec<String> {
        let steps = self.0.lock();
        let stalled = steps.iter().filter(|(_, began)| began.elapsed() >= patience);
        stalled.map(|(name, _)| name.clone()).collect()
    }

    /// It aborts, since a hung thread cannot be joined, and a core file shows where it stands.
    pub fn end_process_on_stall(&self, patience: Duration) {
        let watchdog = self.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(Duration::from_secs(1));
                let stalled = watchdog.stalled(patience);
                if !stalled.is_empty() {
                    eprintln!("FAILED: no progress for {patience:?}: {}", stalled.join(", "));
                    process::abort();
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_step_that_outlasts_the_patience_is_named() {
        let watchdog = Watchdog::default();
        watchdog.watch("over", || ());
        watchdog.watch("stuck", || {
            assert_eq!(watchdog.stalled(Duration::ZERO), ["stuck"]);
            assert_eq!(watchdog.stalled(Duration::from_secs(3600)), [""; 0]);
        });
    }
}
