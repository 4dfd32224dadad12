//! How every benchmark prints its report.

use std::fmt::Display;

use clap::Args;
use serde::Serialize;

use crate::{
    problem::{Problem, Result},
    stdio,
};

#[derive(Debug, Args)]
pub struct OutputArgs {
    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,
}

impl OutputArgs {
    pub fn print(&self, report: &(impl Display + Serialize)) -> Result<()> {
        if !self.json {
            return stdio::print(&report.to_string());
        }
        let json = serde_json::to_string(report).map_err(|error| Problem::Error(error.to_string()));
        stdio::print(&(json? + "\n"))
    }
}
