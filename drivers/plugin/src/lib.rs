//! Drivers in shared objects, behind the C ABI of `include/wd_plugin.h`.
//!
//! A vendor makes a plugin of a Rust driver with [`export!`], in a `cdylib` crate. One in C needs
//! only the [`HEADER`].
//!
//! ```
//! # use std::{ops::RangeInclusive, sync::Arc};
//! # use wd_core::copy::{Copying, Task};
//! # use wd_core::driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo};
//! # use wd_core::{Outcome, Result};
//! struct Filler;
//!
//! impl Capabilities<Copying> for Filler {
//!     fn info(&self) -> DeviceInfo {
//!         DeviceInfo::new("filler", "filler-0", DeviceClass::Cpu)
//!     }
//!
//!     fn accepts(&self, _: &(), task: Task) -> Option<RangeInclusive<usize>> {
//!         (task.fill.is_some() && task.checksum.is_none()).then_some(0..=0)
//!     }
//! }
//!
//! impl Compute<Copying> for Filler {
//!     fn run(&self, call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
//!         call.dst.fill(call.task.fill.expect("it accepts only fills"));
//!         Ok(Outcome::new(0, call.dst.len()))
//!     }
//! }
//!
//! wd_driver_plugin::export! { name: "filler", copying: Device::Compute(Arc::new(Filler)) }
//! # fn main() {}
//! ```
//!
//! Programs normally name a plugin with `EngineBuilder::plugin` or `WD_PLUGIN_PATH`. [`Plugin`]
//! loads one by hand:
//!
//! ```
//! let error = wd_driver_plugin::Plugin::load("/nowhere/vendor.so").unwrap_err();
//! assert!(error.cause().starts_with(r#"plugin "/nowhere/vendor.so": No such file"#));
//! ```

// Not API: `export!` expands to it, and wd-conformance, which pins our version, speaks it.
#[doc(hidden)]
pub mod abi;
mod compute;
mod exact;
// Not API: `export!` expands to it.
#[doc(hidden)]
pub mod export;
#[cfg(test)]
mod layout;
mod library;
mod marshal;
mod operation;
mod plugin;
mod queue;
mod tables;
mod text;
mod uacce;

pub use operation::PluginOperation;
pub use plugin::Plugin;

/// The text of `wd_plugin.h`.
pub const HEADER: &str = include_str!("../include/wd_plugin.h");
