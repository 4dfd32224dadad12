//! The record of broken rules.

use std::{fmt, sync::Arc};

use wd_core::wait::lock::Mutex;

/// A driver that breaks a rule in a loop must not exhaust memory.
const MAX_KEPT: usize = 10_000;

pub(crate) type Violations = Arc<Mutex<Vec<String>>>;

/// Records violations, prefixed with the name of one queue.
#[derive(Clone)]
pub(crate) struct ViolationReporter {
    pub violations: Violations,
    pub queue_name: Arc<str>,
}

impl ViolationReporter {
    #[cold]
    pub fn report(&self, what: fmt::Arguments<'_>) {
        let mut violations = self.violations.lock();
        if violations.len() < MAX_KEPT {
            log::warn!("{}: {what}", self.queue_name);
            violations.push(format!("{}: {what}", self.queue_name));
        }
    }
}

/// Evaluates to whether the rule holds, and reports it if not.
macro_rules! rule {
    ($reporter:expr, $holds:expr, $($message:tt)+) => {
        $holds || {
            $reporter.report(format_args!($($message)+));
            false
        }
    };
}
pub(crate) use rule;
