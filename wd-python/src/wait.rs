//! Waiting without the GIL, in a way that Ctrl-C can end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use pyo3::prelude::*;
use wd_core::{
    PerProcess,
    wait::{ThreadPool, lock::Mutex},
};

use crate::{
    error::{OrRaise, exception, invalid},
    loan::release_returned,
};

/// Python runs signal handlers only when asked to, so a wait wakes up this often.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// How long work that was given up may take to let go of its buffers, before they are left to it.
pub(crate) const GRACE: Duration = Duration::from_millis(200);

pub(crate) fn duration(seconds: f64) -> PyResult<Duration> {
    if seconds.is_nan() || seconds < 0.0 {
        return Err(invalid(format!("a timeout cannot be {seconds} seconds")));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// Repeats `attempt`, which waits for at most the time that it is given, until it has a result or
/// `timeout` seconds have passed.
pub(crate) fn wait_for<T: Send>(
    py: Python<'_>,
    timeout: Option<f64>,
    mut attempt: impl FnMut(Duration) -> Option<T> + Send,
) -> PyResult<Option<T>> {
    let (timeout, began) = (timeout.map_or(Ok(Duration::MAX), duration)?, Instant::now());
    loop {
        let time = timeout.saturating_sub(began.elapsed()).min(SIGNAL_PERIOD);
        let result = py.detach(|| attempt(time));
        release_returned(py);
        if result.is_some() || began.elapsed() >= timeout {
            return Ok(result);
        }
        py.check_signals()?;
    }
}

/// Runs each job on another thread, and returns the results in any order. If a signal's handler raises,
/// the jobs' flag is set to tell them to stop.
pub(crate) fn on_threads<T, F>(
    py: Python<'_>,
    jobs: impl IntoIterator<Item = F>,
) -> PyResult<Vec<T>>
where
    T: Send + 'static,
    F: FnOnce(&AtomicBool) -> T + Send + 'static,
{
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    // The callers bound the number of jobs, and one job must never wait for another to end.
    let pool = POOL.get_or_init(|| ThreadPool::new("wd-python", usize::MAX));
    let (is_abandoned, (sender, receiver)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let (receiver, mut results, mut count) = (Mutex::new(receiver), Vec::new(), 0);
    let started = jobs.into_iter().try_for_each(|job| {
        let (is_abandoned, sender) = (is_abandoned.clone(), sender.clone());
        count += 1;
        pool.run(move || _ = sender.send(job(&is_abandoned))).or_raise()
    });
    drop(sender);
    let mut collect = |time| {
        loop {
            match receiver.lock().recv_timeout(time) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => return Some(()),
            }
        }
    };
    if let Err(error) = started.and_then(|()| wait_for(py, None, &mut collect)) {
        is_abandoned.store(true, Relaxed);
        py.detach(|| collect(GRACE));
        return Err(error);
    }
    if results.len() < count {
        return Err(exception("Error", "a thread of wd's has panicked"));
    }
    Ok(results)
}

/// [`on_threads`] for one job.
pub(crate) fn on_thread<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce(&AtomicBool) -> T + Send + 'static,
) -> PyResult<T> {
    Ok(on_threads(py, [job])?.remove(0))
}
