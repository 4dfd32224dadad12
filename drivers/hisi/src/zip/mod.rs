//! The ZIP engine. One job may take several descriptors, or none.

mod deflate;
mod descriptor;
mod flow;
mod held_bits;
mod history;
mod inflate;
mod queue;
mod scatter;

pub(crate) use descriptor::Dialect;
pub(crate) use queue::ZipQueue;
pub(crate) use scatter::Lists;
use wd_core::{Outcome, comp::Compression};

/// What a job needs next.
enum Next {
    Send(descriptor::Order),
    Done(Outcome<Compression>),
}

/// How far a job has got in its two buffers.
#[derive(Clone, Copy, Default)]
struct Progress {
    read: usize,
    written: usize,
}
