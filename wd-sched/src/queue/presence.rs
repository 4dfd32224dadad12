//! Following a device that comes and goes.

use std::time::Instant;

use wd_core::{
    Operation,
    driver::{Device, Presence},
};

use super::{WorkQueue, catch_panic};

impl<O: Operation> WorkQueue<O> {
    /// Brings the context in line with its device's presence, and returns whether that has changed.
    pub(crate) fn follow_presence(&self) -> bool {
        let (Device::Queue(device), Some(known)) = (&self.device.driver, self.context.presence())
        else {
            return false;
        };
        let asked = catch_panic(|| Ok(device.presence().unwrap_or(Presence::Present(0))));
        let presence = asked.unwrap_or_else(Presence::Absent);
        match (&known, &presence) {
            (Presence::Present(before), Presence::Present(now)) if before == now => return false,
            (Presence::Absent(before), Presence::Absent(now)) if before.cause() == now.cause() => {
                return false;
            }
            (Presence::Vacant, Presence::Vacant) => return false,
            _ => {}
        }
        let (name, state) = (device.info().name, &mut *self.state.lock());
        if let Presence::Present(_) = presence {
            // What has failed was an earlier life of the device, or another device.
            state.failures = 0;
            self.device.health.end_rest();
            // Requests with nowhere else to go wait while its queue is reopened.
            self.context.set_down(Some(Instant::now()));
        }
        self.context.set_presence(name, presence);
        self.maintain_locked(state);
        true
    }
}
