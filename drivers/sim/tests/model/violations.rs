//! A driver that breaks a rule is told which.

use wd_core::uacce::System;
use wd_driver_sim::{Model, Sim};

use crate::client::*;

#[track_caller]
fn assert_reported(sim: &Sim, words: &str) {
    let all = sim.violations();
    let found = all.len() == 1 && all[0].starts_with("hisi_zip-0 queue ") && all[0].contains(words);
    assert!(found, "expected one violation with {words:?}, got {all:?}");
}

#[track_caller]
fn assert_refused(model: Model, sqe: Sqe, words: &str) {
    let sim = machine(model);
    assert_eq!(Client::open(&sim, COMPRESS).call(sqe)[3], 0x7f, "{words}");
    assert_reported(&sim, words);
}

fn with(mut sqe: Sqe, word: usize, value: u32) -> Sqe {
    sqe[word] = value;
    sqe
}

#[test]
fn bad_fields_are_refused_in_every_mode() {
    let stream = piece(GZIP, None, &text(800), 900);
    let cases = [
        (with(small(), 1, 5), "not cleared"),
        (with(small(), 16, 1), "reserved"),
        (with(small(), 7, 0), "SQE type 0"),
        (with(small(), 13, 1), "tag"),
        (with(small(), 9, 4), "request type"),
        (with(small(), 9, GZIP | 2 << 8), "buffer type"),
        (with(small(), 9, GZIP | 5 << 12), "window"),
        (with(small(), 4, (8 << 20) + 1), "input length"),
        (with(small(), 14, (8 << 20) + 1), "output length"),
        (with(small(), 4, 0), "empty stateless"),
        (with(small(), 8, 2), "skip on a flat"),
        (with(small(), 22, 64), "context on a stateless"),
        (with(with(small(), 18, 0), 19, 0), "null buffer"),
        (with(small(), 7, 3 << 28 | STATEFUL), "without a context"),
        (with(stream, 14, 899), "9/8"),
        (piece(GZIP, None, b"four", 199), "under 200"),
        (request(GZIP, b"x", 199), "under 200"),
        (piece(GZIP, None, b"three", 200), "multiple of 4"),
        (with(with(stream, 4, 0), 7, stream[7] | FINISH), "empty final"),
    ];
    for model in every_mode() {
        cases.iter().for_each(|&(sqe, words)| assert_refused(model.clone(), sqe, words));
    }
    assert_refused(Model::new().api(2), with(request(DEFLATE, b"x", 200), 7, 0), "request type");
}

#[test]
fn bad_pointers_are_refused() {
    assert_refused(Model::new(), with(with(small(), 20, 64), 21, 0), "destination 0x40+256");
    let memory = Lent::zeroed(100);
    for (list, words) in [
        (Lent::list(&[(memory, 60)], None), "40 bytes short"),
        (Lent::list(&[(memory, 0)], None), "entry 0 is empty"),
        (Lent::list(&[(memory, 1); 256], None), "inconsistent"),
        (Lent(memory.0 + 8), "misaligned"),
    ] {
        let mut sqe = with(small(), 9, GZIP | 1 << 8);
        list.put(&mut sqe, 18);
        assert_refused(Model::new(), sqe, words);
    }
}

#[test]
fn a_stream_must_be_continued_faithfully() {
    for (flags, word, flip, words) in [
        (0, 28, 1 << 20, "not carried over"),
        (0, 9, 1, "changed format"),
        (FINISH, 9, 0, "without a live"),
    ] {
        let sim = machine(Model::new());
        let mut client = Client::open(&sim, COMPRESS);
        let first = piece(GZIP, None, b"1234", 200);
        let first = client.call(with(first, 7, first[7] | flags));
        let second = piece(GZIP, Some(&first), b"5678", 200);
        client.call(with(second, word, second[word] ^ flip));
        assert_reported(&sim, words);
    }

    let sim = machine(Model::new());
    let mut client = Client::open(&sim, DECOMPRESS);
    let ended = client.call(piece(DEFLATE, None, &[3, 0], 200));
    client.call(piece(DEFLATE, Some(&ended), &[3, 0], 200));
    assert_reported(&sim, "after it ended");
}

#[test]
fn an_empty_request_must_have_a_whole_final_block_to_flush() {
    for (held, is_whole) in [(&[3, 0][..], true), (&[2, 0], false), (&[0x4b, 0x4c], false)] {
        let sim = machine(Model::new());
        let mut client = Client::open(&sim, DECOMPRESS);
        let input = [&[0, 0, 0, 0xff, 0xff], held].concat();
        let paused = client.call(piece(DEFLATE, None, &input, 200));
        assert_eq!((paused[0], paused[3], paused[15] & 15, paused[15] >> 10 & 63), (7, 0, 3, 16));
        let flushed = client.call(piece(DEFLATE, Some(&paused), &[], 200));
        match is_whole {
            true => assert_eq!((flushed[3], sim.violations()), (0x113, vec![])),
            false => assert_reported(&sim, "nothing to flush"),
        }
    }
}

#[test]
fn bad_doorbells_are_reported() {
    let check = |words, misbehave: fn(&mut Client)| {
        let sim = machine(Model::new().depth(4).service(NEVER, 0));
        let mut client = Client::open(&sim, COMPRESS);
        client.submit(&[small(), small()]);
        misbehave(&mut client);
        drop(client);
        assert_reported(&sim, words);
    };
    check("malformed", |client| client.write_register(0x1000, 0));
    check("malformed", |client| client.ring(0, 4, 0));
    check("malformed", |client| client.ring(0, 2, 1));
    check("offset 0x340", |client| client.write_register(0x340, 0));
    check("overruns", |client| client.ring(0, 0, 0));
    check("past the last", |client| client.ring(1, 1, 0));
    check("changed after its doorbell", |client| client.write_slot(1, small()));
    check("not started", |client| {
        client.queue.stop().unwrap();
        client.rearm();
    });
}

#[test]
fn a_device_without_sva_must_not_be_started() {
    let sim = machine(Model::new().sva(false));
    let file = &mut *sim.open(&listed(&sim)).unwrap();
    assert_eq!(errno(ioctl(file, 0x5700, &mut [])), Some(libc::EINVAL));
    assert_reported(&sim, "without SVA");
}
