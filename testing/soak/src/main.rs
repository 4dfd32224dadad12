//! Runs every kind of work at once under faults, and checks bytes, progress and resources.
//! docs/internals/soak.md describes it.

mod check;
mod data;
mod evaluate;
mod heap;
mod report;
mod run;
mod sample;
mod stats;
mod testbed;
mod watchdog;
mod work;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, builder::PossibleValuesParser, value_parser};

use crate::{watchdog::Watchdog, work::WORKLOADS};

/// Runs every kind of work at once under faults, and checks bytes, progress and resources.
#[derive(Parser)]
struct Options {
    /// How long to work; the pauses for samples come on top
    #[arg(long, default_value_t = 1800, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Threads that call wd; the kinds of work are dealt out among them
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    threads: u16,
    /// Fixes each thread's choices, but not how the threads interleave
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use tcp on 127.0.0.1 beside shared memory; needs libfabric
    #[arg(long)]
    tcp: bool,
    /// Leave out the faults that quarantine memory, so that a slow leak shows
    #[arg(long)]
    no_quarantine: bool,
    /// Only these kinds of work, to narrow a failure down
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(WORKLOADS.map(|kind| kind.name)))]
    only: Vec<String>,
    /// Seconds without progress after which a thread counts as hung
    #[arg(long, default_value_t = 120)]
    patience: u64,
}

fn main() -> ExitCode {
    let options = Options::parse();
    heap::fix_thresholds();
    let watchdog = Watchdog::default();
    watchdog.end_process_on_stall(Duration::from_secs(options.patience));
    let failures = match run::soak(&options, &watchdog) {
        Ok(results) => {
            report::totals(&results);
            evaluate::failures(&results)
        }
        Err(error) => vec![error.to_string()],
    };
    failures.iter().for_each(|failure| eprintln!("FAILED: {failure}"));
    if !failures.is_empty() {
        return ExitCode::FAILURE;
    }
    println!("\nPassed");
    ExitCode::SUCCESS
}
