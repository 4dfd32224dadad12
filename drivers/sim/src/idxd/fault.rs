//! What can go wrong with a simulated DSA or IAA, and what it counts.

use std::time::Duration;

/// A fault of a DSA or an IAA. Those that meet a descriptor happen once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdxdFault {
    /// The next descriptor that is long enough stops at a page fault, unless it may wait for the page.
    PageFault {
        /// How far into its data.
        offset: usize,
    },
    /// The next batch that is long enough stops at a page fault in its list.
    ListFault {
        /// How many of its descriptors run.
        after: usize,
    },
    /// Shared queues refuse descriptors, as if other programs had filled them.
    FullQueue {
        /// How many they refuse.
        refusals: u64,
    },
    /// The next descriptor does its work, but its completion record is never written.
    LostCompletion,
    /// The next descriptor is held back, and then runs even if its queue has been closed.
    LateWrite {
        /// For how long.
        delay: Duration,
    },
    /// The next descriptor that succeeds has one wrong bit: in its output, or in its CRC if it has no output.
    WrongResult,
    /// Nothing runs until the device is healed. What it holds runs then, even if its queue has been closed.
    Hang,
    /// It leaves sysfs and drops what it holds. Its open queues never take work again.
    Remove,
}

/// What a simulated DSA or IAA has seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IdxdCounters {
    /// Descriptors that it has run, counting a batch's members and not the batch.
    pub descriptors: u64,
    /// Batches that it has run.
    pub batches: u64,
    /// Descriptors that it has taken by ENQCMD.
    pub by_enqcmd: u64,
    /// Descriptors that it has taken by MOVDIR64B.
    pub by_movdir64b: u64,
    /// Descriptors that it has taken by `write`.
    pub by_write: u64,
    /// Descriptors that a shared queue has refused.
    pub refusals: u64,
    /// Descriptors that have stopped at a page fault.
    pub page_faults: u64,
    /// Descriptors that have run after their queue was closed.
    pub late_writes: u64,
    /// Files that are open now.
    pub open_queues: u64,
}
