use wd_core::{
    Buffer, ErrorKind, Request,
    comp::{Format, Task},
};
use wd_driver_sim::Model;

use crate::rig::{FORMATS, MIB, Rig, assert_holds, noise, pack, sample};

fn assert_works_both_ways(rig: &Rig, plain: &[u8]) {
    for format in FORMATS {
        assert_holds(format, &rig.pack(format, plain, format.bound(plain.len())).unwrap(), plain);
    }
    for format in rig.decodable_formats() {
        assert!(rig.unpack(format, &pack(format, plain), plain.len()).unwrap() == plain);
    }
}

#[test]
fn every_format_works_both_ways_on_every_interface() {
    let odd = [Model::new().api(2).old_kernel(true), Model::new().stateless_end_status(true)];
    for model in [2, 3, 5].map(|api| Model::new().api(api)).into_iter().chain(odd) {
        let rig = Rig::new(model);
        for len in [0, 1, 200, 201, 4096, 70_001] {
            assert_works_both_ways(&rig, &sample(len));
            assert_works_both_ways(&rig, &noise(len));
        }
    }
}

#[test]
fn an_ordinary_request_takes_one_stateless_descriptor() {
    for model in [
        Model::new().api(2),
        Model::new(),
        Model::new().stateless_end_status(true),
        Model::new().stateless_last_block(false),
    ] {
        let (rig, plain) = (Rig::new(model), sample(4096));
        let packed = rig.pack(Format::Gzip, &plain, 5000).unwrap();
        rig.unpack(Format::Gzip, &packed, plain.len()).unwrap();
        assert_eq!((rig.counters().descriptors, rig.counters().stateful), (2, 0));
    }
}

#[test]
fn output_over_the_descriptor_limit_comes_in_pieces() {
    let plain = sample(8 * MIB + 4321);
    for api in [2, 3] {
        assert_works_both_ways(&Rig::api(api), &plain);
    }
}

#[test]
fn input_and_output_may_both_exceed_the_descriptor_limit() {
    let (rig, plain, format) = (Rig::api(3), noise(8 * MIB + 1), Format::Gzip);
    let packed = rig.pack(format, &plain, format.bound(plain.len())).unwrap();
    assert_holds(format, &packed, &plain);
    assert!(rig.unpack(format, &packed, plain.len()).unwrap() == plain);
}

#[test]
fn exact_room_is_enough_and_any_less_is_output_full() {
    let rig = Rig::api(3);
    for (format, len) in FORMATS.into_iter().flat_map(|format| [0, 1, 3000].map(|n| (format, n))) {
        let plain = sample(len);
        let packed = rig.pack(format, &plain, format.bound(len)).unwrap();
        assert_eq!(rig.pack(format, &plain, packed.len()).as_ref(), Ok(&packed));
        for room in [0, 1, 2, 10, 11, 201, packed.len() - 1] {
            let result = (room < packed.len()).then(|| rig.pack(format, &plain, room));
            assert!(result.is_none_or(|it| it == Err(ErrorKind::OutputFull)), "{format} {room}");
        }
        for room in [0, 1, 200, 201, len.saturating_sub(1)].into_iter().filter(|&room| room < len) {
            assert_eq!(rig.unpack(format, &packed, room), Err(ErrorKind::OutputFull));
        }
    }
}

#[test]
fn a_capped_buffer_takes_only_what_compresses() {
    for (rig, format) in [2, 3].into_iter().flat_map(|api| FORMATS.map(|it| (Rig::api(api), it))) {
        let plain = sample(16_384);
        assert_holds(format, &rig.pack(format, &plain, 12_288).unwrap(), &plain);
        assert_eq!(rig.pack(format, &noise(16_384), 12_288), Err(ErrorKind::OutputFull));
    }
}

#[test]
fn chunks_join_and_carry_their_own_checksums() {
    for (rig, format) in [2, 3].into_iter().flat_map(|api| FORMATS.map(|it| (Rig::api(api), it))) {
        let (mut queue, mut joined) = (rig.open(format, Task::Chunk), Vec::new());
        let chunks = [sample(50_000), Vec::new(), noise(999), sample(1)];
        for chunk in &chunks {
            let room = Buffer::with_capacity(format.bound(chunk.len()));
            let mut request = Request::new(Task::Chunk, &chunk[..], room);
            let expected = match format {
                Format::Gzip => libdeflater::crc32(chunk),
                Format::Zlib => libdeflater::adler32(chunk),
                _ => 0,
            };
            assert_eq!(queue.run(&mut request).unwrap().detail.checksum, expected);
            assert!(request.dst.ends_with(&[0, 0, 0xff, 0xff]));
            joined.extend_from_slice(&request.dst);
        }
        joined.extend([3, 0]);
        assert_holds(Format::Deflate, &joined, &chunks.concat());
    }
}
