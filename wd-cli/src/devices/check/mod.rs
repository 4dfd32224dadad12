//! `wd devices --check`: runs a self-test on each device. Field names are the JSON's keys.

mod direct;
mod dsa;
mod engine;
mod iaa;
mod idxd;
mod target;
mod text;

use nix::{
    sys::utsname::uname,
    unistd::{SysconfVar, sysconf},
};
use serde::Serialize;
use wd_comp::{Engine, Error, Format, drivers::Cpu};
use wd_core::{
    comp::{Setup, Task},
    driver::Capabilities,
    uacce::System,
};
use wd_driver_hisi::{Zip, ZipDevice};

use super::report::{self, Advice, Device, ZIP};
use target::{CheckResult, CheckTarget};

#[derive(Debug, Serialize)]
pub struct CheckReport {
    pub version: &'static str,
    pub kernel: Option<String>,
    pub architecture: &'static str,
    pub page_size: Option<usize>,
    pub simulated: bool,
    pub devices: Vec<CheckedDevice>,
    /// Why no ZIP device is listed, if none is.
    pub absence: Option<Advice>,
    /// The same for DSA and IAA.
    pub idxd_absence: Option<Advice>,
    pub passed: bool,
}

#[derive(Debug, Serialize)]
pub struct CheckedDevice {
    #[serde(flatten)]
    pub device: Device,
    pub flags: Option<u32>,
    pub mmio_size: Option<usize>,
    pub dus_size: Option<usize>,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub cause: Option<String>,
    pub mb_per_s: Option<f64>,
}

impl CheckReport {
    pub fn run(
        system: &(impl System + Clone),
        intel: &(impl wd_core::idxd::System + Clone),
        absence: impl FnOnce() -> Advice,
    ) -> Result<Self, Error> {
        let cpu = Engine::builder().builtin_drivers(false).driver(Cpu).build()?;
        let drivable: Vec<_> = Zip::on(system.clone()).devices().into_iter().flatten().collect();
        let listed = report::devices(system).into_iter().filter(|it| it.name.starts_with(ZIP));
        let mut devices = Vec::new();
        for device in listed {
            let zip = drivable.iter().find(|zip| zip.description().name == device.name);
            let attributes = zip.map(ZipDevice::description);
            devices.push(CheckedDevice {
                flags: attributes.map(|it| it.flags),
                mmio_size: attributes.map(|it| it.mmio_size),
                dus_size: attributes.map(|it| it.dus_size),
                checks: zip
                    .filter(|_| device.usable)
                    .map_or(Ok(vec![]), |zip| checks(zip, &cpu))?,
                device,
            });
        }
        let (absence, checked) = (devices.is_empty().then(absence), idxd::check(intel, &cpu)?);
        let idxd_absence = checked.is_empty().then(|| super::idxd::absence(intel)).flatten();
        devices.extend(checked);
        let mut all = devices.iter().flat_map(|device| &device.checks).peekable();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            kernel: uname().ok().map(|names| names.release().display().to_string()),
            architecture: std::env::consts::ARCH,
            page_size: sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map(|size| size as usize),
            simulated: system.is_simulated() || intel.is_simulated(),
            passed: all.peek().is_some() && all.all(|check| check.passed),
            absence,
            idxd_absence,
            devices,
        })
    }
}

fn checks(device: &ZipDevice, cpu: &Engine) -> Result<Vec<Check>, Error> {
    let mut targets = Vec::new();
    for format in [Format::Gzip, Format::Zlib, Format::Deflate] {
        for task in [Task::Compress, Task::Decompress] {
            if device.accepts(&Setup::new(format), task).is_some() {
                targets.push(CheckTarget::new(device, cpu, format, task)?);
            }
        }
    }
    let Some(first) = targets.first() else { return Ok(Vec::new()) };
    let mut checks = vec![Check::new(first, "first request", direct::first_request(first))];
    if !checks[0].passed {
        // On a device that hangs, every further check would wait for its timeout.
        return Ok(checks);
    }
    for target in &targets {
        let mut record = |name, checked| checks.push(Check::new(target, name, checked));
        record("sizes, direct", direct::sizes(target));
        record("too little room", direct::too_little_room(target));
        if target.task == Task::Decompress {
            record("bad input", direct::bad_input(target));
        }
        if device.description().offers(target.format.name()) {
            record("scatter-gather", direct::scatter_gather(target));
        }
        record("sizes, engine", engine::sizes(target));
        record("stream", engine::stream(target));
        // The ring is the same for every format.
        if target.format == first.format {
            record("ring laps, direct", direct::ring_wraparound(target));
            record("ring laps, channel", engine::ring_wraparound(target));
        }
        let speed = engine::speed(target);
        let mb_per_s = speed.as_ref().ok().copied();
        checks.push(Check { mb_per_s, ..Check::new(target, "speed", speed.map(drop)) });
    }
    Ok(checks)
}

impl Check {
    /// Runs named cases, each of which may give a speed. It stops if the first fails, since on a device
    /// that hangs every further one would wait for its timeout.
    fn run_all<T>(
        cases: impl Iterator<Item = (String, T)>,
        run: impl Fn(T) -> CheckResult<Option<f64>>,
    ) -> Vec<Self> {
        let mut checks = Vec::<Self>::new();
        for (name, case) in cases {
            let checked = run(case);
            let (passed, mb_per_s) = (checked.is_ok(), checked.as_ref().ok().copied().flatten());
            checks.push(Self {
                name,
                passed,
                mb_per_s,
                cause: checked.err().map(|it| it.to_string()),
            });
            if !checks[0].passed {
                break;
            }
        }
        checks
    }

    fn new(target: &CheckTarget<'_>, name: &str, checked: CheckResult) -> Self {
        let direction = if target.task == Task::Compress { "compress" } else { "decompress" };
        Self {
            name: format!("{} {direction}: {name}", target.format),
            passed: checked.is_ok(),
            cause: checked.err().map(|cause| cause.to_string()),
            mb_per_s: None,
        }
    }
}
