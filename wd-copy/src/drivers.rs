//! The built-in drivers, for [`EngineBuilder::driver`](crate::EngineBuilder::driver), and the built-in
//! transports, for [`NetworkBuilder::transport`](crate::NetworkBuilder::transport).

use std::sync::Arc;

use wd_core::{Result, comp::Compression, copy::Copying, driver::Driver};
#[cfg(feature = "cpu")]
pub use wd_driver_cpu::CpuCopy;
#[cfg(feature = "fabric")]
pub use wd_driver_fabric::Fabric;
#[cfg(feature = "hisi")]
pub use wd_driver_hisi::Udma;
#[cfg(feature = "shm")]
pub use wd_driver_shm::Shm;
use wd_sched::Wanted;

type Drivers<O> = Vec<Arc<dyn Driver<O>>>;

pub(crate) fn copying(wanted: Wanted<'_>) -> Result<Drivers<Copying>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "hisi")]
        Arc::new(Udma::new()),
        #[cfg(feature = "cpu")]
        Arc::new(CpuCopy),
    ];
    Ok(wanted.arrange(plugins(wanted)?.0, own))
}

/// The same as `wd-comp`'s, since whichever asks first fills the engine's pool.
pub(crate) fn compression(wanted: Wanted<'_>) -> Result<Drivers<Compression>> {
    let own: Drivers<_> = vec![
        #[cfg(feature = "hisi")]
        Arc::new(wd_driver_hisi::Zip::new()),
        #[cfg(feature = "cpu")]
        Arc::new(wd_driver_cpu::Cpu),
    ];
    Ok(wanted.arrange(plugins(wanted)?.1, own))
}

#[cfg(feature = "plugin")]
fn plugins(wanted: Wanted<'_>) -> Result<(Drivers<Copying>, Drivers<Compression>)> {
    let plugins = wd_driver_plugin::Plugin::load_all(wanted.plugins)?;
    Ok(plugins
        .iter()
        .map(|plugin| (Arc::new(plugin.copying()) as _, Arc::new(plugin.compression()) as _))
        .unzip())
}

#[cfg(not(feature = "plugin"))]
fn plugins(wanted: Wanted<'_>) -> Result<(Drivers<Copying>, Drivers<Compression>)> {
    wanted.refuse_plugins("wd-copy").map(|()| Default::default())
}
