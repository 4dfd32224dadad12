//! The queue interface, as the scheduler uses it.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use wd_core::{
    Operation,
    comp::{Compression, Format, Setup, Task},
    driver::{Call, Done, Job, Queue, QueueDevice, StreamState},
};
use wd_driver_sim::Model;

use crate::rig::{Rig, assert_holds, gzip_with_fields, noise, pack, run, sample};

type Ring = Box<dyn Queue<Compression>>;

fn open(rig: &Rig, task: Task) -> Ring {
    rig.device.open(Compression::lane(task)).unwrap()
}

/// Runs `jobs` to their end. It sleeps without a short timeout, so a lost wake-up fails the test.
///
/// # Safety
/// As for [`Queue::submit`], until it returns.
unsafe fn complete(queue: &mut Ring, jobs: &[Job<Compression>]) -> Vec<Done<Compression>> {
    let mut done: Vec<_> = jobs.iter().map(|_| Done::default()).collect();
    // SAFETY: our caller's promise.
    unsafe { queue.submit(jobs) }.unwrap();
    let mut count = queue.reap(&mut done).unwrap();
    while count < jobs.len() {
        let fd = queue.arm().unwrap();
        assert_eq!(poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], 60_000_u16), Ok(1));
        count += queue.reap(&mut done[count..]).unwrap();
    }
    done
}

#[test]
fn full_batches_lap_a_short_ring_with_one_doorbell_each() {
    for api in [2, 3] {
        let (rig, setup) = (Rig::new(Model::new().api(api).depth(16)), Setup::new(Format::Zlib));
        let mut queue = open(&rig, Task::Compress);
        assert_eq!(queue.depth(), 15);
        for batch in 0..20 {
            let mut buffers: Vec<_> =
                (1..=15).map(|n| (sample(batch * 15 + n), vec![0; 600])).collect();
            let jobs = buffers.iter_mut().zip(0..).map(|((src, dst), tag)| {
                Job::new(tag, Call::new(&setup, Task::Compress, src, dst))
            });
            // SAFETY: the buffers are not touched until every job is back.
            for done in unsafe { complete(&mut queue, &jobs.collect::<Vec<_>>()) } {
                let (src, dst) = &buffers[done.tag as usize];
                assert_holds(Format::Zlib, &dst[..done.result.unwrap().produced], src);
            }
        }
        assert_eq!((rig.counters().descriptors, rig.counters().sq_doorbells), (300, 20));
        assert!(queue.quiesce());
    }
}

#[test]
fn jobs_of_no_one_and_many_descriptors_share_a_ring() {
    let (rig, setup) = (Rig::new(Model::new().depth(16)), Setup::new(Format::Gzip));
    let mut queue = open(&rig, Task::Decompress);
    let part = sample(1000);
    let mut buffers: Vec<_> =
        (0..15).map(|n| (pack(Format::Gzip, &part).repeat(n % 5), vec![0; 4000])).collect();
    let jobs = buffers
        .iter_mut()
        .zip(0..)
        .map(|((src, dst), tag)| Job::new(tag, Call::new(&setup, Task::Decompress, src, dst)));
    // SAFETY: the buffers are not touched until every job is back.
    let mut done = unsafe { complete(&mut queue, &jobs.collect::<Vec<_>>()) };
    done.sort_by_key(|done| done.tag);
    for (n, (done, (_, dst))) in done.into_iter().zip(buffers).enumerate() {
        let output = done.result.ok().map(|outcome| dst[..outcome.produced].to_vec());
        assert_eq!((done.tag, output), (n as u64, (n % 5 > 0).then(|| part.repeat(n % 5))));
    }
}

/// Decodes `members` members, with at most `piece` bytes of input and `room` of output per step.
fn decode(
    rig: &Rig,
    format: Format,
    mut src: &[u8],
    members: usize,
    piece: usize,
    room: usize,
) -> Vec<u8> {
    let (mut queue, setup) = (open(rig, Task::Decode), Setup::new(format));
    let (mut state, mut dst) = (StreamState::default(), vec![0; room]);
    let (mut plain, mut ended) = (Vec::new(), 0);
    while ended < members {
        let offered = &src[..piece.min(src.len())];
        let mut job = Job::new(0, Call::new(&setup, Task::Decode, offered, &mut dst));
        job.stream = &raw mut state;
        // SAFETY: nothing that the job names is touched until it is back.
        let step = unsafe { complete(&mut queue, &[job]) }.remove(0).result.unwrap();
        assert!(step.consumed + step.produced > 0 || step.detail.ended, "stuck");
        src = &src[step.consumed..];
        plain.extend_from_slice(&dst[..step.produced]);
        ended += usize::from(step.detail.ended);
    }
    assert_eq!(src, b"");
    plain
}

#[test]
fn streams_decode_in_pieces_of_any_size() {
    let plain = [sample(1200), noise(40), vec![7; 1500]].concat();
    for rig in [2, 3].map(Rig::api) {
        for (piece, room) in [(1, 1), (1, 9999), (9999, 1), (7, 200), (64, 201), (9999, 2740)] {
            for format in rig.decodable_formats() {
                let decoded = decode(&rig, format, &pack(format, &plain), 1, piece, room);
                assert!(decoded == plain, "{format}, {piece} in, {room} out");
            }
            let members = [gzip_with_fields(30, b"first"), gzip_with_fields(8, b"")].concat();
            let decoded = decode(&rig, Format::Gzip, &members.repeat(2), 4, piece, room);
            assert_eq!(decoded, b"firstfirst");
        }
    }
}

#[test]
fn a_slow_device_is_awaited_asleep() {
    let service = Duration::from_millis(50);
    let rig = Rig::new(Model::new().service(service, 0));
    let (mut queue, plain) = (rig.open(Format::Gzip, Task::Compress), sample(100));
    let started = Instant::now();
    assert_holds(Format::Gzip, &run(&mut queue, Task::Compress, &plain, 400).unwrap(), &plain);
    assert!(started.elapsed() >= service);
    // Each sleep rings once. A loop that never slept would ring thousands of times.
    let most = started.elapsed().as_millis() as u64 / 10 + 3;
    assert!(rig.counters().cq_doorbells <= most, "{:?}", rig.counters());
}
