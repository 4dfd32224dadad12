//! The threads that run callbacks.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Result};

use super::Progress;

/// They end when this is dropped. A transfer is in the queue at most once.
pub(crate) struct Workers(mpsc::Sender<Arc<Progress>>);

impl Workers {
    pub(crate) fn start(threads: usize) -> Result<Self> {
        let (sender, queue) = mpsc::channel();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..threads {
            let queue = queue.clone();
            let work =
                move || std::iter::from_fn(|| queue.lock().recv().ok()).for_each(Progress::work);
            let started = thread::Builder::new().name("wd-callback".into()).spawn(work);
            started
                .map_err(|error| Error::from_io(ErrorKind::Io, "cannot start a worker", error))?;
        }
        Ok(Self(sender))
    }

    pub(super) fn queue(&self, progress: Arc<Progress>) {
        self.0.send(progress).expect("the workers outlive their queue");
    }
}
