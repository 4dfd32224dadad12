//! A job with the means to judge its result, and what an operation must supply.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wd_core::{Operation, Outcome, Result, driver::Capabilities};

use crate::Rule;

/// Why a rule did not pass.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Stop {
    Broken(String),
    /// The device kept us waiting in vain.
    Stalled(String),
    NotApplicable(String),
}

pub(crate) type Checked<T = ()> = Result<T, Stop>;

pub(crate) fn broken<T>(cause: impl Into<String>) -> Checked<T> {
    Err(Stop::Broken(cause.into()))
}

pub(crate) fn not_applicable<T>(cause: impl Into<String>) -> Checked<T> {
    Err(Stop::NotApplicable(cause.into()))
}

/// Says what is wrong with a result and its output. It never sees a job that was declined.
pub(crate) type Judge<O> = dyn Fn(&Result<Outcome<O>>, &[u8]) -> Result<(), String> + Send + Sync;

pub(crate) struct Case<O: Operation> {
    pub(crate) label: String,
    pub(crate) setup: O::Setup,
    pub(crate) task: O::Task,
    pub(crate) src: Vec<u8>,
    pub(crate) room: usize,
    pub(crate) judge: Box<Judge<O>>,
}

pub(crate) type Cases<O> = Vec<Arc<Case<O>>>;

/// An operation that the suite knows. The rules about memory, queues and threads need no more.
pub(crate) trait Subject: Operation {
    /// The rules that are about other operations.
    const FOREIGN_RULES: &[Rule];

    /// What each of its devices is checked for.
    fn rules() -> Vec<Rule> {
        let applies = |rule: &Rule| rule.is_per_device() && !Self::FOREIGN_RULES.contains(rule);
        Rule::ALL.iter().copied().filter(applies).collect()
    }

    /// The jobs that test `rule`, of those that `device` accepts. For a rule that the operation
    /// has nothing special for, they are small, all different, and should succeed.
    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Cases<Self>;
}
