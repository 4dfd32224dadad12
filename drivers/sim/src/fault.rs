//! The ways in which a device can be made to fail.

use std::{
    sync::atomic::{AtomicU8, Ordering::Relaxed},
    time::Duration,
};

/// Something that goes wrong with a device. No fault wakes a thread that sleeps on a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Raises both stop flags of every open queue and drops their work. New opens work, also if the
    /// device was hung.
    Reset,
    /// A reset whose drain fails: both stop flags go up, and the device later writes junk over the
    /// destination of every request that it held. New opens work.
    FailedDrain {
        /// Counted from the fault.
        delay: Duration,
    },
    /// The device completes nothing more, and stopping a queue still succeeds. Queues opened before
    /// [`heal`](crate::SimDevice::heal) hang too.
    Hang,
    /// The queues now open hang, but the device later writes junk over the destination of every
    /// request that they hold or are given, even after they are stopped and closed. A reset or a
    /// removal cancels those writes. A null device only hangs.
    LateWrite {
        /// Counted from the fault, or from a request's doorbell if that comes later.
        delay: Duration,
    },
    /// The next completion carries a tag that is not its request's.
    WrongTag,
    /// The next completion names a slot outside the ring.
    WrongIndex,
    /// The next completion claims one byte more than there was room for.
    WrongLength,
    /// One byte of the next successful output is flipped. A null device has no output to spoil.
    CorruptOutput,
    /// Opens fail with `EBUSY`.
    BusyOpen {
        /// How many of them.
        times: u32,
    },
    /// A reset, after which the device is listed as isolated and opens fail with `EPERM`.
    Isolate,
    /// The device leaves the list and drops its work. Its queues and opens give `ENXIO`.
    Remove,
}

/// A pending fault that the completion path must check for.
#[derive(Clone, Copy)]
pub(crate) enum FaultFlag {
    Scheduled = 1,
    WrongTag = 2,
    WrongIndex = 4,
    WrongLength = 8,
    CorruptOutput = 16,
}

/// The pending faults, in one atomic word, so that a healthy device needs only one load and no
/// shared lock.
#[derive(Default)]
pub(crate) struct FaultFlags(AtomicU8);

impl FaultFlags {
    pub fn set(&self, flag: FaultFlag) {
        self.0.fetch_or(flag as u8, Relaxed);
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    #[inline]
    pub fn has(&self, flag: FaultFlag) -> bool {
        self.0.load(Relaxed) & flag as u8 != 0
    }

    /// Clears `flag`, and returns whether it was set.
    pub fn take(&self, flag: FaultFlag) -> bool {
        self.0.fetch_and(!(flag as u8), Relaxed) & flag as u8 != 0
    }
}
