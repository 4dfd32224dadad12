//! Sync calls on a compute driver that touches no data.

use std::{hint::black_box, ops::RangeInclusive, path::PathBuf, sync::Arc};

use clap::Args;
use wd_comp::{Codec, Engine, Format, Verify};
use wd_core::{
    Outcome,
    comp::{Compression, Setup, Task},
    driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo},
};

use crate::Result;

#[derive(Args)]
pub struct Options {
    /// The same driver as a plugin, with the CPU driver behind it.
    #[arg(long)]
    plugin: Option<PathBuf>,
    #[arg(long)]
    requests: usize,
}

struct Null;

impl Capabilities<Compression> for Null {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("null", "null", DeviceClass::Cpu)
    }

    fn accepts(&self, _: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        (task == Task::Compress).then_some(0..=usize::MAX)
    }
}

impl Compute<Compression> for Null {
    fn run(&self, call: Call<'_, Compression>) -> wd_core::Result<Outcome<Compression>> {
        Ok(Outcome::new(call.src.len(), 0))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let engine = match &options.plugin {
        Some(file) => Engine::builder().plugin(file),
        None => Engine::builder().builtin_drivers(false).driver(Device::Compute(Arc::new(Null))),
    };
    let codec =
        Codec::builder(Format::Gzip).verify(Verify::Never).engine(&engine.build()?).build()?;
    let (src, mut dst) = ([0; 4096], [0; 8192]);
    for _ in 0..options.requests {
        let written = black_box(&codec).compress_into(black_box(&src), black_box(&mut dst))?;
        assert_eq!(written, 0, "the bytes that the null driver wrote");
    }
    Ok(())
}
