//! wd's cost on the DSA and IAA drivers, on their model.

use std::{hint::black_box, time::Instant};

use clap::{Args, ValueEnum};
use nix::time::{ClockId, clock_gettime};
use wd_comp::{Buffer, Engine, Format, Preference, Verify, drivers::Iaa};
use wd_copy::{Copier, drivers::Dsa};
use wd_core::{
    Operation, Request,
    comp::{Setup, Task},
    copy,
    driver::Driver,
    sum::{self, Algorithm},
};
use wd_driver_sim::{IdxdModel, IdxdSim};
use wd_sched::SessionOptions;
use wd_sum::drivers::DsaSum;

use crate::Result;

const PAGE_SIZE: usize = 4096;

#[derive(Args)]
pub struct Options {
    case: Case,
    /// With 0, sync calls.
    #[arg(long)]
    batch: usize,
    /// A multiple of the batch.
    #[arg(long)]
    requests: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    Copy,
    Crc32c,
    /// gzip at level 1.
    Fixed,
    /// gzip at level 6. The code is built for about 200 symbols.
    Dynamic,
    /// Raw deflate, since a null device's checksums are wrong.
    Decompress,
}

pub fn run(options: &Options) -> Result<()> {
    let models = [IdxdModel::dsa(), IdxdModel::iaa()].map(|model| model.null(true));
    let sim = models.into_iter().fold(IdxdSim::builder(), |sim, it| sim.device(it)).build()?;
    let (iaa, mut gzip) = (Iaa::on(sim.clone()), Setup::new(Format::Gzip));
    match options.case {
        Case::Copy => make_requests(options, Dsa::on(sim.clone()), (), copy::Task::COPY),
        Case::Crc32c => {
            make_requests(options, DsaSum::on(sim.clone()), (), sum::Task::new(Algorithm::Crc32c))
        }
        Case::Fixed => {
            gzip.level = 1;
            make_requests(options, iaa, gzip, Task::Compress)
        }
        Case::Dynamic => make_requests(options, iaa, gzip, Task::Compress),
        Case::Decompress => {
            make_requests(options, iaa, Setup::new(Format::Deflate), Task::Decompress)
        }
    }?;
    let descriptors: u64 = sim.devices().iter().map(|device| device.counters().descriptors).sum();
    let each = if matches!(options.case, Case::Dynamic | Case::Decompress) { 2 } else { 1 };
    assert_eq!(descriptors, each * options.requests as u64, "descriptors completed");
    assert_eq!(sim.violations(), [""; 0]);
    Ok(())
}

fn make_requests<O: Operation>(
    &Options { batch, requests, .. }: &Options,
    driver: impl Driver<O>,
    setup: O::Setup,
    task: O::Task,
) -> Result<()> {
    let engine = Engine::builder().builtin_drivers(false).driver(driver).contexts(1).build()?;
    let mut options = SessionOptions::default();
    (options.preference, options.verify) = (Preference::RequireHardware, Verify::Never);
    let session = engine.session::<O>(setup, options, |_| Ok(Vec::new()))?;
    let new_request =
        || Request::new(task, vec![0; PAGE_SIZE], Buffer::with_capacity(2 * PAGE_SIZE));
    if batch == 0 {
        let mut request = new_request();
        for _ in 0..requests {
            black_box(&session).run(&mut request)?;
        }
    } else {
        let mut channel = session.channel(batch)?;
        let mut ready: Vec<_> = (0..batch).map(|_| new_request()).collect();
        for _ in 0..requests / batch {
            channel.submit_batch(&mut ready);
            while ready.len() < batch {
                channel.poll(batch, |done| ready.push(Request::new(task, done.src, done.dst)));
            }
        }
    }
    assert!(engine.stats().contexts.iter().all(|it| it.totals.errors == 0), "requests failed");
    Ok(())
}

#[derive(Args)]
pub struct CopyOptions {
    queue: Queue,
    #[arg(long)]
    size: usize,
    #[arg(long)]
    rounds: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Queue {
    Shared,
    /// With 16 entries, fewer than the copy has pieces.
    Dedicated,
}

/// `Copier::run` does all of wd's work on the calling thread, and the model does the device's on another.
pub fn copy_times(&CopyOptions { queue, size, rounds }: &CopyOptions) -> Result<()> {
    let model = match queue {
        Queue::Shared => IdxdModel::dsa(),
        Queue::Dedicated => IdxdModel::dsa().dedicated_queue(16),
    };
    let sim = IdxdSim::builder().device(model).build()?;
    let engine = Engine::builder().builtin_drivers(false).driver(Dsa::on(sim.clone())).build()?;
    let copier = Copier::builder().preference(Preference::RequireHardware).verify(Verify::Never);
    let copier = copier.engine(&engine).build()?;
    let mut request = Request::new(copy::Task::COPY, vec![1; size], vec![2; size]);
    let cpu_time =
        || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(std::time::Duration::from);
    let mut times = [const { Vec::new() }; 3];
    for round in 0..rounds {
        let before = cpu_time()?;
        black_box(request.dst.room_mut()).copy_from_slice(&request.src);
        times[0].push(cpu_time()? - before);

        request.src.fill(round as u8);
        let (before, started) = (cpu_time()?, Instant::now());
        copier.run(&mut request)?;
        times[1].push(cpu_time()? - before);
        times[2].push(started.elapsed());
        assert!(*request.dst == *request.src, "the copy is wrong");
    }
    assert_eq!(sim.violations(), [""; 0]);
    for mut times in times {
        times.sort();
        println!("{}", times[rounds / 2].as_secs_f64() * 1e3);
    }
    Ok(())
}
