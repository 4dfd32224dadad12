//! A test case with its validator, and the trait through which an operation supplies cases.

use std::{fmt, sync::Arc};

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

/// Checks a job's result and output, and describes any error.
pub(crate) type Validator<O> =
    dyn Fn(&Result<Outcome<O>>, &[u8]) -> Result<(), String> + Send + Sync;

/// One job, and the check of its result. The suite itself checks the memory around it.
pub struct TestCase<O: Operation> {
    pub(crate) label: String,
    pub(crate) setup: O::Setup,
    pub(crate) task: O::Task,
    pub(crate) src: Vec<u8>,
    pub(crate) room: usize,
    pub(crate) validate: Box<Validator<O>>,
}

impl<O: Operation> TestCase<O> {
    /// A job with a destination of `room` bytes. `validate` gets its result and its output, and
    /// says what is wrong with them. It is not called for a job that the device declined.
    pub fn new(
        label: impl Into<String>,
        setup: O::Setup,
        task: O::Task,
        src: Vec<u8>,
        room: usize,
        validate: impl Fn(&Result<Outcome<O>>, &[u8]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { label: label.into(), setup, task, src, room, validate: Box::new(validate) }
    }
}

impl<O: Operation> fmt::Debug for TestCase<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TestCase({}; {} bytes, room for {})", self.label, self.src.len(), self.room)
    }
}

/// Cases that several threads and queues may run at once.
pub(crate) type TestCases<O> = Vec<Arc<TestCase<O>>>;

/// An operation that the suite can test. It supplies the jobs, and the rules about memory, queues
/// and threads are the same for all.
pub trait TestedOperation: Operation {
    /// Its rules beyond those that every operation has.
    const OWN_RULES: &[Rule] = &[];

    /// The jobs that test `rule`, of those that `device` accepts. For a rule that the operation
    /// has nothing special for, they are small, all different, and should succeed.
    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Vec<TestCase<Self>>;
}

/// What each device of the operation is checked for.
pub(crate) fn rules<O: TestedOperation>() -> Vec<Rule> {
    let applies = |rule: &Rule| rule.is_for_every_device() || O::OWN_RULES.contains(rule);
    Rule::ALL.iter().copied().filter(applies).collect()
}
