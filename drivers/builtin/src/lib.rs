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
    Operation, Result,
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

type Drivers<O> = Vec<Arc<dyn Driver<O>>>;

/// The drivers that compress: those of the plugins, then wd's own.
pub fn compression(wanted: Wanted<'_>) -> Result<Drivers<Compression>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "hisi")]
        Arc::new(Zip::new()),
        #[cfg(feature = "cpu")]
        Arc::new(Cpu),
    ];
    Ok(join(plugins(wanted)?.compression, own, wanted))
}

/// The drivers that copy and fill: those of the plugins, then wd's own.
pub fn copying(wanted: Wanted<'_>) -> Result<Drivers<Copying>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "hisi")]
        Arc::new(Udma::new()),
        #[cfg(any(feature = "cpu", feature = "cpu-sum"))]
        Arc::new(CpuCopy),
    ];
    Ok(join(plugins(wanted)?.copying, own, wanted))
}

/// The drivers that compute checksums: those of the plugins, then wd's own.
pub fn summing(wanted: Wanted<'_>) -> Result<Drivers<Summing>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "cpu-sum")]
        Arc::new(CpuSum),
    ];
    Ok(join(plugins(wanted)?.summing, own, wanted))
}

fn join<O: Operation>(plugins: Drivers<O>, own: Drivers<O>, wanted: Wanted<'_>) -> Drivers<O> {
    plugins.into_iter().chain(own.into_iter().filter(|_| wanted.builtin)).collect()
}

#[derive(Default)]
struct PluginDrivers {
    compression: Drivers<Compression>,
    copying: Drivers<Copying>,
    summing: Drivers<Summing>,
}

#[cfg(feature = "plugin")]
fn plugins(wanted: Wanted<'_>) -> Result<PluginDrivers> {
    let mut drivers = PluginDrivers::default();
    for plugin in wd_driver_plugin::Plugin::load_all(wanted.plugins)? {
        drivers.compression.push(Arc::new(plugin.compression()));
        drivers.copying.push(Arc::new(plugin.copying()));
    }
    Ok(drivers)
}

#[cfg(not(feature = "plugin"))]
fn plugins(wanted: Wanted<'_>) -> Result<PluginDrivers> {
    let Some(path) = wanted.plugins.first() else { return Ok(PluginDrivers::default()) };
    let message = format!("plugin {path:?}: wd was built without its `plugin` feature");
    Err(wd_core::Error::with_message(wd_core::ErrorKind::Unsupported, message))
}
