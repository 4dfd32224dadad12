//! The drivers that a copier adds to its engine.

use std::sync::Arc;

use wd_core::{Result, copy::Copying, driver::Driver};
use wd_sched::Wanted;

type Drivers = Vec<Arc<dyn Driver<Copying>>>;

pub(super) fn builtin(wanted: Wanted<'_>) -> Result<Drivers> {
    let own: Drivers = vec![
        #[cfg(feature = "hisi")]
        Arc::new(wd_driver_hisi::Udma::new()),
        #[cfg(feature = "cpu")]
        Arc::new(wd_driver_cpu::CpuCopy),
    ];
    let mut drivers = plugins(wanted)?;
    if wanted.builtin {
        drivers.extend(own);
    }
    Ok(drivers)
}

#[cfg(feature = "plugin")]
fn plugins(wanted: Wanted<'_>) -> Result<Drivers> {
    let plugins = wd_driver_plugin::Plugin::load_all(wanted.plugins)?;
    Ok(plugins.iter().map(|plugin| Arc::new(plugin.copying()) as _).collect())
}

#[cfg(not(feature = "plugin"))]
fn plugins(wanted: Wanted<'_>) -> Result<Drivers> {
    wanted.refuse_plugins("wd-copy").map(|()| Vec::new())
}
