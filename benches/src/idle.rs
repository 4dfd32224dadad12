//! What an engine costs after its work is done.

use std::{fs, path::PathBuf, thread, time::Duration};

use clap::Args;
use nix::time::ClockId;
use wd_comp::{Buffer, Codec, Engine, Format, Request};

use crate::Result;

const BLOCK_SIZE: usize = 64 << 10;

#[derive(Args)]
pub struct Options {
    /// Data to compress first, so that the workers are running.
    file: PathBuf,
    #[arg(long)]
    threads: usize,
    #[arg(long)]
    seconds: u64,
}

/// Counts from shortly after the last completion: the kernel books a running thread's time only at
/// its next tick, so an earlier start would charge the work itself to the idle period.
pub fn cpu_time(options: &Options) -> Result<Duration> {
    let engine = Engine::builder().threads(options.threads).build()?;
    let codec = Codec::builder(Format::Gzip).engine(&engine).build()?;
    let mut requests: Vec<_> = fs::read(&options.file)?
        .chunks(BLOCK_SIZE)
        .map(|block| Request::compress(block, Buffer::with_capacity(codec.bound(block.len()))))
        .collect();
    let mut channel = codec.channel(requests.len())?;
    channel.submit_batch(&mut requests);
    while channel.wait(usize::MAX, |done| assert!(done.result.is_ok())) > 0 {}

    thread::sleep(Duration::from_millis(20));
    let before = process_cpu_time()?;
    thread::sleep(Duration::from_secs(options.seconds));
    Ok(process_cpu_time()? - before)
}

fn process_cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}
