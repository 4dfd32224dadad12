//! The name and the presence of a device that comes and goes.

use wd_core::wait::lock::Mutex;
use wd_core::{Error, driver::Presence};

use super::Context;

/// What the device last said of itself.
#[derive(Debug)]
pub(super) struct Occupant {
    name: String,
    presence: Presence,
}

impl Context {
    /// Makes it the context of a device that comes and goes.
    pub(crate) fn with_presence(mut self, presence: Option<Presence>) -> Self {
        let occupant = |presence| Occupant { name: self.device.name.clone(), presence };
        self.occupant = presence.map(|presence| Box::new(Mutex::new(occupant(presence))));
        self
    }

    /// `None` if its device is always there.
    pub(crate) fn presence(&self) -> Option<Presence> {
        Some(self.occupant.as_ref()?.lock().presence.clone())
    }

    pub(crate) fn set_presence(&self, name: String, presence: Presence) {
        if let Some(occupant) = &self.occupant {
            *occupant.lock() = Occupant { name, presence };
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        matches!(self.presence(), None | Some(Presence::Present(_)))
    }

    pub(crate) fn is_vacant(&self) -> bool {
        matches!(self.presence(), Some(Presence::Vacant))
    }

    /// Why its device is away, if it is.
    pub(crate) fn absence(&self) -> Option<Error> {
        let Presence::Absent(cause) = self.presence()? else { return None };
        Some(cause)
    }

    /// Its device's name now. [`device`](Self::device) keeps the one that it had at first, which
    /// differs if a newcomer has taken its [place](Presence).
    pub fn device_name(&self) -> String {
        self.occupant.as_ref().map_or_else(|| self.device.name.clone(), |it| it.lock().name.clone())
    }

    #[inline]
    pub(crate) fn has_device_name(&self, name: &str) -> bool {
        self.occupant.as_ref().map_or_else(|| self.device.name == name, |it| it.lock().name == name)
    }
}
