//! Checks that a driver keeps wd's rules. `docs/extending/conformance.md` lists them.
//!
//! [`Suite::check_plugin`] runs a shared object in a child process, so it survives a crash or a
//! hang. [`Suite::check`] runs a driver of any [`TestedOperation`] in this one.
//!
//! ```
//! use std::{ops::RangeInclusive, sync::Arc};
//!
//! use wd_conformance::{Rule, Suite};
//! use wd_core::copy::{Copying, Task};
//! use wd_core::driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo};
//! use wd_core::{Outcome, Result};
//!
//! /// Says that it has copied, and has not.
//! struct Idler;
//!
//! impl Capabilities<Copying> for Idler {
//!     fn info(&self) -> DeviceInfo {
//!         DeviceInfo::new("idler", "idler-0", DeviceClass::Cpu)
//!     }
//!
//!     fn accepts(&self, _: &(), task: Task) -> Option<RangeInclusive<usize>> {
//!         (task == Task::COPY).then_some(0..=4096)
//!     }
//! }
//!
//! impl Compute<Copying> for Idler {
//!     fn run(&self, call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
//!         Ok(Outcome::new(call.src.len(), call.src.len()))
//!     }
//! }
//!
//! let report = Suite::new().check(&Device::Compute(Arc::new(Idler)));
//! assert!(report.failures().any(|finding| finding.rule == Rule::Copy), "{report}");
//! ```

mod case;
mod compression;
mod copying;
mod data;
mod device_set;
mod guarded;
mod process;
mod queues;
mod report;
mod rule;
mod suite;
mod summing;
mod tester;
mod threads;
mod tracked_queue;

pub use case::{TestCase, TestedOperation};
pub use report::{Finding, Report, Verdict};
pub use rule::Rule;
pub use suite::Suite;
