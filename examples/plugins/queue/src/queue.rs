//! A queue, and the thread that stands in for its hardware.

use std::{
    collections::VecDeque,
    io,
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use nix::sys::eventfd::{EfdFlags, EventFd};
use wd_core::{
    Result,
    comp::Compression,
    driver::{Done, Job, Queue},
};

use crate::codec;

const DEPTH: usize = 16;
const LONGEST_QUIESCE: Duration = Duration::from_secs(2);

pub struct ThreadQueue(Arc<Shared>);

struct Shared {
    rings: Mutex<Rings>,
    doorbell: Condvar,
    idle: Condvar,
    interrupt: EventFd,
}

#[derive(Default)]
struct Rings {
    waiting: VecDeque<Job<Compression>>,
    finished: VecDeque<Done<Compression>>,
    /// Whether the thread is using a job's memory.
    is_busy: bool,
    is_stopped: bool,
}

impl ThreadQueue {
    pub fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared {
            rings: Mutex::default(),
            doorbell: Condvar::new(),
            idle: Condvar::new(),
            interrupt: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        });
        let device = shared.clone();
        thread::Builder::new().name("threaded-0".into()).spawn(move || device.work())?;
        Ok(Self(shared))
    }
}

impl Shared {
    fn rings(&self) -> MutexGuard<'_, Rings> {
        self.rings.lock().unwrap()
    }

    fn work(&self) {
        let mut rings = self.rings();
        while !rings.is_stopped {
            let Some(job) = rings.waiting.pop_front() else {
                rings = self.doorbell.wait(rings).unwrap();
                continue;
            };
            rings.is_busy = true;
            drop(rings);
            #[allow(unsafe_code)]
            // SAFETY: the job stays outstanding until we report it, and only this thread has it.
            let call = unsafe { job.call() };
            let result = codec::run(call);
            rings = self.rings();
            rings.is_busy = false;
            rings.finished.push_back(Done::new(job.tag, result));
            // It fails only if it is readable already.
            let _ = self.interrupt.write(1);
            self.idle.notify_one();
        }
    }

    fn stop(&self) -> MutexGuard<'_, Rings> {
        let mut rings = self.rings();
        rings.is_stopped = true;
        self.doorbell.notify_one();
        rings
    }
}

#[allow(unsafe_code)]
// SAFETY: the thread uses a job's memory only while it is busy. That ends before the job is
// reported, and never begins once the queue is stopped.
unsafe impl Queue<Compression> for ThreadQueue {
    fn depth(&self) -> usize {
        DEPTH
    }

    unsafe fn submit(&mut self, jobs: &[Job<Compression>]) -> Result<()> {
        self.0.rings().waiting.extend(jobs);
        self.0.doorbell.notify_one();
        Ok(())
    }

    fn reap(&mut self, done: &mut [Done<Compression>]) -> Result<usize> {
        let finished = &mut self.0.rings().finished;
        let count = done.len().min(finished.len());
        for (place, report) in done.iter_mut().zip(finished.drain(..count)) {
            *place = report;
        }
        Ok(count)
    }

    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        // The lock keeps a new result from slipping in between the look and the reset.
        let rings = self.0.rings();
        if rings.finished.is_empty() {
            let _ = self.0.interrupt.read();
        }
        Some(self.0.interrupt.as_fd())
    }

    fn quiesce(&mut self) -> bool {
        let rings = self.0.stop();
        let waited = self.0.idle.wait_timeout_while(rings, LONGEST_QUIESCE, |rings| rings.is_busy);
        waited.is_ok_and(|(rings, _)| !rings.is_busy)
    }
}

impl Drop for ThreadQueue {
    fn drop(&mut self) {
        drop(self.0.stop());
    }
}
