//! Checking a plugin from outside: the parent asks for one rule at a time, and the child answers.

mod child;
mod parent;
mod unknown;

use std::{os::fd::RawFd, path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use wd_core::{Error, ErrorKind, Result};

use crate::{
    Report, Rule,
    case::RuleResult,
    device_set::DeviceRules,
    suite::{each_rule, finding},
};
use parent::Supervisor;

/// A line of JSON from the parent.
#[derive(Serialize, Deserialize)]
struct RuleRequest {
    rule: Rule,
    device: usize,
    timeout: Duration,
}

/// A line of JSON from the child.
#[derive(Serialize, Deserialize)]
struct RuleResponse {
    checked: RuleResult<String>,
    /// The usable devices, in answer to [`Rule::Load`].
    devices: Vec<DeviceRules>,
}

pub(crate) fn check(file: &Path, timeout: Duration) -> Result<Report> {
    let mut supervisor = Supervisor::new(file, timeout);
    let mut run = || {
        let RuleResponse { checked, devices } = supervisor.load()?;
        let mut findings = vec![finding(None, Rule::Load, &checked)];
        for (index, entry) in devices.iter().enumerate() {
            each_rule(entry, &mut findings, |rule| supervisor.check(rule, index))?;
        }
        if !devices.is_empty() {
            for rule in [Rule::UnknownTasks, Rule::Exit] {
                findings.push(finding(None, rule, &supervisor.check(rule, 0)?));
            }
        }
        Ok(findings)
    };
    let findings = run().map_err(|error| {
        Error::from_io(ErrorKind::Io, "cannot run a process for the plugin", error)
    })?;
    Ok(Report::new(findings, &supervisor.output))
}

/// Sleeps until one of `fds` is readable, and returns each one's events. A negative one is ignored.
#[allow(unsafe_code)]
pub(crate) fn wait_readable<const N: usize>(fds: [RawFd; N], timeout: Duration) -> [i16; N] {
    let mut fds = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let deadline = std::time::Instant::now() + timeout;
    loop {
        let left = deadline.saturating_duration_since(std::time::Instant::now());
        let millis = left.as_millis().try_into().unwrap_or(i32::MAX);
        // SAFETY: the array has that many elements.
        let count = unsafe { libc::poll(fds.as_mut_ptr(), N as libc::nfds_t, millis) };
        if count >= 0 || left.is_zero() {
            return fds.map(|fd| fd.revents);
        }
    }
}
