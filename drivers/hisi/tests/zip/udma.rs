//! The copy engine of the same devices.
#![allow(unsafe_code)]

use std::{
    ptr, thread,
    time::{Duration, Instant},
};

use wd_core::{
    ErrorKind, Result,
    copy::{Copying, Task},
    driver::{Call, Device, Done, Driver, Job, Queue},
};
use wd_driver_hisi::Udma;
use wd_driver_sim::{Fault, Model};

use crate::rig::{MIB, Rig, noise};

type CopyQueue = Box<dyn Queue<Copying>>;
/// Bytes consumed and produced.
type Answer = std::result::Result<(usize, usize), ErrorKind>;

fn open(rig: &Rig) -> Result<CopyQueue> {
    let Device::Queue(device) = Udma::on(rig.sim.clone()).probe().remove(0)? else {
        panic!("it is a queue device");
    };
    device.open(0)
}

fn started(model: Model) -> (Rig, CopyQueue) {
    let rig = Rig::new(model.udma(true));
    let queue = open(&rig).unwrap();
    (rig, queue)
}

/// Its memory is never freed. The destination is zeroed, with a spare byte on each side.
fn job(task: Task, src: Vec<u8>, room: usize) -> Job<Copying> {
    let whole = vec![0u8; room + 2].leak().as_mut_ptr();
    let mut job = Job::new(0, Call::new(&(), task, src.leak(), &mut []));
    job.dst = ptr::slice_from_raw_parts_mut(whole.wrapping_add(1), room);
    job
}

#[track_caller]
fn assert_written(job: &Job<Copying>, expected: &[u8]) {
    let mut whole = vec![0; job.dst.len() + 2];
    whole[1..][..expected.len()].copy_from_slice(expected);
    // SAFETY: `job` made it so, and the device is not at work.
    let found = unsafe { std::slice::from_raw_parts(job.dst.cast::<u8>().sub(1), whole.len()) };
    assert!(found == whole, "{job:?}");
}

fn submit(queue: &mut CopyQueue, jobs: &[Job<Copying>]) -> Result<()> {
    let mut jobs = jobs.to_vec();
    jobs.iter_mut().zip(0..).for_each(|(job, tag)| job.tag = tag);
    assert!(jobs.len() <= queue.depth());
    // SAFETY: they fit, and their memory is never freed.
    unsafe { queue.submit(&jobs) }
}

/// Runs one batch, and returns the answers in its order.
fn run(queue: &mut CopyQueue, jobs: &[Job<Copying>]) -> Result<Vec<Answer>> {
    submit(queue, jobs)?;
    let (mut answers, start) = (vec![None; jobs.len()], Instant::now());
    while answers.contains(&None) {
        assert!(start.elapsed() < Duration::from_secs(60));
        let mut done = [Done::default(), Done::default()];
        let count = queue.reap(&mut done)?;
        for Done { tag, result, .. } in done.into_iter().take(count) {
            let answer = result.map(|ok| (ok.consumed, ok.produced)).map_err(|error| error.kind());
            assert_eq!(answers[tag as usize].replace(answer), None);
        }
        thread::yield_now();
    }
    Ok(answers.into_iter().flatten().collect())
}

#[test]
fn mixed_batches_take_one_doorbell_each_for_many_laps() {
    let ((rig, mut queue), mut random) =
        (started(Model::new().depth(8)), fastrand::Rng::with_seed(1));
    for round in 1..=40 {
        let (data, byte, room) = (noise(random.usize(1..5000)), random.u8(..), random.usize(1..99));
        let len = data.len();
        let jobs = [
            job(Task::COPY, data.clone(), len + round % 3),
            job(Task::COPY, data.clone(), len - 1),
            job(Task::fill(byte).cold(true), Vec::new(), room),
            job(Task::COPY, Vec::new(), room),
            job(Task::fill(byte), Vec::new(), 0),
        ];
        let full = Err(ErrorKind::OutputFull);
        let expected = [Ok((len, len)), full, Ok((0, room)), Ok((0, 0)), Ok((0, 0))];
        assert_eq!(run(&mut queue, &jobs).unwrap(), expected);
        for (job, bytes) in jobs.iter().zip([data, vec![], vec![byte; room], vec![], vec![]]) {
            assert_written(job, &bytes);
        }
        assert_eq!(rig.counters().sq_doorbells, round as u64);
    }
    assert!(queue.quiesce());
}

