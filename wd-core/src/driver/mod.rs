//! The traits that a driver implements.
//!
//! A [`Driver`] finds [`Device`]s, each in one of two shapes:
//!
//! - [`Compute`]: a safe function on slices. The scheduler calls it on the caller's thread or on
//!   its workers.
//! - [`QueueDevice`]: something that works by itself, such as a hardware ring or a network link,
//!   and opens [`Queue`]s.

mod compute;
mod info;
mod presence;
mod queue;
mod stream;

use std::{fmt, ops::RangeInclusive, sync::Arc};

pub use compute::{Call, Compute};
pub use info::{DeviceClass, DeviceInfo};
pub use presence::Presence;
pub use queue::{Done, Job, Queue, QueueDevice};
pub use stream::StreamState;

use crate::{Error, Operation, Result};

/// A source of devices for one operation.
pub trait Driver<O: Operation>: Send + Sync + 'static {
    /// Lists the devices. One that cannot be used is an error that gives the cause, and hides no
    /// other.
    fn probe(&self) -> Vec<Result<Device<O>>>;

    /// Why there is no device at all, and what to do about it. It is asked only for an error message.
    fn explain_absence(&self) -> Option<Error> {
        None
    }

    /// For an algorithm's own CPU driver: the implementation that other drivers' results are
    /// [checked](crate::Verify) against. A driver that gives one is trusted, and is not checked.
    fn reference(&self) -> Option<Arc<dyn Compute<O>>> {
        None
    }
}

/// What both shapes of device say about themselves.
pub trait Capabilities<O: Operation>: Send + Sync + 'static {
    /// The device's names, class and NUMA node.
    fn info(&self) -> DeviceInfo;

    /// The input lengths at which the device runs tasks of this kind, or `None` if it never does.
    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>>;

    /// What it does accept, in a few words, for the error of a request that no device accepts.
    fn explain_limits(&self) -> Option<&'static str> {
        None
    }
}

/// A device in one of the two shapes.
pub enum Device<O: Operation> {
    /// Runs on a thread of this process.
    Compute(Arc<dyn Compute<O>>),
    /// Runs by itself, behind queues.
    Queue(Arc<dyn QueueDevice<O>>),
}

impl<O: Operation> Device<O> {
    /// What the device says about itself.
    pub fn capabilities(&self) -> &dyn Capabilities<O> {
        match self {
            Self::Compute(device) => &**device,
            Self::Queue(device) => &**device,
        }
    }
}

impl<O: Operation> Clone for Device<O> {
    fn clone(&self) -> Self {
        match self {
            Self::Compute(device) => Self::Compute(device.clone()),
            Self::Queue(device) => Self::Queue(device.clone()),
        }
    }
}

/// A single device is its own driver.
impl<O: Operation> Driver<O> for Device<O> {
    fn probe(&self) -> Vec<Result<Device<O>>> {
        vec![Ok(self.clone())]
    }
}

impl<O: Operation> fmt::Debug for Device<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.capabilities().info().fmt(f)
    }
}

/// Which drivers an engine asks an algorithm crate for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wanted<'a> {
    /// The files and folders of plugins. Their drivers go first.
    pub plugins: &'a [std::path::PathBuf],
    /// Whether wd's own drivers are wanted.
    pub builtin: bool,
}

impl<'a> Wanted<'a> {
    /// Those of `plugins`, and wd's own if `builtin`.
    pub fn new(plugins: &'a [std::path::PathBuf], builtin: bool) -> Self {
        Self { plugins, builtin }
    }
}
