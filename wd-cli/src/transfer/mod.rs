//! `wd send` and `wd recv`: one file, from one process to another.
//!
//! The sender always offers the file's plain bytes, which any program can receive. If the file has
//! holes, or `wd recv` has a part of it, `wd recv` answers with an [`inventory`] instead. The sender
//! then withdraws its offer, and sends [`records`].

mod assembler;
mod extents;
mod input;
mod inventory;
mod output;
mod partial;
mod permissions;
mod purpose;
mod records;
mod recv;
mod send;
mod sender;

use std::time::Duration;

use clap::Args;
pub use output::Output;
pub use permissions::SourcePermissions;
pub use recv::RecvArgs;
pub use send::SendArgs;
use wd_copy::{Engine, NetworkBuilder, Summary, Transfer};

use crate::{
    engine::{PluginArgs, print_stats},
    network::NetworkArgs,
    problem::Result,
    stdio,
};

/// The keys that match sends with receives.
const PLAIN_KEY: u64 = 0;
const INVENTORY_KEY: u64 = 1;
const RECORDS_KEY: u64 = 2;
/// How often a side that waits draws its progress and looks for a failure.
const TICK: Duration = Duration::from_millis(100);

static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

/// How many of a file's bytes did not have to travel.
#[derive(Clone, Copy, Default)]
struct Skipped {
    kept: u64,
    holes: u64,
}

/// The options of both sides.
#[derive(Debug, Args)]
struct SharedArgs {
    #[command(flatten)]
    network: NetworkArgs,
    /// CPU threads for compressed chunks [default: one per CPU]
    #[arg(short = 'p', long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    plugins: PluginArgs,
    /// Print on stderr what was moved, and what each driver did
    #[arg(long)]
    stats: bool,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
}

impl SharedArgs {
    /// Runs `work` on a new engine, whose statistics are printed whether or not it succeeds.
    fn run(
        &self,
        work: impl FnOnce(&Engine, NetworkBuilder) -> Result<(Summary, Skipped)>,
    ) -> Result<()> {
        let mut builder = self.plugins.builder()?;
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        let engine = builder.build()?;
        let result = work(&engine, self.network.builder()?.engine(&engine));
        if self.stats {
            if let Ok((Summary { bytes, chunks, wire_bytes, .. }, Skipped { kept, holes })) = result
            {
                let line = format!(
                    "transfer bytes={bytes} chunks={chunks} wire_bytes={wire_bytes} \
                     kept_bytes={kept} hole_bytes={holes}\n"
                );
                stdio::print_on_stderr(&line);
            }
            print_stats(&engine);
        }
        result.map(drop)
    }
}

/// Waits for the end, and meanwhile tells `show` how many bytes have arrived.
fn watch(mut transfer: Transfer, mut show: impl FnMut(u64)) -> wd_copy::Result<Summary> {
    loop {
        match transfer.wait_timeout(TICK) {
            Some(finished) => return finished.result,
            None => show(transfer.bytes_done()),
        }
    }
}
