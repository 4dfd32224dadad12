//! The thread on which a device that is not null does its work.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle, Thread},
    time::Duration,
};

use nix::sys::signal::SigSet;
use wd_core::ForkCheck;
use wd_core::wait::lock::Mutex;

use crate::device::Device;

/// A device and its thread. The thread holds only the device, so it ends when this is dropped.
pub(crate) struct RunningDevice {
    pub device: Arc<Device>,
    worker: Mutex<Option<Worker>>,
}

impl RunningDevice {
    pub fn new(device: Device) -> Self {
        Self { device: Arc::new(device), worker: Mutex::new(None) }
    }

    /// The device's thread, started if this process has none yet.
    pub fn thread(&self) -> io::Result<Thread> {
        let mut worker = self.worker.lock();
        if let Some(running) = worker.as_ref().filter(|worker| !worker.fork.is_forked_child()) {
            return Ok(running.thread.clone());
        }
        Ok(worker.insert(Worker::spawn(self.device.clone())?).thread.clone())
    }
}

struct Worker {
    thread: Thread,
    handle: Option<JoinHandle<()>>,
    quit: Arc<AtomicBool>,
    /// A forked child inherits this record, but not the thread.
    fork: ForkCheck,
}

impl Worker {
    fn spawn(device: Arc<Device>) -> io::Result<Self> {
        let quit = Arc::new(AtomicBool::new(false));
        let handle = thread::Builder::new().name("wd-sim".into()).spawn({
            let quit = quit.clone();
            move || serve(&device, &quit)
        })?;
        let thread = handle.thread().clone();
        Ok(Self { thread, handle: Some(handle), quit, fork: ForkCheck::new() })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        if self.fork.is_forked_child() {
            return mem::forget(handle);
        }
        self.quit.store(true, Ordering::Release);
        self.thread.unpark();
        // A panic there has been printed already.
        let _ = handle.join();
    }
}

fn serve(device: &Device, quit: &AtomicBool) {
    // Hardware takes none of the program's signals. Blocking a valid set cannot fail.
    let _ = SigSet::all().thread_block();
    while !quit.load(Ordering::Acquire) {
        let queues = device.queues().into_iter().filter(|queue| !queue.fork.is_forked_child());
        let next_request = queues.filter_map(|queue| queue.serve_one(device)).min();
        let next_write = device.late_writes.write_due(device.now());
        match next_request.into_iter().chain(next_write).min() {
            None => thread::park(),
            Some(due) => {
                if let Some(wait) = due.checked_sub(device.now()) {
                    thread::park_timeout(Duration::from_nanos(wait));
                }
            }
        }
    }
}
