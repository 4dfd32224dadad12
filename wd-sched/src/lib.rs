//! wd's scheduler. It knows no algorithm and no driver.
//!
//! An [`Engine`] opens [`Context`]s on the devices that drivers find. An algorithm crate binds its
//! settings to them in a [`Session`], and runs requests by sync call or through a [`Channel`]. A
//! [`Policy`] picks the context for each request.
//!
//! ```
//! use wd_sched::{Engine, policy::RoundRobin};
//!
//! let engine = Engine::builder().policy(RoundRobin).threads(2).build()?;
//! assert_eq!(engine.threads(), 2);
//! # Ok::<(), wd_core::Error>(())
//! ```

mod channel;
mod compute;
mod context;
mod engine;
mod fork;
mod future;
mod health;
mod mailbox;
#[cfg(all(test, feature = "loom"))]
mod model;
mod options;
pub mod policy;
mod pollers;
mod pool;
#[cfg_attr(all(test, feature = "loom"), path = "model/primitives.rs")]
mod primitives;
mod retry;
mod ring;
mod route;
mod session;
mod stats;
mod sync;
mod this_thread;
mod wake;

pub use channel::{Channel, Completion, Custody, Full, Handle, Poller, Submitter, Terms};
pub use compute::Team;
pub use context::{Context, Mode};
pub use engine::{BuiltinDrivers, Engine, EngineBuilder, WaitMode, Wanted};
pub use future::Pending;
pub use options::{Preference, Priority, SessionOptions, Verify};
pub use policy::Policy;
pub use session::Session;
pub use stats::{ContextStats, Fallback, Fallbacks, Latency, Stats, Totals};
pub use sync::Stream;
