//! wd's cost on the HiSilicon driver, with a device model that does no work.

use std::{fs, hint::black_box};

use clap::{Args, ValueEnum};
use wd_comp::{BufferPool, Codec, Engine, Format, Preference, Request, Verify, drivers::Zip};
use wd_core::uacce::{MappedQueue, System};
use wd_driver_sim::{Model, Sim};

use crate::Result;

const PAGE_SIZE: usize = 4096;
/// Enough queues that the allocator's granularity is lost among them.
const CONTEXTS: usize = 32;

#[derive(Args)]
pub struct Options {
    route: Route,
    #[arg(long)]
    batch: usize,
    /// A multiple of the batch.
    #[arg(long)]
    requests: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Route {
    /// `Codec::run`, on pool buffers.
    Sync,
    /// A channel, on pool buffers.
    Async,
    /// `Codec::compress_into`, which copies.
    Staged,
}

fn null_device() -> Result<Sim> {
    Ok(Sim::builder().device(Model::new().null(true).depth(1024).queues(1024)).build()?)
}

fn codec(sim: &Sim, contexts: usize) -> Result<Codec> {
    let engine = Engine::builder().builtin_drivers(false).driver(Zip::on(sim.clone()));
    let engine = engine.contexts(contexts).build()?;
    let codec = Codec::builder(Format::Zlib).preference(Preference::RequireHardware);
    Ok(codec.verify(Verify::Never).engine(&engine).build()?)
}

pub fn run(&Options { route, batch, requests }: &Options) -> Result<()> {
    let sim = null_device()?;
    let codec = codec(&sim, 1)?;
    let pool = BufferPool::builder(codec.bound(PAGE_SIZE), 2 * batch).build()?;
    let take = || pool.take().expect("the pool has two buffers per request");
    let new_request = || {
        let mut request = Request::compress(take(), take());
        request.src.set_len(PAGE_SIZE);
        request
    };
    match route {
        Route::Sync => {
            let mut request = new_request();
            for _ in 0..requests {
                black_box(&codec).run(&mut request)?;
            }
        }
        Route::Staged => {
            let mut request = new_request();
            for _ in 0..requests {
                black_box(&codec).compress_into(&request.src, request.dst.room_mut())?;
            }
        }
        Route::Async => {
            let mut channel = codec.channel(batch)?;
            let mut ready: Vec<_> = (0..batch).map(|_| new_request()).collect();
            for _ in 0..requests / batch {
                channel.submit_batch(&mut ready);
                while ready.len() < batch {
                    channel.poll(batch, |done| ready.push(Request::compress(done.src, done.dst)));
                }
            }
        }
    }
    let stats = codec.engine().stats();
    assert!(stats.contexts.iter().all(|context| context.totals.errors == 0), "requests failed");
    assert_eq!(sim.device(0).counters().descriptors, requests as u64, "descriptors completed");
    assert_eq!(sim.violations(), [""; 0]);
    Ok(())
}

/// The bytes that an engine adds to each queue, beyond what a bare queue of the model takes.
pub fn memory_per_queue() -> Result<f64> {
    let sim = null_device()?;
    let description = sim.devices().remove(0)?;
    let at_start = private_memory()?;
    let bare = (0..4 * CONTEXTS).map(|_| MappedQueue::open(&sim, &description));
    let bare = bare.collect::<wd_core::Result<Vec<_>>>()?;
    let with_bare = private_memory()?;
    let _codec = codec(&sim, CONTEXTS)?;
    let with_engine = private_memory()?;
    let queues = sim.device(0).counters().open_queues - bare.len() as u64;
    assert!(queues >= CONTEXTS as u64, "the engine opened only {queues} queues");
    Ok((with_engine - with_bare) / queues as f64 - (with_bare - at_start) / bare.len() as f64)
}

/// The heap and all other private, writable memory, touched or not.
fn private_memory() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmData:")?.strip_suffix("kB"));
    Ok(size.ok_or("the kernel does not report VmData")?.trim().parse::<f64>()? * 1024.0)
}
