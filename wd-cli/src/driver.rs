//! `wd driver`: tools for those who write a driver.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand};
use wd_conformance::Suite;

use crate::{
    problem::{Problem, Result},
    stdio,
};

#[derive(Debug, Subcommand)]
pub enum DriverCommand {
    /// Run the conformance suite on a plugin; exit with 1 unless it passes
    Check(CheckArgs),
}

#[derive(Debug, Args)]
pub struct CheckArgs {
    /// The plugin
    #[arg(value_name = "FILE.so")]
    file: PathBuf,
    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,
    /// How long one rule may take on one device
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds =
        text.trim().parse().ok().and_then(|value| Duration::try_from_secs_f64(value).ok());
    seconds.filter(|time| !time.is_zero()).ok_or("it must be a number of seconds above 0")
}

impl DriverCommand {
    pub fn run(&self) -> Result<()> {
        let Self::Check(CheckArgs { file, json, timeout }) = self;
        let report = Suite::new().timeout(*timeout).check_plugin(file)?;
        for line in &report.output {
            stdio::print_on_stderr(&format!("plugin: {line}\n"));
        }
        if *json {
            let text =
                serde_json::to_string(&report).map_err(|error| Problem::error(file, error))?;
            stdio::print(&(text + "\n"))?;
        } else {
            stdio::print(&report.to_string())?;
        }
        match report.failures().next() {
            None => Ok(()),
            Some(first) => {
                Err(Problem::error(file, format_args!("it fails {}: {}", first.rule, first.detail)))
            }
        }
    }
}
