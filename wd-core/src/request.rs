//! A unit of asynchronous work.

use crate::{Buffer, Operation};

/// A task and the buffers it works on. It owns them until it completes, so that nothing else can
/// touch memory that a device is using.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<O: Operation> {
    /// What to do.
    pub task: O::Task,
    /// The input.
    pub src: Buffer,
    /// Room for the output.
    pub dst: Buffer,
    /// The caller's own number, returned with the completion.
    pub tag: u64,
}

impl<O: Operation> Request<O> {
    /// A request with tag 0.
    #[inline]
    pub fn new(task: O::Task, src: impl Into<Buffer>, dst: impl Into<Buffer>) -> Self {
        Self { task, src: src.into(), dst: dst.into(), tag: 0 }
    }

    /// Sets the number that comes back with the completion.
    #[inline]
    #[must_use]
    pub fn tag(mut self, tag: u64) -> Self {
        self.tag = tag;
        self
    }
}
