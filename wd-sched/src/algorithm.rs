//! What the algorithm crates share: the scheduling half of their builders, and their type names.

use std::sync::Arc;

use wd_core::{Operation, Result};

use crate::{BuiltinDrivers, Engine, Session, SessionOptions};

/// The settings of a [`Session`] that every algorithm has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionBuilder {
    /// How its requests are scheduled.
    pub options: SessionOptions,
    /// `None` for the process's default engine.
    pub engine: Option<Engine>,
}

impl SessionBuilder {
    /// The engine that the session will have.
    pub fn engine(&self) -> Result<Engine> {
        self.engine.clone().map_or_else(Engine::shared, Ok)
    }

    /// Makes the session, as [`Engine::session`] does.
    pub fn build<O: Operation>(
        &self,
        setup: impl Into<Arc<O::Setup>>,
        builtin: BuiltinDrivers<O>,
    ) -> Result<Session<O>> {
        self.engine()?.session(setup, self.options, builtin)
    }
}

/// Defines the scheduling methods of a builder that has a [`SessionBuilder`] in its field `session`.
/// They are not a trait's, so that users need no import.
#[macro_export]
macro_rules! session_settings {
    () => {
        /// The engine, in place of the process's default one.
        pub fn engine(mut self, engine: &$crate::Engine) -> Self {
            self.session.engine = Some(engine.clone());
            self
        }

        /// Which kind of device may run its requests. By default any may.
        pub fn preference(mut self, preference: $crate::Preference) -> Self {
            self.session.options.preference = preference;
            self
        }

        /// The priority of its requests, unless one names another.
        pub fn priority(mut self, priority: $crate::Priority) -> Self {
            self.session.options.priority = priority;
            self
        }

        /// How much of what accelerators, plugins and servers produce is checked. By default all
        /// is, unless `WD_VERIFY` is `never`.
        pub fn verify(mut self, verify: $crate::Verify) -> Self {
            self.session.options.verify = verify;
            self
        }
    };
}

/// Defines `Request`, `Channel` and the other generic types for one operation. The second argument
/// documents `Request`.
#[macro_export]
macro_rules! operation_types {
    ($operation:ty, $request:literal) => {
        #[doc = $request]
        pub type Request = wd_core::Request<$operation>;
        /// A bounded set of requests in flight.
        pub type Channel = $crate::Channel<$operation>;
        /// The half of a [`Channel`] that submits.
        pub type Submitter = $crate::Submitter<$operation>;
        /// The half of a [`Channel`] that polls.
        pub type Poller = $crate::Poller<$operation>;
        /// A request under way, and a future of its completion.
        pub type Pending = $crate::Pending<$operation>;
        /// The byte counts of a request that succeeded.
        pub type Outcome = wd_core::Outcome<$operation>;
        /// A finished request.
        pub type Completion = $crate::Completion<$operation>;
    };
}
