//! The threads that connect a context to its endpoints.

use std::{sync::Arc, time::Instant};

use wd_copy::Connection;
use wd_core::{Error, ErrorKind, Result};

use super::{
    Shared,
    running::{DEPTH, MAX_DEPTH},
    state::State,
};
use crate::{Endpoint, accepting::spawn, faults, frame::Purpose};

impl Shared {
    #[inline]
    pub(super) fn start_connecting(self: &Arc<Self>, state: &mut State) {
        while let Some(route) = state.to_connect.pop() {
            let (this, endpoint) = (self.clone(), state.routes[route].endpoint.clone());
            let connect = move || {
                let connection = this.connect(&endpoint);
                this.with(|state| state.connected(route, connection));
                this.await_welcome(route);
            };
            if let Err(error) = spawn("wd-rpc-connect", connect) {
                state.fail_route(route, &error);
            }
        }
    }

    /// Drives the context until the server's welcome arrives, so that the first calls are sent even
    /// if no other thread drives it.
    fn await_welcome(self: &Arc<Self>, route: usize) {
        // Pretend to be at the nesting limit, so that this thread runs no handlers or callbacks.
        DEPTH.set(MAX_DEPTH);
        let deadline = Instant::now() + self.common.network.peer_timeout();
        self.drive(Some(deadline), false, |state, _| (!state.awaits_welcome(route)).then_some(()));
        // This thread may have consumed events that the user's own event loop waits for, so wake
        // that loop.
        self.with(|state| state.wants_wake_up = true);
    }

    fn connect(&self, endpoint: &Endpoint) -> Result<Connection> {
        if faults::fires(&faults::CONNECT, || self.common.settings.is_for_gossip) {
            return Err(Error::new(ErrorKind::Unreachable, "an injected fault"));
        }
        let purpose = Purpose::Calls {
            session: self.common.peers.session(endpoint.uri())?,
            tag: endpoint.tag(),
        };
        self.common.network.open(&endpoint.uri().to_string(), &purpose.to_bytes())
    }
}
