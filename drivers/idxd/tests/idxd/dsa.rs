use fastrand::Rng;
use wd_core::{
    ErrorKind,
    copy::{Copying, Task},
    sum::{self, Algorithm::Crc32c, Summing},
};
use wd_driver_idxd::{Dsa, DsaSum};
use wd_driver_sim::{IdxdFault, IdxdModel};

use crate::rig::*;

const WITH_CRC: Task = Task::COPY.with_checksum(Crc32c);

/// Bit by bit, so that it shares nothing with the driver or the model.
fn crc32c(previous: u32, bytes: &[u8]) -> u64 {
    let step = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0x82f6_3b78 } else { 0 };
    (!bytes.iter().fold(!previous, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))).into()
}

fn copier(model: IdxdModel) -> Rig<Copying> {
    Rig::new(model, Dsa::on, ())
}

#[track_caller]
fn check(rig: &mut Rig<Copying>, task: Task, len: usize) {
    let expected = task.fill.map_or_else(|| noise(len), |byte| vec![byte; len]);
    let src = if task.fill.is_some() { &b"ignored"[..] } else { &expected };
    let (outcome, output) = rig.run(task, src, vec![0xaa; len]).unwrap();
    assert!(output == expected, "{task:?} of {len}");
    assert_eq!(outcome.detail, task.checksum.map_or(0, |_| crc32c(0, &expected)), "{len}");
}

#[test]
fn every_task_is_split_at_the_limit_by_every_way_of_submission() {
    assert_eq!(crc32c(0, b"123456789"), 0xe306_9283);
    let models = every_way(&IdxdModel::dsa().max_transfer(4096).max_batch(0));
    for (model, way) in models.into_iter().zip([0, 1, 2, 2]) {
        let mut rig = copier(model);
        for task in [Task::COPY, Task::fill(7).cold(true), WITH_CRC] {
            [0, 1, 4096, 4097, 300_001].into_iter().for_each(|len| check(&mut rig, task, len));
        }
        let counters = rig.counters();
        assert_eq!(counters.descriptors, 3 * (1 + 1 + 2 + 74));
        assert_eq!(
            [counters.by_enqcmd, counters.by_movdir64b, counters.by_write][way],
            counters.descriptors
        );
        assert_eq!(
            rig.run(Task::COPY, &[1; 9], vec![0; 8]).unwrap_err().kind(),
            ErrorKind::OutputFull
        );
    }
}

#[test]
fn a_page_fault_at_any_offset_resumes_there() {
    let (mut rig, mut rng) = (copier(IdxdModel::dsa().max_transfer(8192)), Rng::with_seed(1));
    let offsets =
        [0, 1, 7, 8, 4095, 4096, 8191].into_iter().chain((0..50).map(|_| rng.usize(..8192)));
    for (offset, task) in
        offsets.flat_map(|it| [Task::COPY, Task::fill(9), WITH_CRC].map(|task| (it, task)))
    {
        let before = rig.counters();
        rig.inject(IdxdFault::PageFault { offset });
        check(&mut rig, task, 20_000);
        let after = rig.counters();
        assert_eq!(
            (after.page_faults - before.page_faults, after.descriptors - before.descriptors),
            (1, 4)
        );
    }
}

#[test]
fn a_checksum_continues_across_pieces_and_faults() {
    let mut rig: Rig<Summing> = Rig::new(IdxdModel::dsa().max_transfer(4096), DsaSum::on, ());
    let mut rng = Rng::with_seed(2);
    for len in [0, 1, 4096, 4097, 200_000] {
        let (data, previous) = (noise(len), rng.u32(..));
        [0, len.min(4096) / 2, 0]
            .into_iter()
            .for_each(|offset| rig.inject(IdxdFault::PageFault { offset }));
        let task = sum::Task::new(Crc32c).after(previous.into());
        assert_eq!(rig.run(task, &data, vec![]).unwrap().0.detail, crc32c(previous, &data));
    }
    assert!(rig.counters().page_faults >= 12);
}

#[test]
fn absent_pages_cost_one_fault_a_piece_or_none_if_the_device_may_wait() {
    for (may_wait, faults) in [(false, 1..=20), (true, 0..=0)] {
        // The allocator maps so large a vector anew, and leaves it untouched.
        let (mut rig, src) = (copier(IdxdModel::dsa().block_on_fault(may_wait)), vec![3; 40 << 20]);
        assert!(rig.run(Task::COPY, &src, vec![0; src.len()]).unwrap().1 == src);
        assert!(faults.contains(&rig.counters().page_faults), "{:?}", rig.counters());
    }
}

#[test]
fn a_page_that_never_comes_fails_only_its_job() {
    let mut rig = copier(IdxdModel::dsa());
    (0..8).for_each(|_| rig.inject(IdxdFault::PageFault { offset: 0 }));
    let error = rig.run(Task::COPY, &[1; 100], vec![2; 100]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    check(&mut rig, WITH_CRC, 100);
}

#[test]
fn short_jobs_go_in_batches_and_survive_a_fault_on_the_list_or_a_member() {
    for model in every_way(&IdxdModel::dsa().max_batch(8)) {
        let mut rig = copier(model);
        rig.inject(IdxdFault::ListFault { after: 3 });
        rig.inject(IdxdFault::ListFault { after: 0 });
        rig.inject(IdxdFault::PageFault { offset: 50 });
        rig.submit((100..164).map(|len| (WITH_CRC, noise(len), vec![1; len])));
        let done = rig.reap(64).unwrap();
        for done in &done {
            let (src, dst) = &rig.buffers[done.tag as usize];
            assert_eq!((src, crc32c(0, src)), (dst, done.result.as_ref().unwrap().detail));
        }
        let counters = rig.counters();
        assert_eq!(counters.descriptors, 65);
        assert!((8..14).contains(&counters.batches), "{counters:?}");
    }
}

#[test]
fn jobs_end_in_any_order() {
    let mut rig = copier(IdxdModel::dsa().max_batch(0));
    rig.inject(IdxdFault::LateWrite { delay: std::time::Duration::from_secs(600) });
    rig.submit((0..9).map(|_| (Task::COPY, vec![1; 9], vec![2; 9])));
    let early = rig.reap(8).unwrap();
    rig.sim.devices()[0].finish();
    let late = rig.reap(1).unwrap()[0].tag;
    assert!(early.iter().all(|done| done.result.is_ok() && done.tag != late));
}

#[test]
fn naps_grow_with_the_shortest_job() {
    let mut rig = copier(IdxdModel::dsa());
    rig.inject(IdxdFault::Hang);
    rig.submit([(Task::fill(1), vec![], vec![2; 32 << 20])]);
    let long = rig.queue.nap();
    rig.submit([(Task::fill(1), vec![], vec![2; 4096])]);
    assert!(long >= 5 * wd_core::wait::NAP && rig.queue.nap() == wd_core::wait::NAP, "{long:?}");
}
