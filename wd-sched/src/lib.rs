//! wd's scheduler. It knows no algorithm and no driver.
//!
//! An [`Engine`] opens [`Context`]s on the devices that drivers find. An algorithm crate binds its
//! settings to them in a [`Session`], and runs requests by sync call or through a [`Channel`]. A
//! [`Policy`] picks the context for each request.
//!
//! Programs normally get these types from `wd-comp` or `wd-copy`. This is what such a crate does:
//!
//! ```
//! use std::{ops::RangeInclusive, sync::Arc};
//!
//! use wd_core::copy::{Copying, Task};
//! use wd_core::driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo};
//! use wd_core::{Error, Outcome, Result};
//! use wd_sched::{Engine, SessionOptions};
//!
//! struct Memcpy;
//!
//! impl Capabilities<Copying> for Memcpy {
//!     fn info(&self) -> DeviceInfo {
//!         DeviceInfo::new("memcpy", "memcpy-0", DeviceClass::Cpu)
//!     }
//!
//!     fn accepts(&self, _: &(), task: Task) -> Option<RangeInclusive<usize>> {
//!         task.fill.is_none().then_some(0..=usize::MAX)
//!     }
//! }
//!
//! impl Compute<Copying> for Memcpy {
//!     fn run(&self, Call { src, dst, .. }: Call<'_, Copying>) -> Result<Outcome<Copying>> {
//!         dst.get_mut(..src.len()).ok_or(Error::output_full())?.copy_from_slice(src);
//!         Ok(Outcome::new(src.len(), src.len()))
//!     }
//! }
//!
//! let engine = Engine::builder().driver(Device::Compute(Arc::new(Memcpy))).build()?;
//! let session = engine.session::<Copying>((), SessionOptions::default(), |_| Ok(Vec::new()))?;
//! let mut copy = [0; 5];
//! session.call(Task::COPY, b"hello", &mut copy)?;
//! assert_eq!(&copy, b"hello");
//! # Ok::<(), wd_core::Error>(())
//! ```

mod algorithm;
mod channel;
mod compute;
mod context;
mod declines;
mod engine;
mod health;
mod idle;
mod mailbox;
#[cfg(all(test, wd_loom))]
mod model;
mod options;
mod placement;
pub mod policy;
mod pollers;
mod pool;
mod queue;
mod retry;
mod route;
mod session;
mod stats;
mod sync;
mod tag_table;
mod this_thread;
mod verify;

pub use algorithm::SessionBuilder;
pub use channel::{Channel, Completion, Custody, Full, Handle, Pending, Poller, Submitter, Terms};
pub use compute::Team;
pub use context::{Context, Mode};
pub use engine::{BuiltinDrivers, Engine, EngineBuilder, WaitMode};
pub use options::{Preference, Priority, SessionOptions};
pub use policy::Policy;
pub use session::Session;
pub use stats::{ContextStats, Fallback, Fallbacks, Latency, Stats, Totals};
pub use sync::Stream;
pub use wd_core::Verify;

/// What UADK's variables ask for, for a program that numbers contexts or runs pollers itself. Others
/// need only [`EngineBuilder::from_env`], which gives the same errors.
pub mod environment {
    pub use crate::engine::{
        builder::Quota,
        environment::{contexts, pollers},
    };
}
