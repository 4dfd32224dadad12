//! `wd bench`: measurements of this machine.

mod comp;
mod output;

use clap::Subcommand;

use crate::problem::Result;

#[derive(Debug, Subcommand)]
pub enum Bench {
    /// Measure compression: sync calls, an async channel and whole streams
    Comp(comp::CompArgs),
}

impl Bench {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Comp(args) => comp::run(args),
        }
    }
}
