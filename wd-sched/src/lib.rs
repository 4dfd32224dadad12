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
mod mailbox;
pub mod policy;
mod pool;
mod ring;
mod route;
mod session;
mod stats;
mod sync;
mod this_thread;
mod wake;

pub use channel::{Channel, Completion, Custody, Full, Poller, Submitter};
pub use context::{Context, Mode};
pub use engine::{Engine, EngineBuilder};
pub use policy::Policy;
pub use session::{Preference, Session, SessionOptions};
pub use stats::{ContextStats, Stats, Totals};
pub use sync::Stream;
