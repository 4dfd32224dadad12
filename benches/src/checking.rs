//! The CPU time that checking a device's results takes, on the model of the HiSilicon device.

use std::{fs, path::PathBuf, time::Duration};

use clap::Args;
use nix::time::{ClockId, clock_gettime};
use wd_comp::{
    Buffer, Codec, Engine, Format, Preference, Request, Verify, WaitMode,
    drivers::{Cpu, Zip},
};
use wd_driver_sim::{Model, Sim};

use crate::Result;

#[derive(Args)]
pub struct Options {
    format: Format,
    file: PathBuf,
    #[arg(long)]
    block: usize,
}

/// Prints, for compressing and then decompressing, the calling thread's CPU seconds per GB: on the
/// CPU driver, on the device unchecked, and on the device checked. The model has a thread of its
/// own, whose time stands for the device's.
pub fn run(&Options { format, ref file, block }: &Options) -> Result<()> {
    let sim = Sim::builder().device(Model::new()).build()?;
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim)).driver(Cpu);
    // Time spent spinning would depend on the model's speed.
    let engine = engine.wait_mode(WaitMode::Sleep).build()?;
    let codec = |preference, verify| {
        Codec::builder(format).engine(&engine).preference(preference).verify(verify).build()
    };
    let codecs = [
        codec(Preference::CpuOnly, Verify::Never)?,
        codec(Preference::RequireHardware, Verify::Never)?,
        codec(Preference::RequireHardware, Verify::Always)?,
    ];
    let data = fs::read(file)?;
    let mut packing = Request::compress(Vec::new(), Buffer::with_capacity(format.bound(block)));
    let mut unpacking = Request::decompress(Vec::new(), Buffer::with_capacity(block));
    let mut times = [[Duration::ZERO; 3]; 2];
    for plain in data.chunks(block) {
        for (index, codec) in codecs.iter().enumerate() {
            packing.src = plain.into();
            times[0][index] += cpu_time(codec, &mut packing)?;
            unpacking.src = (*packing.dst).into();
            times[1][index] += cpu_time(codec, &mut unpacking)?;
            assert!(*unpacking.dst == *plain, "a block came back changed");
        }
    }
    for time in times.as_flattened() {
        println!("{}", time.as_secs_f64() * 1e9 / data.len() as f64);
    }
    Ok(())
}

fn cpu_time(codec: &Codec, request: &mut Request) -> Result<Duration> {
    let before = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)?;
    codec.run(request)?;
    Ok((clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID)? - before).into())
}
