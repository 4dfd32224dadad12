//! Drivers in shared objects, behind the C ABI of `include/wd_plugin.h`.
//!
//! Programs normally name a plugin with `EngineBuilder::plugin` or `WD_PLUGIN_PATH`. [`Plugin`]
//! loads one by hand:
//!
//! ```
//! let error = wd_driver_plugin::Plugin::load("/nowhere/vendor.so").unwrap_err();
//! assert!(error.cause().starts_with(r#"plugin "/nowhere/vendor.so": No such file"#));
//! ```

#[doc(hidden)]
pub mod abi;
mod compute;
mod copying;
#[doc(hidden)]
pub mod export;
#[cfg(test)]
mod layout;
mod library;
mod plugin;
mod portable;
mod queue;
mod tables;
mod text;
mod uacce;

pub use plugin::Plugin;

/// The text of `wd_plugin.h`.
pub const HEADER: &str = include_str!("../include/wd_plugin.h");
