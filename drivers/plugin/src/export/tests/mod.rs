//! Drivers exported, and read back by the loader.

mod copying;
mod faulty;
mod summing;

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use wd_core::{
    ErrorKind, Operation, Outcome, Result,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Capabilities, Compute, Device, Done, Job, Queue},
};
use wd_driver_cpu::Cpu;
use wd_driver_hisi::Zip;
use wd_driver_sim::{Model, Sim};

use crate::{
    abi, compute, entry_point,
    operation::AbiOperation,
    queue::ForeignDevice,
    tables::{self, DeviceOps},
};

type Answer = Result<Outcome<Compression>>;

fn load(entry: abi::Entry) -> Result<Vec<Device<Compression>>, String> {
    load_as(entry)
}

fn load_as<O: AbiOperation>(entry: abi::Entry) -> Result<Vec<Device<O>>, String> {
    // SAFETY: the macro's entry points keep the header's rules.
    let (_, device_entries) = unsafe { tables::read(entry) }?;
    let devices = device_entries.into_iter().map(|device_entry| match device_entry.shape {
        DeviceOps::Compute(run) => compute::device(device_entry, run),
        DeviceOps::Queue { ops, .. } => {
            Device::Queue(Arc::new(ForeignDevice { device_entry, ops, claimed: None }))
        }
    });
    Ok(devices.collect())
}

fn load_compute(entry: abi::Entry) -> Arc<dyn Compute<Compression>> {
    let Device::Compute(device) = load(entry).unwrap().remove(0) else { panic!("wrong shape") };
    device
}

fn open(entry: abi::Entry, lane: usize) -> Result<Box<dyn Queue<Compression>>> {
    let Device::Queue(device) = load(entry).unwrap().remove(0) else { panic!("wrong shape") };
    device.open(lane)
}

fn at_level(format: Format, level: i32) -> Setup {
    let mut setup = Setup::new(format);
    setup.level = level;
    setup
}

fn sample(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at * at / 97 % 23) as u8).collect()
}

/// Runs one batch, and returns the answers in its order.
fn run_batch(queue: &mut dyn Queue<Compression>, calls: Vec<Call<'_, Compression>>) -> Vec<Answer> {
    let jobs: Vec<_> =
        calls.into_iter().zip(700..).map(|(call, tag)| Job::new(tag, call)).collect();
    // SAFETY: the batch fits, and we wait for all of it.
    unsafe { queue.submit(&jobs) }.unwrap();
    let (mut finished, start) = (Vec::new(), Instant::now());
    while finished.len() < jobs.len() {
        assert!(start.elapsed() < Duration::from_secs(30));
        let mut done: [Done<Compression>; 3] = Default::default();
        let count = queue.reap(&mut done).unwrap();
        finished.extend(done.into_iter().take(count));
        thread::yield_now();
    }
    finished.sort_by_key(|done| done.tag);
    assert!(finished.iter().map(|done| done.tag).eq(jobs.iter().map(|job| job.tag)));
    finished.into_iter().map(|done| done.result).collect()
}

#[test]
fn the_cpu_driver_writes_the_same_bytes_as_a_plugin() {
    let plugin = load_compute(entry_point!("soft", compression: Cpu));
    assert_eq!((plugin.info().driver, plugin.info().rank), ("soft", 0));
    for (&format, task) in Format::ALL.iter().flat_map(|f| [(f, Task::Compress), (f, Task::Chunk)])
    {
        for (level, len) in [(1, 0), (1, 5000), (9, 5000)] {
            let (setup, plain) = (at_level(format, level), sample(len));
            assert_eq!(plugin.accepts(&setup, task), Cpu.accepts(&setup, task));
            if Cpu.accepts(&setup, task).is_none() {
                continue;
            }
            let [through, direct] = [&*plugin, &Cpu].map(|device| {
                let mut packed = vec![0; format.bound(len)];
                let outcome = device.run(Call::new(&setup, task, &plain, &mut packed)).unwrap();
                packed.truncate(outcome.produced);
                (packed, outcome.consumed, outcome.detail.checksum)
            });
            assert_eq!(through, direct, "{format} {task:?}");
            if task == Task::Compress {
                let mut back = vec![0; len];
                plugin.run(Call::new(&setup, Task::Decompress, &through.0, &mut back)).unwrap();
                assert_eq!(back, plain);
            }
        }
    }
}

#[test]
fn errors_keep_their_kinds_and_causes() {
    let plugin = load_compute(entry_point!("soft", compression: Cpu));
    let (setup, mut good) = (Setup::new(Format::Gzip), vec![0; 999]);
    let len = Cpu.run(Call::new(&setup, Task::Compress, &sample(500), &mut good)).unwrap().produced;
    good.truncate(len);
    let (mut damaged, trailed) = (good.clone(), [&good[..], b"junk"].concat());
    damaged[len - 6] ^= 1;
    for (input, room, kind) in [
        (&good[..], 499, ErrorKind::OutputFull),
        (&good[..len - 3], 500, ErrorKind::Truncated),
        (&damaged, 500, ErrorKind::Checksum),
        (b"not gzip at all, but only some text", 500, ErrorKind::Corrupt),
        (&trailed, 500, ErrorKind::Unsupported),
    ] {
        let [through, direct] = [&*plugin, &Cpu].map(|device| {
            device.run(Call::new(&setup, Task::Decompress, input, &mut vec![0; room])).unwrap_err()
        });
        assert_eq!((through.kind(), through.cause()), (kind, direct.cause()));
    }
}

#[test]
fn the_accelerator_driver_runs_mixed_batches_as_a_plugin() {
    let entry = entry_point!("zip", compression: Zip::on(Sim::builder().device(Model::new().node(1)).build()?));
    let info = load(entry).unwrap()[0].capabilities().info();
    assert_eq!((&*info.name, info.node, info.is_simulated), ("hisi_zip-0", Some(1), true));
    let mut queue = open(entry, 0).unwrap();
    let (plain, mut rooms) = (sample(3000), vec![[0; 4000]; 7]);
    let kinds = [Format::Gzip, Format::Zlib, Format::Deflate].map(Setup::new);
    // Each round gives the slots other setups than they had.
    for (round, task) in [Task::Compress, Task::Chunk, Task::Compress].into_iter().enumerate() {
        let setups = || kinds.iter().cycle().skip(round);
        let calls =
            setups().zip(&mut rooms).map(|(setup, dst)| Call::new(setup, task, &plain, dst));
        let answers = run_batch(&mut *queue, calls.collect());
        for ((setup, dst), answer) in setups().zip(&mut rooms).zip(answers) {
            let call = Call::new(setup, task, &plain, dst);
            assert!(Compression::verify(call, &answer.unwrap(), &Cpu));
        }
    }
    assert!(queue.arm().is_some());
}
