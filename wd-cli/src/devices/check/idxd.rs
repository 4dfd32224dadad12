//! Running the checks of each DSA and IAA.

use wd_comp::{Engine, EngineBuilder, Error};
use wd_core::{Operation, driver::Driver, idxd::System};
use wd_driver_idxd::{Dsa, DsaSum, Iaa};
use wd_sum::{Algorithm, Checksummer, Preference};

use super::{CheckedDevice, dsa::DsaTarget, iaa::IaaTarget};
use crate::devices::idxd;

pub fn check(system: &(impl System + Clone), cpu: &Engine) -> Result<Vec<CheckedDevice>, Error> {
    let (dsa, iaa, mut checked) = (Dsa::on(system.clone()), Iaa::on(system.clone()), Vec::new());
    for device in idxd::devices(system) {
        let (name, engine) = (&*device.name, Engine::builder().builtin_drivers(false));
        let checks = if !device.usable {
            Vec::new()
        } else if name.starts_with("dsa") {
            let engine = with(with(engine, &dsa, name), &DsaSum::on(system.clone()), name);
            // One dedicated queue has to serve both operations in turn.
            let engine = engine.idle_timeout(std::time::Duration::from_millis(100)).build()?;
            let crc = Checksummer::builder(Algorithm::Crc32c).preference(Preference::CpuOnly);
            DsaTarget::checks(engine, crc.build()?, &device.algorithms)
        } else {
            let engine = with(engine, &iaa, name).build()?;
            let max_transfer = device.work_queues.iter().map(|it| it.max_transfer as usize).min();
            IaaTarget::checks(&engine, cpu, &device.algorithms, max_transfer.unwrap_or(0))
        };
        checked.push(CheckedDevice {
            device,
            flags: None,
            mmio_size: None,
            dus_size: None,
            checks,
        });
    }
    Ok(checked)
}

/// Adds the driver's device of this name.
fn with<O: Operation>(engine: EngineBuilder, driver: &impl Driver<O>, name: &str) -> EngineBuilder {
    let devices = driver.probe().into_iter().flatten();
    devices.filter(|it| it.capabilities().info().name == name).fold(engine, EngineBuilder::driver)
}
