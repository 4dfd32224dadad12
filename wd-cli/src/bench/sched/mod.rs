//! `wd bench sched`: the scheduler on model devices that only let time pass.

mod choice;
mod priority;
mod rates;
mod report;
pub(super) mod rig;

use std::time::Duration;

use clap::Args;
use report::Report;

use super::{output::OutputArgs, parse_seconds};
use crate::problem::Result;

/// The timed parts of all the cases, with the two of the priority case counting double.
const TIMINGS: u32 = 16;

#[derive(Debug, Args)]
pub struct SchedArgs {
    /// Roughly how long to run
    #[arg(long, default_value = "16", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &SchedArgs) -> Result<()> {
    let time = args.seconds / TIMINGS;
    args.output.print(&Report {
        simulated: true,
        scaling: rates::scaling(time)?,
        uneven: rates::uneven(time)?,
        hybrid: rates::hybrid(time)?,
        priority: priority::measure(2 * time)?,
        choice: choice::measure(time / 3)?,
    })
}
