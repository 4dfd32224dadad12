//! Workloads that `run.py` measures. Each checks its own results.

mod accelerator;
mod checking;
mod deflate;
mod direct;
mod idle;
mod idxd;
mod null_compute;
mod null_queue;
mod serial_share;
mod submit_poll;
mod sum;
mod sync_calls;
mod vector_calls;

use clap::Parser;
use wd_comp::Format;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Workload {
    /// Print the name of every format.
    Formats,
    /// Make sync calls, through wd or straight to the codec library.
    Sync(sync_calls::Options),
    /// Print the seconds of one call of `compress` or `decompress` on a page.
    Calls(vector_calls::Options),
    /// Print the seconds that gzip compressors take on one thread, and the bytes that they write.
    Deflate(deflate::Options),
    /// Make sync calls on a driver that does nothing.
    NullCalls(null_compute::Options),
    /// Submit and poll batches on a driver that does nothing.
    SubmitPoll(submit_poll::Options),
    /// Make requests through the HiSilicon driver, on a model that does no work.
    Accelerator(accelerator::Options),
    /// Make requests through the DSA or IAA driver, on a model that does no work.
    Idxd(idxd::Options),
    /// Print the CPU and wall milliseconds of a copy by memcpy, and by DSA on its model.
    DsaCopy(idxd::CopyOptions),
    /// Print the bytes that an engine takes per accelerator queue, beyond its mappings.
    QueueMemory,
    /// Print the CPU seconds per GB with and without checking, on a model of the device.
    Checking(checking::Options),
    /// Print the CPU seconds that an engine uses while it has no work.
    Idle(idle::Options),
    /// Print the share of the CPU time of decoding a gzip file that does not spread over threads.
    SerialShare(serial_share::Options),
    /// Print the GB/s of checksums and of copies with one, through wd and without it.
    Sum(sum::Options),
}

fn main() -> Result<()> {
    match Workload::parse() {
        Workload::Formats => Format::ALL.iter().for_each(|format| println!("{format}")),
        Workload::Sync(options) => sync_calls::run(&options)?,
        Workload::Calls(options) => println!("{}", vector_calls::run(&options)?),
        Workload::Deflate(options) => deflate::run(&options)?,
        Workload::NullCalls(options) => null_compute::run(&options)?,
        Workload::SubmitPoll(options) => submit_poll::run(&options)?,
        Workload::Accelerator(options) => accelerator::run(&options)?,
        Workload::Idxd(options) => idxd::run(&options)?,
        Workload::DsaCopy(options) => idxd::copy_times(&options)?,
        Workload::QueueMemory => println!("{}", accelerator::memory_per_queue()?),
        Workload::Checking(options) => checking::run(&options)?,
        Workload::SerialShare(options) => serial_share::run(&options)?,
        Workload::Sum(options) => sum::run(&options)?,
        Workload::Idle(options) => println!("{}", idle::cpu_time(&options)?.as_secs_f64()),
    }
    Ok(())
}
