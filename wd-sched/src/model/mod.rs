//! The real scheduler under loom, which tries the ways in which threads can interleave and the
//! stale values that they can read. `.ci/full models` runs it.

mod device;
mod queues;
mod wake_ups;

use wd_core::wait::sync::{check, spawn};
