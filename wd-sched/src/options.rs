//! How a session's requests are to be scheduled.

use wd_core::{Verify, driver::DeviceClass};

/// How a session's requests are scheduled.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SessionOptions {
    /// Which kind of device they may use.
    pub preference: Preference,
    /// Their class, unless a request names another.
    pub priority: Priority,
    /// How much of what devices, plugins and servers produce is checked. The default is
    /// [`Verify::from_env`].
    pub verify: Verify,
}

/// Which kind of device a session's requests may use.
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

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            preference: Preference::default(),
            priority: Priority::default(),
            // A bad value is reported when the session is made.
            verify: Verify::from_env().unwrap_or_default(),
        }
    }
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
