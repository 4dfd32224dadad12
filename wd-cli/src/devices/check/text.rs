//! The report of `wd devices --check` as text.

use std::fmt::{self, Display};

use super::{CheckReport, CheckedDevice};
use crate::devices::table::{escaped, write_absences, write_advice};

impl Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernel, page_size) = (or_unknown(&self.kernel), or_unknown(&self.page_size));
        let note = if self.simulated { ", simulated devices" } else { "" };
        let Self { version, architecture, .. } = self;
        writeln!(f, "wd {version}, Linux {kernel}, {architecture}, page size {page_size}{note}")?;
        self.devices.iter().try_for_each(|device| device.fmt(f))?;
        write_absences(f, &self.absence, &self.idxd_absence)?;
        writeln!(f, "\n{}", self.summary())
    }
}

impl CheckReport {
    pub fn summary(&self) -> String {
        let checks = || self.devices.iter().flat_map(|device| &device.checks);
        match (checks().count(), checks().filter(|check| !check.passed).count()) {
            (0, _) => "no usable device to check".into(),
            (all, 0) => format!("all {all} checks passed"),
            (all, failed) => format!("{failed} of {all} checks failed"),
        }
    }
}

impl Display for CheckedDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = &self.device;
        if let Some(advice) = device.advice() {
            return write_advice(f, &format!("{} was not checked", device.name), &advice);
        }
        let (api, node) = (or_unknown(&device.api), or_unknown(&device.node));
        write!(f, "\n{}\n  api {api}, node {node}", escaped(&device.name))?;
        if let (Some(flags), Some(mmio), Some(dus)) = (self.flags, self.mmio_size, self.dus_size) {
            let free = or_unknown(&device.free_queues);
            write!(f, ", flags {flags}, free queues {free}, regions {mmio} and {dus}")?;
        }
        for queue in &device.work_queues {
            write!(f, ", {} {} by {}", queue.name, queue.mode, or_unknown(&queue.submission))?;
        }
        writeln!(f, "\n  algorithms {}", escaped(&device.algorithms.join(",")))?;
        for check in &self.checks {
            write!(f, "  {}  {}", if check.passed { "pass" } else { "FAIL" }, check.name)?;
            match (&check.cause, check.mb_per_s) {
                (Some(cause), _) => writeln!(f, ": {}", escaped(cause))?,
                (_, Some(speed)) => writeln!(f, ": {speed:.0} MB/s")?,
                _ => writeln!(f)?,
            }
        }
        Ok(())
    }
}

fn or_unknown(value: &Option<impl Display>) -> String {
    value.as_ref().map_or("unknown".into(), |value| escaped(&value.to_string()))
}
