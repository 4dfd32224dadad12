//! A test case with its validator, and the trait through which an operation supplies cases.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wd_core::{Operation, Outcome, Result, driver::Capabilities};

use crate::Rule;

/// Why a rule did not pass.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum RuleFailure {
    Broken(String),
    /// The device made no progress before the timeout.
    Stalled(String),
    NotApplicable(String),
}

pub(crate) type RuleResult<T = ()> = Result<T, RuleFailure>;

pub(crate) fn violation<T>(cause: impl Into<String>) -> RuleResult<T> {
    Err(RuleFailure::Broken(cause.into()))
}

pub(crate) fn not_applicable<T>(cause: impl Into<String>) -> RuleResult<T> {
    Err(RuleFailure::NotApplicable(cause.into()))
}

/// Checks a job's result and output, and describes any error. It is not called for a declined job.
pub(crate) type Validator<O> =
    dyn Fn(&Result<Outcome<O>>, &[u8]) -> Result<(), String> + Send + Sync;

pub(crate) struct TestCase<O: Operation> {
    pub(crate) label: String,
    pub(crate) setup: O::Setup,
    pub(crate) task: O::Task,
    pub(crate) src: Vec<u8>,
    pub(crate) room: usize,
    pub(crate) validate: Box<Validator<O>>,
}

pub(crate) type TestCases<O> = Vec<Arc<TestCase<O>>>;

/// An operation that the suite can test. The rules about memory, queues and threads are generic
/// over it.
pub(crate) trait TestedOperation: Operation {
    /// The rules that apply only to other operations.
    const EXCLUDED_RULES: &[Rule];

    /// What each of its devices is checked for.
    fn rules() -> Vec<Rule> {
        let applies = |rule: &Rule| rule.is_per_device() && !Self::EXCLUDED_RULES.contains(rule);
        Rule::ALL.iter().copied().filter(applies).collect()
    }

    /// The jobs that test `rule`, of those that `device` accepts. For a rule that the operation
    /// has nothing special for, they are small, all different, and should succeed.
    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> TestCases<Self>;
}
