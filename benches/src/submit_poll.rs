//! The scheduler's own cost for async requests.

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use wd_comp::{Buffer, Codec, Engine, Format, Request, Verify};
use wd_core::driver::Device;

use crate::{Result, null_queue::NullDevice};

const PAGE_SIZE: usize = 4096;

#[derive(Args)]
pub struct Options {
    #[arg(long)]
    contexts: usize,
    #[arg(long)]
    batch: usize,
    /// The same driver as a plugin.
    #[arg(long)]
    plugin: Option<PathBuf>,
    /// A multiple of the batch.
    #[arg(long)]
    requests: usize,
}

pub fn run(&Options { contexts, batch, ref plugin, requests }: &Options) -> Result<()> {
    let engine = Engine::builder().builtin_drivers(false).contexts(contexts);
    let engine = match plugin {
        Some(file) => engine.plugin(file),
        None => engine.driver(Device::Queue(Arc::new(NullDevice))),
    };
    let engine = engine.build()?;
    let codec = Codec::builder(Format::Gzip).verify(Verify::Never).engine(&engine).build()?;
    let mut channel = codec.channel(batch)?;
    let new_request =
        |_| Request::compress(vec![0; PAGE_SIZE], Buffer::with_capacity(codec.bound(PAGE_SIZE)));
    let mut ready: Vec<_> = (0..batch).map(new_request).collect();

    for _ in 0..requests / batch {
        channel.submit_batch(&mut ready);
        while ready.len() < batch {
            channel.poll(batch, |done| ready.push(Request::compress(done.src, done.dst)));
        }
    }

    let totals: Vec<_> = engine.stats().contexts.iter().map(|context| context.totals).collect();
    let succeeded: u64 = totals.iter().map(|total| total.requests - total.errors).sum();
    assert_eq!(succeeded, requests as u64, "requests that the driver completed");
    assert_eq!(totals.iter().filter(|total| total.requests > 0).count(), contexts, "contexts used");
    Ok(())
}
