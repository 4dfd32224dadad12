//! How much of the work of decoding a gzip file does not spread over threads.

use std::{fs, io, path::PathBuf};

use clap::Args;
use nix::time::{ClockId, clock_gettime};
use wd_comp::{Codec, Engine, Format};

use crate::Result;

#[derive(Args)]
pub struct Options {
    file: PathBuf,
    #[arg(long)]
    threads: usize,
}

/// Prints the share of the process's CPU time that was not the workers'. It is an upper bound, since the
/// other threads help with the workers' requests while they wait.
pub fn run(options: &Options) -> Result<()> {
    let engine = Engine::builder().threads(options.threads).build()?;
    let gzip = Codec::builder(Format::Gzip).engine(&engine).build()?;
    gzip.decompress_stream(fs::File::open(&options.file)?, io::sink())?;
    let all = std::time::Duration::from(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?);
    let mut workers_ns = 0.0;
    for thread in fs::read_dir("/proc/self/task")? {
        let thread = thread?.path();
        if fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.starts_with("wd-worker")) {
            let statistics = fs::read_to_string(thread.join("schedstat"))?;
            workers_ns += statistics.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
    }
    println!("{}", 1.0 - workers_ns / all.as_nanos() as f64);
    Ok(())
}
