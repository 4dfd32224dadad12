//! The compute shape: a safe function on slices.

use super::{Capabilities, StreamState};
use crate::{Operation, Outcome, Result};

/// A device that works on the calling thread. Many threads call it at once.
pub trait Compute<O: Operation>: Capabilities<O> {
    /// Does the work.
    fn run(&self, call: Call<'_, O>) -> Result<Outcome<O>>;
}

/// The arguments of [`Compute::run`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<'a, O: Operation> {
    /// The session's settings.
    pub setup: &'a O::Setup,
    /// What to do.
    pub task: O::Task,
    /// The input.
    pub src: &'a [u8],
    /// Room for the output.
    pub dst: &'a mut [u8],
    /// The driver's own state, if the call is one step of a stream.
    pub stream: Option<&'a mut StreamState>,
}

impl<'a, O: Operation> Call<'a, O> {
    /// A call that is not part of a stream.
    #[inline]
    pub fn new(setup: &'a O::Setup, task: O::Task, src: &'a [u8], dst: &'a mut [u8]) -> Self {
        Self { setup, task, src, dst, stream: None }
    }
}
