//! `wd devices`: what this machine has, and why a device cannot be used.

mod report;
mod table;
#[cfg(test)]
mod tests;

use clap::Args;
use wd_comp::Engine;
use wd_core::{Topology, uacce::Kernel};

use crate::{
    problem::{Problem, Result},
    stdio,
};
use report::Report;

#[derive(Debug, Args)]
pub struct DevicesArgs {
    /// Print one JSON object in place of the tables
    #[arg(long)]
    json: bool,
}

impl DevicesArgs {
    pub fn run(&self) -> Result<()> {
        let threads = Engine::builder().builtin_drivers(false).build()?.threads();
        let report = Report::gather(threads, &Topology::load(), &Kernel::new());
        if !self.json {
            return stdio::print(&report.to_string());
        }
        let json =
            serde_json::to_string(&report).map_err(|error| Problem::Error(error.to_string()));
        stdio::print(&(json? + "\n"))
    }
}
