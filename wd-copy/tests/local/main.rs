//! Copy and fill within one process.

mod checksums;
mod chunked;
mod devices;
mod dsa;
mod plain;
mod plugins;

use std::{ops::RangeInclusive, sync::Arc};

use wd_copy::{Copier, CopierBuilder, Copying, Task, drivers::CpuCopy};
use wd_core::{
    Outcome, Result,
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
};
use wd_sched::Engine;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Noise whose period is a prime, so that a misplaced piece shows.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut period = vec![0; len.min(65_521)];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut bytes = period.repeat(len.div_ceil(65_521));
    bytes.truncate(len);
    bytes
}

fn is_all(bytes: &[u8], byte: u8) -> bool {
    let page = [byte; 4096];
    bytes.chunks(page.len()).all(|chunk| chunk == &page[..chunk.len()])
}

fn on_threads(threads: usize) -> CopierBuilder {
    Copier::builder().engine(&Engine::builder().threads(threads).build().unwrap())
}

/// The CPU driver, with a hook that sees each call first.
struct Watched<F>(F);

fn watched(
    threads: usize,
    hook: impl Fn(&mut Call<'_, Copying>) + Send + Sync + 'static,
) -> CopierBuilder {
    let device = Device::Compute(Arc::new(Watched(hook)));
    let engine = Engine::builder().threads(threads).builtin_drivers(false).driver(device);
    Copier::builder().engine(&engine.build().unwrap())
}

impl<F: Send + Sync + 'static> Capabilities<Copying> for Watched<F> {
    fn info(&self) -> DeviceInfo {
        CpuCopy.info()
    }

    fn accepts(&self, setup: &(), task: Task) -> Option<RangeInclusive<usize>> {
        CpuCopy.accepts(setup, task)
    }
}

impl<F: Fn(&mut Call<'_, Copying>) + Send + Sync + 'static> Compute<Copying> for Watched<F> {
    fn run(&self, mut call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
        self.0(&mut call);
        CpuCopy.run(call)
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 60, "it never happened");
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
}
