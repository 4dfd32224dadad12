//! What a check found.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Rule;

/// How one rule went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was put to the test, and held.
    Passed,
    /// It was broken, or the plugin crashed or hung meanwhile.
    Failed,
    /// The device offers nothing that it could be tested on.
    NotApplicable,
    /// Earlier failures made it pointless to try.
    NotRun,
}

/// One rule on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The device's name, or `None` for a rule about the whole driver.
    pub device: Option<String>,
    /// The rule.
    pub rule: Rule,
    /// How it went.
    pub verdict: Verdict,
    /// What was done, or what went wrong. It has no control characters.
    pub detail: String,
}

/// All findings. It displays as a line for each, and a summary.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use = "a failed rule shows only in the report"]
#[non_exhaustive]
pub struct Report {
    passed: bool,
    /// In the order of checking.
    pub findings: Vec<Finding>,
    /// The last lines that a plugin printed, without control characters.
    pub output: Vec<String>,
}

impl Finding {
    pub(crate) fn new(device: Option<&str>, rule: Rule, verdict: Verdict, detail: &str) -> Self {
        Self { device: device.map(printable), rule, verdict, detail: printable(detail) }
    }
}

impl Report {
    pub(crate) fn new(findings: Vec<Finding>, output: &[u8]) -> Self {
        let is_fine =
            |one: &Finding| matches!(one.verdict, Verdict::Passed | Verdict::NotApplicable);
        let output = String::from_utf8_lossy(output).lines().map(printable).collect();
        Self { passed: findings.iter().all(is_fine), findings, output }
    }

    /// Whether every rule that applies has held.
    pub fn passed(&self) -> bool {
        self.passed
    }

    /// The findings whose verdict is [`Verdict::Failed`].
    pub fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.verdict == Verdict::Failed)
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "ok",
            Self::Failed => "FAILED",
            Self::NotApplicable => "n/a",
            Self::NotRun => "not run",
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.findings.iter().filter_map(|finding| finding.device.as_ref());
        let width = names.map(String::len).max().unwrap_or(1);
        for Finding { device, rule, verdict, detail } in &self.findings {
            let device = device.as_deref().unwrap_or("-");
            writeln!(f, "{verdict:7}  {device:width$}  {rule:13}  {detail}")?;
        }
        let count = |verdict| self.findings.iter().filter(|one| one.verdict == verdict).count();
        writeln!(
            f,
            "{}: {} ok, {} broken, {} not applicable, {} not run",
            if self.passed { "passed" } else { "FAILED" },
            count(Verdict::Passed),
            count(Verdict::Failed),
            count(Verdict::NotApplicable),
            count(Verdict::NotRun),
        )
    }
}
