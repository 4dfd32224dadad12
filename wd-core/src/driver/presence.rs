//! Devices that come and go.

use crate::Error;

/// Whether a [`QueueDevice`](super::QueueDevice) is there now.
///
/// An engine's devices are fixed with its first session. So a driver that expects more lists vacant
/// ones for them, and later gives each the newcomer's [name](super::DeviceInfo::name).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Presence {
    /// It is there, and has come this many times. A new count ends the pause after its failures.
    Present(u64),
    /// It is away, for this cause. Policies do not see it.
    Absent(Error),
    /// It only keeps a place. Neither policies nor statistics see it.
    Vacant,
}
