//! The queue manager: rings, doorbells, interrupts and ioctls. It knows no engine's descriptors.

mod file;
mod interrupt;
mod queue;
mod rings;

pub(crate) use file::File;
pub(crate) use queue::{Queue, QueueHealth};
pub(crate) use rings::dus_size;

use crate::dma::page_size;

/// A doorbell has ten bits for the queue's id.
pub(crate) const MAX_QUEUES: u32 = 1024;
const DOORBELL_OFFSET: usize = 0x1000;

pub(crate) fn mmio_size() -> usize {
    (DOORBELL_OFFSET / page_size() + 1) * page_size()
}
