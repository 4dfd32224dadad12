//! Helpers for the `Drop` of the writers.

use std::thread;

use crate::Result;

/// Detects whether a writer is being dropped by a panic that began after it was created.
pub(crate) struct PanicDetector {
    /// Such a writer finishes normally: a destructor may write a whole stream while its thread
    /// unwinds.
    created_during_panic: bool,
}

impl PanicDetector {
    pub(crate) fn new() -> Self {
        Self { created_during_panic: thread::panicking() }
    }

    pub(crate) fn is_new_panic(&self) -> bool {
        thread::panicking() && !self.created_during_panic
    }
}

/// Logs the error that a drop cannot return.
pub(crate) fn log_drop_error(writer: &str, result: Result<()>) {
    if let Err(error) = result {
        log::error!("a dropped {writer} could not finish its stream: {error}");
    }
}
