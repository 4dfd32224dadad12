//! How a session's requests are to be scheduled.

use std::num::NonZeroU32;

use wd_core::driver::DeviceClass;

/// How a session's requests are scheduled.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// Which kind of engine they may use.
    pub preference: Preference,
    /// Their class, unless a request names another.
    pub priority: Priority,
    /// How much of what hardware and plugins produce the CPU checks.
    pub verify: Verify,
}

/// Which kind of engine a session's requests may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preference {
    /// Any, as the policy sees fit.
    #[default]
    Auto,
    /// Hardware where it can do the work, even if that means waiting for it. This saves CPU time.
    PreferHardware,
    /// Hardware, or else an error.
    RequireHardware,
    /// Never hardware.
    CpuOnly,
}

/// A request's class. Queues run in order, so a class limits how much may be queued ahead of
/// more urgent work. No class starves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Goes first, and keeps the other classes' queues short for a second.
    High,
    /// May fill a queue, unless there has lately been work of high priority.
    #[default]
    Normal,
    /// Queues only enough to keep a device busy.
    Background,
}

/// How much of what hardware and plugins produce the CPU checks. Wrong output is produced again elsewhere,
/// and a queue that made it is taken out of service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verify {
    /// None.
    #[default]
    Never,
    /// One request in this many, starting with the first.
    OneIn(NonZeroU32),
    /// Every request.
    Always,
}

impl Preference {
    pub(crate) fn allows(self, class: DeviceClass) -> bool {
        match self {
            Self::RequireHardware => class != DeviceClass::Cpu,
            Self::CpuOnly => class == DeviceClass::Cpu,
            Self::Auto | Self::PreferHardware => true,
        }
    }
}
