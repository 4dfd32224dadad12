//! `wd devices`: what this machine has, and why a device cannot be used.

mod check;
mod report;
mod table;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use clap::Args;
use serde::Serialize;
use wd_comp::Engine;
use wd_core::{Topology, uacce::Kernel};

use crate::{
    problem::{Problem, Result},
    stdio,
};
use check::Examination;
use report::Report;

#[derive(Debug, Args)]
pub struct DevicesArgs {
    /// Test each usable device against the CPU and print a report; exit with 1 unless all pass
    #[arg(long)]
    check: bool,
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

impl DevicesArgs {
    pub fn run(&self) -> Result<()> {
        let kernel = Kernel::new();
        if self.check {
            let examination = Examination::run(&kernel, || kernel.absence().into())?;
            self.print(&examination)?;
            return if examination.passed {
                Ok(())
            } else {
                Err(Problem::Error(examination.summary()))
            };
        }
        let threads = Engine::builder().builtin_drivers(false).build()?.threads();
        self.print(&Report::gather(threads, &Topology::load(), &kernel))
    }

    fn print(&self, report: &(impl Display + Serialize)) -> Result<()> {
        if !self.json {
            return stdio::print(&report.to_string());
        }
        let json = serde_json::to_string(report).map_err(|error| Problem::Error(error.to_string()));
        stdio::print(&(json? + "\n"))
    }
}
