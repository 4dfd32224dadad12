//! The ZIP engine. One job may take several descriptors, or none.

mod deflate;
mod descriptor;
mod held_bits;
mod history;
mod inflate;
mod queue;
mod scatter;
mod stream_context;

pub(crate) use descriptor::ZipVariant;
pub(crate) use queue::ZipQueue;
pub(crate) use scatter::ScatterRequest;
use wd_core::{Outcome, comp::Compression};

/// What a job needs next.
enum NextStep {
    Send(descriptor::ZipCommand),
    Done(Outcome<Compression>),
}

/// How far a job has got in its two buffers.
#[derive(Clone, Copy, Default)]
struct Progress {
    read: usize,
    written: usize,
}