#[test]
fn work_over_the_limit_of_a_range_is_still_one_descriptor() {
    let (rig, mut queue) = started(Model::new());
    let data = noise(100_003).repeat(170);
    for (len, tables) in [(16 * MIB - 1, 0), (16 * MIB, 2)] {
        let jobs = [job(Task::COPY, data[..len].into(), len), job(Task::fill(9), Vec::new(), len)];
        assert_eq!(run(&mut queue, &jobs).unwrap(), [Ok((len, len)), Ok((0, len))]);
        assert_written(&jobs[0], &data[..len]);
        assert_written(&jobs[1], &vec![9; len]);
        assert_eq!(rig.counters().sgl, tables);
    }
    assert_eq!(rig.counters().descriptors, 4);
}

/// Addresses with no memory behind them, which a null device never follows.
fn imaginary(len: usize) -> Job<Copying> {
    let at = |address| ptr::slice_from_raw_parts_mut(ptr::without_provenance_mut(address), len);
    let mut job = job(Task::COPY, Vec::new(), 0);
    (job.src, job.dst) = (at(64).cast_const(), at(64 + len));
    job
}

#[test]
fn jobs_over_4_gib_go_on_in_a_full_ring() {
    let (rig, mut queue) = started(Model::new().null(true).depth(3));
    let len = (5 << 30) + 1;
    assert_eq!(run(&mut queue, &[imaginary(len); 2]).unwrap(), [Ok((len, len)); 2]);
    assert_eq!((rig.counters().udma_bytes, rig.counters().descriptors), (2 * len as u64, 12));

    rig.sim.device(0).inject_after(2, Fault::Reset);
    assert!(run(&mut queue, &[imaginary(len)]).unwrap_err().cause().contains("reset"));
}

#[test]
fn an_error_status_fails_only_its_job() {
    let sim = wd_driver_sim::Sim::builder().device(Model::new().udma(true)).build().unwrap();
    let Ok(Device::Queue(device)) = Udma::on(sim.clone()).probe().remove(0) else { panic!() };
    // The model finds the addresses unmapped, as an IOMMU would.
    let jobs = [imaginary(9), job(Task::fill(1), Vec::new(), 9)];
    let answers = run(&mut device.open(0).unwrap(), &jobs).unwrap();
    assert_eq!(
        (answers, sim.violations().len()),
        (vec![Err(ErrorKind::Unavailable), Ok((0, 9))], 1)
    );
}

#[test]
fn a_fault_breaks_the_queue_which_does_not_let_go() {
    let cases = [
        (Fault::Reset, "reset"),
        (Fault::Isolate, "reset"),
        (Fault::WrongTag, "wrong tag"),
        (Fault::WrongIndex, "slot"),
        (Fault::WrongLength, "lengths"),
        (Fault::Remove, "removed"),
    ];
    for (fault, cause) in cases {
        let ((rig, mut queue), jobs) = (started(Model::new()), || [job(Task::COPY, noise(9), 9)]);
        rig.sim.device(0).inject_after(0, fault);
        let error = run(&mut queue, &jobs()).unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains(cause), "{error}");
        assert!(!queue.quiesce(), "{fault:?}");
        drop(queue);
        rig.sim.device(0).heal();
        assert_eq!(run(&mut open(&rig).unwrap(), &jobs()).unwrap(), [Ok((9, 9))]);
    }
}

#[test]
fn a_queue_that_holds_work_does_not_vouch_for_its_memory() {
    let (rig, mut queue) = started(Model::new());
    rig.sim.device(0).inject(Fault::LateWrite { delay: Duration::from_secs(3600) });
    let held = job(Task::fill(1), Vec::new(), 9);
    submit(&mut queue, &[held]).unwrap();
    assert!(!queue.quiesce() && !queue.quiesce());
    drop(queue);
    rig.sim.device(0).flush_late_writes();
    assert_written(&held, &[0xdb; 9]);
}

#[test]
fn a_missing_engine_and_an_unwilling_kernel_are_explained() {
    let udma = Udma::on(Rig::new(Model::new()).sim.clone());
    assert!(udma.probe().is_empty());
    assert!(udma.explain_absence().unwrap().cause().contains("no hisi_zip device lists udma"));

    let rig = Rig::new(Model::new().udma(true).kernel_rejects_udma(true).node(1));
    let info = Udma::on(rig.sim.clone()).probe().remove(0).unwrap().capabilities().info();
    assert_eq!((info.driver, info.node, info.is_simulated), ("hisi_udma", Some(1), true));
    let error = open(&rig).err().unwrap();
    let (cause, remedy) = error.cause().split_once("; ").unwrap();
    assert!(cause.starts_with("hisi_zip-0: the kernel rejects queue type 2"), "{error}");
    assert!(remedy.starts_with("boot a kernel"), "{error}");
    assert_eq!((error.kind(), rig.counters().open_queues), (ErrorKind::Unavailable, 0));
}
