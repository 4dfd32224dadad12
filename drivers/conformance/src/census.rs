//! The devices under test, of whichever operations.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wd_core::{Error, driver::Driver};

use crate::{
    Rule,
    case::{Checked, Subject, broken},
    suite,
};

/// A device's name in the report, and the rules for its operation.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) rules: Vec<Rule>,
}

/// Puts one device to one rule, with a timeout.
type Check = Box<dyn Fn(Rule, Duration) -> Checked<String>>;

#[derive(Default)]
pub(crate) struct Census {
    /// Those that are usable.
    pub(crate) devices: Vec<(Listed, Check)>,
    /// Why the others are not.
    causes: Vec<String>,
    absence: Option<Error>,
}

impl Census {
    pub(crate) fn add<O: Subject>(&mut self, driver: &impl Driver<O>) {
        let (found, earlier) = (driver.probe(), self.devices.len());
        if found.is_empty() {
            self.absence = driver.explain_absence();
        }
        for device in found {
            match device {
                Ok(device) => {
                    let mut name = device.capabilities().info().name;
                    // One device may serve two operations.
                    if self.devices[..earlier].iter().any(|(other, _)| other.name == name) {
                        name = format!("{name}/{}", O::LANES[0]);
                    }
                    let check = move |rule, timeout| suite::check(&device, rule, timeout);
                    self.devices.push((Listed { name, rules: O::rules() }, Box::new(check)));
                }
                Err(error) => self.causes.push(error.cause().to_owned()),
            }
        }
    }

    /// How [`Rule::Load`] went.
    pub(crate) fn loaded(&self) -> Checked<String> {
        match self.devices.len() {
            _ if !self.causes.is_empty() => broken(self.causes.join("; ")),
            0 => broken(self.absence.as_ref().map_or("no device", Error::cause)),
            1 => Ok("1 device".into()),
            count => Ok(format!("{count} devices")),
        }
    }
}
