//! The list of wd's built-in drivers.
//!
//! Every algorithm crate takes its drivers from here, and Cargo merges the features that they ask
//! for. So an engine has the same drivers whichever crate uses it first.
//!
//! ```
//! use wd_core::driver::Wanted;
//!
//! assert!(wd_drivers::compression(Wanted::new(&[], false))?.is_empty());
//! # Ok::<(), wd_core::Error>(())
//! ```
#![forbid(unsafe_code)]

use std::sync::Arc;

use wd_core::{
    Result,
    comp::Compression,
    copy::Copying,
    driver::{Driver, Wanted},
    sum::Summing,
};
#[cfg(feature = "cpu")]
pub use wd_driver_cpu::Cpu;
#[cfg(any(feature = "cpu", feature = "cpu-sum"))]
pub use wd_driver_cpu::CpuCopy;
#[cfg(feature = "cpu-sum")]
pub use wd_driver_cpu::CpuSum;
#[cfg(feature = "hisi")]
pub use wd_driver_hisi::{Udma, Zip};
#[cfg(feature = "idxd")]
pub use wd_driver_idxd::{Dsa, DsaSum, Iaa};
#[cfg(feature = "plugin")]
use wd_driver_plugin::{Plugin, PluginOperation};

type Drivers<O> = Vec<Arc<dyn Driver<O>>>;

/// The drivers that compress: those of the plugins, then wd's own.
pub fn compression(wanted: Wanted<'_>) -> Result<Drivers<Compression>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "hisi")]
        Arc::new(Zip::new()),
        #[cfg(all(feature = "idxd", target_arch = "x86_64"))]
        Arc::new(Iaa::new()),
        #[cfg(feature = "cpu")]
        Arc::new(Cpu),
    ];
    after_plugins(own, wanted)
}

/// The drivers that copy and fill: those of the plugins, then wd's own.
pub fn copying(wanted: Wanted<'_>) -> Result<Drivers<Copying>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "hisi")]
        Arc::new(Udma::new()),
        #[cfg(all(feature = "idxd", target_arch = "x86_64"))]
        Arc::new(Dsa::new()),
        #[cfg(any(feature = "cpu", feature = "cpu-sum"))]
        Arc::new(CpuCopy),
    ];
    after_plugins(own, wanted)
}

/// The drivers that compute checksums: those of the plugins, then wd's own.
pub fn summing(wanted: Wanted<'_>) -> Result<Drivers<Summing>> {
    let own: Drivers<_> = vec![
        #[cfg(all(feature = "idxd", target_arch = "x86_64"))]
        Arc::new(DsaSum::new()),
        #[cfg(feature = "cpu-sum")]
        Arc::new(CpuSum),
    ];
    after_plugins(own, wanted)
}

#[cfg(feature = "plugin")]
fn after_plugins<O: PluginOperation>(own: Drivers<O>, wanted: Wanted<'_>) -> Result<Drivers<O>> {
    let plugins = Plugin::load_all(wanted.plugins)?;
    let drivers = plugins.iter().map(|plugin| Arc::new(plugin.driver::<O>()) as Arc<dyn Driver<O>>);
    Ok(drivers.chain(own.into_iter().filter(|_| wanted.builtin)).collect())
}

#[cfg(not(feature = "plugin"))]
fn after_plugins<T>(own: Vec<T>, wanted: Wanted<'_>) -> Result<Vec<T>> {
    let Some(path) = wanted.plugins.first() else {
        return Ok(if wanted.builtin { own } else { Vec::new() });
    };
    let message = format!("plugin {path:?}: wd was built without its `plugin` feature");
    Err(wd_core::Error::with_message(wd_core::ErrorKind::Unsupported, message))
}
