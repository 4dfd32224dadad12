//! Copy and fill, with descriptors laid out by byte offset as UADK has them.

use std::time::{Duration, Instant};

use wd_core::uacce::System;
use wd_driver_sim::{Fault, Model};

use crate::client::*;

const UDMA: u8 = 2;
const COPY: u32 = 0x301;
const FILL: u32 = 0x7_0301;
const TAG: usize = 12 / 4;
const LEN: usize = 20 / 4;
const FLAGS: usize = 28 / 4;
const PATTERN: usize = 32 / 4;
const DESTINATION: usize = 88 / 4;
const SOURCE: usize = 104 / 4;
const RESULT: usize = 112 / 4;

fn model() -> Model {
    Model::new().udma(true)
}

fn with(mut sqe: Sqe, word: usize, value: u32) -> Sqe {
    sqe[word] = value;
    sqe
}

fn at(mut sqe: Sqe, word: usize, memory: Lent) -> Sqe {
    memory.put(&mut sqe, word);
    sqe
}

/// It has a spare byte behind its destination.
fn single(operation: u32, len: usize) -> Sqe {
    let mut sqe = [0; 32];
    (sqe[0], sqe[TAG], sqe[LEN], sqe[FLAGS]) = (operation, 77, len as u32, 1 << 15);
    at(sqe, DESTINATION, Lent::zeroed(len + 1))
}

fn copy(input: &[u8]) -> Sqe {
    at(single(COPY, input.len()), SOURCE, Lent::new(input))
}

fn fill(len: usize) -> Sqe {
    at(single(FILL, len), PATTERN, Lent(0x4242_4242_4242_4242))
}

fn listing(operation: u32, sources: &[(Lent, u64)], destinations: &[(Lent, u64)]) -> Sqe {
    let table = vec![0u64; 16 + 16 + 256].leak();
    let start = table.as_ptr().align_offset(128);
    for (first, entries) in [(16, sources), (16 + 128, destinations)] {
        for (index, &(memory, len)) in entries.iter().enumerate() {
            table[start + first + 2 * index..][..2].copy_from_slice(&[memory.0, len]);
        }
    }
    let flags = 1 << 14 | (destinations.len() as u32 - 1) << (16 + 6);
    at(
        with(with([0; 32], 0, operation), FLAGS, flags),
        SOURCE,
        Lent(table[start..].as_ptr() as u64),
    )
}

fn written(sqe: &Sqe, len: u32) -> Vec<u8> {
    Lent::at(sqe, DESTINATION).read(len)
}

#[test]
fn it_copies_and_fills_beside_the_zip_engine() {
    let sim = machine(model());
    assert!(listed(&sim).offers("udma") && listed(&sim).offers("gzip"));
    let mut client = Client::open(&sim, UDMA);
    let copied = client.call(copy(b"abc"));
    assert_eq!((copied[RESULT], copied[TAG], written(&copied, 4)), (1, 77, b"abc\0".into()));
    assert_eq!(written(&client.call(fill(11)), 12), b"BBBBBBBBBBB\0");

    let (input, room) = (text(64), Lent::zeroed(65));
    let source = Lent::new(&input);
    let sources: Vec<_> = (0..64).rev().map(|at| (Lent(source.0 + at), 1)).collect();
    let destinations: Vec<_> = (0..64).map(|at| (Lent(room.0 + at), 1)).collect();
    assert_eq!(client.call(listing(COPY, &sources, &destinations))[RESULT], 1);
    assert_eq!(room.read(65), input.into_iter().rev().chain([0]).collect::<Vec<_>>());

    assert_eq!(Client::open(&sim, COMPRESS).call(small())[3], 0);
    let counters = sim.device(0).counters();
    assert_eq!((counters.udma_bytes, counters.sgl), (3 + 11 + 64, 1));
    assert_eq!(sim.violations(), [""; 0]);
}

