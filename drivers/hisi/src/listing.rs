//! Lists the `hisi_zip` devices of a system, for both the ZIP and the UDMA driver.

use wd_core::{
    Error, ErrorKind, Result,
    driver::{DeviceClass, DeviceInfo},
    uacce::{Description, Kernel, System, driver_of},
};

pub(crate) const KERNEL_DRIVER: &str = "hisi_zip";

pub(crate) fn devices(system: &dyn System) -> Vec<Result<Description>> {
    let mut found = system.devices();
    found.retain(|device| match device {
        Ok(description) => description.driver() == KERNEL_DRIVER,
        Err(unreadable) => unreadable.subject().map(driver_of) == Some(KERNEL_DRIVER),
    });
    found
}

/// The error that explains why the system has no such device.
pub(crate) fn absence(system: &dyn System) -> Error {
    if system.is_simulated() {
        return Error::new(ErrorKind::Unavailable, "the model has no ZIP device");
    }
    Kernel::new().absence().into()
}

/// The version of the device's queue interface, if it is one that we speak.
pub(crate) fn api_version(device: &Description) -> Result<u32> {
    let version = device.api_version().filter(|_| device.api.starts_with("hisi_qm_"));
    version.filter(|&version| version >= 2).ok_or_else(|| {
        unusable_device(
            device,
            &format!("its interface {:?} is not hisi_qm_v2 or later", device.api),
        )
    })
}

pub(crate) fn unusable_device(device: &Description, cause: &str) -> Error {
    Error::with_message(ErrorKind::Unavailable, cause).with_subject(&device.name)
}

pub(crate) fn info(driver: &'static str, system: &dyn System, device: &Description) -> DeviceInfo {
    let mut info = DeviceInfo::new(driver, &device.name, DeviceClass::Hardware);
    (info.node, info.is_simulated) = (device.node, system.is_simulated());
    info
}
