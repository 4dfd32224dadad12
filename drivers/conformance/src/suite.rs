//! Which check each rule stands for, and the order of a run.

use std::{
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
    time::Duration,
};

use wd_core::{
    Result,
    comp::Compression,
    copy::Copying,
    driver::{Device, Driver},
};

use crate::{
    Finding, Report, Rule, Verdict,
    case::{RuleFailure, RuleResult, TestedOperation, not_applicable, violation},
    device_set::{DeviceRules, DeviceSet},
    process, queues,
    tester::DeviceTester,
    threads,
};

/// After this many rules have timed out on a device, its remaining rules are skipped.
const MAX_STALLS: usize = 2;

/// The conformance suite.
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite {
    timeout: Duration,
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

impl Suite {
    /// The suite, with a timeout of 10 seconds.
    pub fn new() -> Self {
        Self { timeout: Duration::from_secs(10) }
    }

    /// How long one rule may take on one device of a plugin, up to a day. A queue that reports
    /// nothing for half as long has lost its jobs.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(86_400)) }
    }

    /// Checks the plugin in `file`. It is loaded only in child processes, which are forked copies
    /// of this one. Any thread may call this. A child that ends runs the program's `atexit` handlers.
    ///
    /// # Errors
    /// No child process could be started. Whatever is wrong with the plugin is in the report.
    pub fn check_plugin(&self, file: impl AsRef<Path>) -> Result<Report> {
        process::check(file.as_ref(), self.timeout)
    }

    /// [`check`](Self::check), for a driver that compresses.
    pub fn check_driver(&self, driver: &impl Driver<Compression>) -> Report {
        self.check(driver)
    }

    /// [`check`](Self::check), for a driver that copies and fills.
    pub fn check_copy_driver(&self, driver: &impl Driver<Copying>) -> Report {
        self.check(driver)
    }

    /// Checks each device of `driver` in this process, so a crash or a call that never returns is
    /// the caller's. A [`Device`] is a driver too.
    pub fn check<O: TestedOperation>(&self, driver: &impl Driver<O>) -> Report {
        let mut device_set = DeviceSet::default();
        device_set.add(driver);
        let mut findings = vec![finding(None, Rule::Load, &device_set.load_result())];
        for (entry, check) in &device_set.devices {
            let Ok(()) = each_rule(entry, &mut findings, |rule| {
                Ok::<_, std::convert::Infallible>(check(rule, self.timeout))
            });
        }
        Report::new(findings, &[])
    }
}

pub(crate) fn finding(device: Option<&str>, rule: Rule, checked: &RuleResult<String>) -> Finding {
    let (verdict, detail) = match checked {
        Ok(detail) => (Verdict::Passed, detail),
        Err(RuleFailure::Broken(cause) | RuleFailure::Stalled(cause)) => (Verdict::Failed, cause),
        Err(RuleFailure::NotApplicable(cause)) => (Verdict::NotApplicable, cause),
    };
    Finding::new(device, rule, verdict, detail)
}

/// Takes one device through its rules.
pub(crate) fn each_rule<E>(
    DeviceRules { name: device, rules }: &DeviceRules,
    findings: &mut Vec<Finding>,
    mut check: impl FnMut(Rule) -> Result<RuleResult<String>, E>,
) -> Result<(), E> {
    let mut stalls = 0;
    for &rule in rules {
        if stalls == MAX_STALLS {
            findings.push(Finding::new(Some(device), rule, Verdict::NotRun, "it keeps hanging"));
            continue;
        }
        let checked = check(rule)?;
        stalls += usize::from(matches!(checked, Err(RuleFailure::Stalled(_))));
        findings.push(finding(Some(device), rule, &checked));
    }
    Ok(())
}

pub(crate) fn check<O: TestedOperation>(
    device: &Device<O>,
    rule: Rule,
    timeout: Duration,
) -> RuleResult<String> {
    let tester = DeviceTester::new(device, timeout / 2);
    panic::catch_unwind(AssertUnwindSafe(|| apply(&tester, rule))).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        violation(format!("it panicked: {}", text.unwrap_or("no message")))
    })
}

fn apply<O: TestedOperation>(tester: &DeviceTester<O>, rule: Rule) -> RuleResult<String> {
    let of_queues = |test| match tester.device {
        Device::Queue(_) => Ok(test),
        Device::Compute(_) => not_applicable("it has no queues"),
    };
    let test: fn(&_, &_) -> _ = match rule {
        Rule::FullQueue => of_queues(queues::full_queue as fn(&_, &_) -> _)?,
        Rule::Batches => of_queues(queues::batches)?,
        Rule::Once => of_queues(queues::once)?,
        Rule::LateWrite => of_queues(queues::late_write)?,
        Rule::Wake => of_queues(queues::wake)?,
        Rule::Quiesce => of_queues(queues::quiesce)?,
        Rule::MovedQueue => of_queues(threads::moved_queue)?,
        Rule::Threads => threads::concurrent_use,
        _ => DeviceTester::run,
    };
    let cases = O::cases(tester.device.capabilities(), rule);
    test(tester, &cases.into_iter().map(Arc::new).collect())?;
    match tester.summary() {
        Err(RuleFailure::NotApplicable(cause)) if rule == Rule::Works => violation(cause),
        summary => summary,
    }
}
