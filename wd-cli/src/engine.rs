//! The options that make an engine, shared by every subcommand that runs one.

use clap::Args;
use wd_comp::Engine;

use crate::{problem::Result, stdio};

#[derive(Debug, Args)]
pub struct EngineArgs {
    /// CPU threads [default: one per CPU]
    #[arg(short = 'p', long, value_name = "N")]
    threads: Option<usize>,
    /// Print on stderr what each driver did
    #[arg(long)]
    stats: bool,
}

impl EngineArgs {
    /// Runs `work` on a new engine. Statistics are printed whether or not it succeeds.
    pub fn run(&self, work: impl FnOnce(&Engine) -> Result<()>) -> Result<()> {
        let mut builder = Engine::builder();
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        let engine = builder.build()?;
        let result = work(&engine);
        if self.stats {
            print_stats(&engine);
        }
        result
    }
}

fn print_stats(engine: &Engine) {
    for (driver, totals) in engine.stats().by_driver() {
        stdio::print_on_stderr(&format!(
            "engine={driver} requests={} bytes_in={} bytes_out={} errors={}\n",
            totals.requests, totals.bytes_in, totals.bytes_out, totals.errors
        ));
    }
}
