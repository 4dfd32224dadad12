//! `wd ctl fault`.

use clap::{Args, Subcommand};
use wd_remote::control::{FaultChange, FaultRule};

use super::target::TargetArgs;
use crate::problem::Result;

#[derive(Debug, Subcommand)]
pub enum FaultCommand {
    /// Give a point a rule; it acts while injection is on
    Set {
        #[command(flatten)]
        rule: RuleArgs,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Switch injection on
    On(TargetArgs),
    /// Switch injection off; the rules stay
    Off(TargetArgs),
    /// Remove every rule
    Clear(TargetArgs),
}

#[derive(Debug, Args)]
pub struct RuleArgs {
    /// The point's name or decimal number
    point: String,
    /// Fire on X of Y candidate visits
    #[arg(long, value_name = "X/Y", value_parser = parse_fraction, default_value = "1/1")]
    probability: (u32, u32),
    /// Make only every N-th visit a candidate
    #[arg(long, value_name = "N", default_value_t = 1)]
    interval: u32,
    /// Stop after N firings; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_faults: u64,
    /// A number for the point to read
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    err_code: i32,
    /// Text for the point to read
    #[arg(long, value_name = "TEXT")]
    argument: Option<String>,
}

impl FaultCommand {
    pub fn run(&self) -> Result<()> {
        let (change, target) = match self {
            Self::Set { rule, target } => (FaultChange::Set(rule.rule()), target),
            Self::On(target) => (FaultChange::On, target),
            Self::Off(target) => (FaultChange::Off, target),
            Self::Clear(target) => (FaultChange::Clear, target),
        };
        target.ask(|members| members.change_faults(&change))
    }
}

impl RuleArgs {
    fn rule(&self) -> FaultRule {
        let mut rule = FaultRule::new(&self.point);
        (rule.probability, rule.interval) = (self.probability, self.interval);
        (rule.max_faults, rule.err_code) = (self.max_faults, self.err_code);
        rule.argument = self.argument.clone();
        rule
    }
}

fn parse_fraction(text: &str) -> std::result::Result<(u32, u32), &'static str> {
    let parts = text.split_once('/');
    let fraction = parts.and_then(|(x, y)| x.trim().parse().ok().zip(y.trim().parse().ok()));
    fraction.filter(|&(x, y)| x <= y && y > 0).ok_or("expected a fraction up to 1, such as 1/10")
}
