//! Checks that a driver keeps wd's rules. `docs/conformance.md` lists them.
//!
//! [`Suite::check_plugin`] runs a shared object in a child process, so it survives a crash or a
//! hang. [`Suite::check_driver`] runs any driver in this one.
//!
//! ```no_run
//! let report = wd_conformance::Suite::new().check_plugin("./vendor.so")?;
//! assert!(report.passed(), "{report}");
//! # Ok::<(), wd_core::Error>(())
//! ```

mod case;
mod census;
mod compression;
mod copying;
mod data;
mod guarded;
mod line;
mod process;
mod queues;
mod report;
mod rig;
mod rule;
mod suite;
mod threads;

pub use report::{Finding, Report, Verdict};
pub use rule::Rule;
pub use suite::Suite;