#[test]
fn a_null_device_writes_nothing_and_takes_time_for_every_range() {
    let sim = machine(model().null(true).service(Duration::ZERO, 1000));
    let (room, start) = (Lent::zeroed(30), Instant::now());
    let sqe = at(listing(FILL, &[], &[(room, 10), (Lent(room.0 + 10), 20)]), PATTERN, Lent(!0));
    assert_eq!(Client::open(&sim, UDMA).call(sqe)[RESULT], 1);
    assert!(start.elapsed() >= Duration::from_millis(30));
    assert_eq!(room.read(30), [0; 30]);
}

#[test]
fn the_queue_type_needs_both_the_engine_and_the_kernel() {
    for (model, is_listed) in [(Model::new(), false), (model().kernel_rejects_udma(true), true)] {
        let sim = machine(model);
        assert_eq!(listed(&sim).offers("udma"), is_listed);
        let mut file = sim.open(&listed(&sim)).unwrap();
        assert_eq!(errno(ioctl(&mut *file, SET_QP_CTX, &mut [0, 0, UDMA, 0])), Some(libc::EINVAL));
        ioctl(&mut *file, SET_QP_CTX, &mut [0, 0, DECOMPRESS, 0]).unwrap();
    }
}

#[track_caller]
fn assert_refused(model: Model, sqe: Sqe, words: &str) {
    let sim = machine(model.udma(true));
    assert_eq!(Client::open(&sim, UDMA).call(sqe)[RESULT] & 7, 2, "{words}");
    let all = sim.violations();
    assert!(all.len() == 1 && all[0].contains(words), "expected {words:?}, got {all:?}");
}

#[test]
fn a_broken_rule_is_named() {
    let (good, one, other) = (copy(b"abc"), Lent::zeroed(9), Lent::zeroed(9));
    let table = listing(COPY, &[(one, 9); 2], &[(other, 9); 2]);
    let cases = [
        (with(good, 0, 0x1_0301), "neither copy nor fill"),
        (with(good, RESULT, 1), "not cleared"),
        (with(good, 10, 1), "reserved"),
        (with(good, FLAGS, 1), "reserved"),
        (with(good, FLAGS, 1 << 22), "count without a table"),
        (with(good, LEN, 0), "length 0"),
        (with(good, LEN, 16 << 20), "length 16777216"),
        (at(good, PATTERN, Lent(!0)), "pattern on a copy"),
        (at(fill(3), PATTERN, Lent(0x42)), "one byte repeated"),
        (at(fill(3), SOURCE, one), "source on a fill"),
        (at(good, SOURCE, Lent(0)), "null"),
        (at(at(good, SOURCE, one), DESTINATION, Lent(one.0 + 2)), "overlap"),
        (with(table, FLAGS, 1 << 14 | 64 << 22), "65 ranges"),
        (with(table, SOURCE, table[SOURCE] + 64), "misaligned"),
        (with(table, LEN, 9), "beside a table"),
        (at(table, SOURCE, Lent(128)), "table is not mapped"),
        (listing(COPY, &[(one, 9)], &[(other, 9)]), "one range"),
        (listing(COPY, &[(one, 8); 2], &[(other, 9); 2]), "two lengths"),
        (listing(FILL, &[(one, 9); 2], &[(other, 9); 2]), "source on a fill"),
    ];
    for (sqe, words) in cases {
        every_mode().into_iter().for_each(|model| assert_refused(model, sqe, words));
    }
    assert_refused(Model::new(), at(good, DESTINATION, Lent(64)), "destination 0x40 is not mapped");
}

#[test]
fn faults_reach_it() {
    let sim = machine(model());
    let (mut client, device) = (Client::open(&sim, UDMA), sim.device(0));
    device.inject(Fault::WrongTag);
    assert_ne!(client.call(fill(3))[TAG], 77);
    device.inject(Fault::WrongLength);
    assert_eq!(client.call(fill(3))[LEN], 4);
    device.inject(Fault::CorruptOutput);
    assert_eq!(written(&client.call(fill(3)), 3), [b'B', !b'B', b'B']);

    device.inject(Fault::LateWrite { delay: NEVER });
    let held = fill(3);
    client.submit(&[held]);
    drop(client);
    device.flush_late_writes();
    assert_eq!(written(&held, 4), [0xdb, 0xdb, 0xdb, 0]);
}
