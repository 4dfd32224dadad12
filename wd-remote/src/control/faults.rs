//! Remote control of a server's fault injection.

use serde::{Deserialize, Serialize};
use wd_core::fault::{self, Rule, Selector};

/// A change to a server's [fault injection](wd_core::fault).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FaultChange {
    /// Turns the switch on.
    On,
    /// Turns it off. The rules stay.
    Off,
    /// Removes every rule.
    Clear,
    /// Gives a point a rule in place of any earlier one.
    Set(FaultRule),
}

/// A point and its [`Rule`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FaultRule {
    /// A name, or a decimal number.
    pub point: String,
    /// See [`Rule::probability`].
    pub probability: (u32, u32),
    /// See [`Rule::interval`].
    pub interval: u32,
    /// See [`Rule::max_faults`].
    pub max_faults: u64,
    /// See [`Rule::err_code`].
    pub err_code: i32,
    /// See [`Rule::argument`].
    pub argument: Option<String>,
}

impl FaultRule {
    /// A rule that always fires.
    pub fn new(point: &str) -> Self {
        let point = point.into();
        Self { point, probability: (1, 1), interval: 1, max_faults: 0, err_code: 0, argument: None }
    }

    fn set(self) {
        let Self { point, probability: (x, y), interval, max_faults, err_code, argument } = self;
        let rule = Rule::new().probability(x, y).interval(interval).max_faults(max_faults);
        let rule = argument.into_iter().fold(rule.err_code(err_code), Rule::argument);
        let number = point.trim().parse::<u32>();
        fault::set(number.map_or_else(|_| Selector::from(&*point), Selector::from), rule);
    }
}

impl FaultChange {
    pub(super) fn apply(self) {
        match self {
            Self::On => fault::enable(),
            Self::Off => fault::disable(),
            Self::Clear => fault::clear_all(),
            Self::Set(rule) => rule.set(),
        }
    }
}
