//! `wd devices`: what this machine has, and why a device cannot be used.

mod check;
mod idxd;
mod plugins;
mod report;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use clap::Args;
use serde::Serialize;
use wd_comp::drivers::Cpu;
use wd_core::{Topology, uacce::Kernel};

use crate::{
    engine::PluginArgs,
    problem::{Problem, Result},
    stdio,
};
use check::CheckReport;
use plugins::Plugins;
use report::Report;

#[derive(Debug, Args)]
pub struct DevicesArgs {
    /// Test each usable device against the CPU and print a report; exit with 1 unless all pass
    #[arg(long, conflicts_with = "plugin")]
    check: bool,
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    plugins: PluginArgs,
}

impl DevicesArgs {
    pub fn run(&self) -> Result<()> {
        let (kernel, idxd) = (Kernel::new(), wd_core::idxd::Kernel::new());
        if self.check {
            let check_report = CheckReport::run(&kernel, &idxd, || kernel.absence().into())?;
            self.print(&check_report)?;
            return if check_report.passed {
                Ok(())
            } else {
                Err(Problem::Error(check_report.summary()))
            };
        }
        // Setting the number of contexts keeps WD_COMP_CTX_NUM from hiding a device.
        let builder = self.plugins.builder()?.builtin_drivers(false).driver(Cpu).contexts(1);
        let engine = builder.build()?;
        // Count the free queues before the plugins open any.
        let report = Report::gather(engine.threads(), &Topology::load(), &kernel, &idxd);
        self.print(&report.with_plugins(Plugins::load(&engine)?))
    }

    fn print(&self, report: &(impl Display + Serialize)) -> Result<()> {
        if !self.json {
            return stdio::print(&report.to_string());
        }
        let json = serde_json::to_string(report).map_err(|error| Problem::Error(error.to_string()));
        stdio::print(&(json? + "\n"))
    }
}
