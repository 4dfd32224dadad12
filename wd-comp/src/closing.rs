//! What a writer does when it is dropped.

use std::thread;

use crate::Result;

/// Tells a drop that a panic causes from an ordinary one.
pub(crate) struct Closing {
    /// A destructor may write a whole stream while its thread unwinds.
    began_in_panic: bool,
}

impl Closing {
    pub(crate) fn new() -> Self {
        Self { began_in_panic: thread::panicking() }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        thread::panicking() && !self.began_in_panic
    }
}

/// Logs the error that a drop cannot return.
pub(crate) fn report(writer: &str, result: Result<()>) {
    if let Err(error) = result {
        log::error!("a dropped {writer} could not finish its stream: {error}");
    }
}
