//! The devices under test, of any operation.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wd_core::{Error, driver::Driver};

use crate::{
    Rule,
    case::{self, RuleResult, TestedOperation, violation},
    suite,
};

/// A device's name in the report, and the rules for its operation.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeviceRules {
    pub(crate) name: String,
    pub(crate) rules: Vec<Rule>,
}

/// Checks one rule on one device, with a timeout.
type RuleRunner = Box<dyn Fn(Rule, Duration) -> RuleResult<String>>;

#[derive(Default)]
pub(crate) struct DeviceSet {
    /// The usable devices.
    pub(crate) devices: Vec<(DeviceRules, RuleRunner)>,
    /// The cause for each device that cannot be used.
    probe_errors: Vec<String>,
    absence: Option<Error>,
}

impl DeviceSet {
    pub(crate) fn add<O: TestedOperation>(&mut self, driver: &impl Driver<O>) {
        let (found, earlier) = (driver.probe(), self.devices.len());
        if found.is_empty() {
            self.absence = driver.explain_absence();
        }
        for device in found {
            match device {
                Ok(device) => {
                    let mut name = device.capabilities().info().name;
                    // One device may serve several operations.
                    if self.devices[..earlier].iter().any(|(other, _)| other.name == name) {
                        name = format!("{name}/{}", O::LANES[0]);
                    }
                    let check = move |rule, timeout| suite::check(&device, rule, timeout);
                    self.devices
                        .push((DeviceRules { name, rules: case::rules::<O>() }, Box::new(check)));
                }
                Err(error) => self.probe_errors.push(error.cause().to_owned()),
            }
        }
    }

    /// The result of [`Rule::Load`].
    pub(crate) fn load_result(&self) -> RuleResult<String> {
        match self.devices.len() {
            _ if !self.probe_errors.is_empty() => violation(self.probe_errors.join("; ")),
            0 => violation(self.absence.as_ref().map_or("no device", Error::cause)),
            1 => Ok("1 device".into()),
            count => Ok(format!("{count} devices")),
        }
    }
}
