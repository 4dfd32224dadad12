//! libdeflate judges.

use fastrand::Rng;
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use wd_core::{
    ErrorKind,
    comp::{Compression, Format, Setup, Task},
    driver::Driver,
};
use wd_driver_idxd::Iaa;
use wd_driver_sim::{IdxdFault, IdxdModel};

use crate::rig::*;

const FORMATS: [Format; 3] = [Format::Deflate, Format::Zlib, Format::Gzip];

fn setup(format: Format, level: i32) -> Setup {
    let mut setup = Setup::new(format);
    setup.level = level;
    setup
}

fn rig(model: IdxdModel, format: Format, level: i32) -> Rig<Compression> {
    Rig::new(model, Iaa::on, setup(format, level))
}

fn text(len: usize) -> Vec<u8> {
    let (words, mut rng) =
        (["the ", "queue ", "of ", "a ", "device ", "has ", "zero\n"], Rng::with_seed(3));
    (0..).flat_map(|_| rng.choice(words).unwrap().bytes()).take(len).collect()
}

fn decode(format: Format, packed: &[u8], len: usize) -> Vec<u8> {
    let (mut decoder, mut plain) = (Decompressor::new(), vec![0; len]);
    let decoded = match format {
        Format::Gzip => decoder.gzip_decompress(packed, &mut plain),
        Format::Zlib => decoder.zlib_decompress(packed, &mut plain),
        _ => decoder.deflate_decompress(packed, &mut plain),
    };
    assert_eq!(decoded.unwrap(), len);
    plain
}

fn encode(format: Format, plain: &[u8], level: i32) -> Vec<u8> {
    let (mut encoder, mut packed) =
        (Compressor::new(CompressionLvl::new(level).unwrap()), vec![0; format.bound(plain.len())]);
    let len = match format {
        Format::Gzip => encoder.gzip_compress(plain, &mut packed),
        Format::Zlib => encoder.zlib_compress(plain, &mut packed),
        _ => encoder.deflate_compress(plain, &mut packed),
    };
    packed.truncate(len.unwrap());
    packed
}

fn pack(rig: &mut Rig<Compression>, plain: &[u8]) -> Vec<u8> {
    rig.run(Task::Compress, plain, vec![1; rig.setup.format.bound(plain.len())]).unwrap().1
}

#[test]
fn what_it_writes_is_read_by_libdeflate_and_by_itself() {
    for (model, format) in every_way(&IdxdModel::iaa()).into_iter().zip(FORMATS.into_iter().cycle())
    {
        let mut rig = rig(model, format, 1);
        let mixed = [text(600_000), noise(600_000), text(1000)].concat();
        for plain in [
            vec![],
            text(1),
            text(4096),
            text(4097),
            noise(4096),
            noise(70_000),
            vec![0; 1 << 20],
            mixed,
        ] {
            let packed = pack(&mut rig, &plain);
            assert!(decode(format, &packed, plain.len()) == plain);
            assert!(
                packed.len() <= plain.len() + plain.len() / 1000 + 30,
                "it stores what does not shrink"
            );
            assert!(rig.run(Task::Decompress, &packed, vec![0; plain.len()]).unwrap().1 == plain);
        }
    }
}

#[test]
fn random_inputs_survive_page_faults_and_short_transfers() {
    let mut rng = Rng::with_seed(4);
    for format in FORMATS {
        let mut rig = rig(IdxdModel::iaa().max_transfer(4096), format, 1);
        for _ in 0..60 {
            let parts =
                (0..rng.usize(1..5)).map(|_| [text, noise][rng.usize(..2)](rng.usize(..6000)));
            let plain = Vec::from_iter(parts).concat();
            rig.sim.devices()[0].inject_after(rng.u64(..3), IdxdFault::PageFault { offset: 0 });
            assert!(decode(format, &pack(&mut rig, &plain), plain.len()) == plain);
        }
        assert!(rig.counters().page_faults >= 50);
    }
}

#[test]
fn a_page_at_level_1_takes_one_descriptor_and_fixed_codes() {
    for (level, len, descriptors, block_type) in
        [(1, 4096, 1, 1), (6, 4096, 2, 2), (6, 20, 2, 1), (1, 9000, 2, 2)]
    {
        let mut rig = rig(IdxdModel::iaa().block_on_fault(true), Format::Deflate, level);
        let packed = pack(&mut rig, &text(len));
        assert_eq!((rig.counters().descriptors, packed[0] >> 1 & 3), (descriptors, block_type));
    }
}

#[test]
fn chunks_join_into_one_member() {
    let (mut rig, parts) =
        (rig(IdxdModel::iaa(), Format::Gzip, 1), [text(9000), vec![], noise(300), text(5)]);
    let mut joined = Vec::new();
    for part in &parts {
        let (outcome, chunk) = rig.run(Task::Chunk, part, vec![0; 10_000]).unwrap();
        assert!(chunk.ends_with(&[0, 0, 0xff, 0xff]));
        assert_eq!(outcome.detail.checksum, libdeflater::crc32(part));
        joined.extend(chunk);
    }
    joined.extend([3, 0]);
    assert!(decode(Format::Deflate, &joined, parts.concat().len()) == parts.concat());
}

#[test]
fn any_room_gives_the_right_output_or_says_that_it_is_too_small() {
    for (format, plain) in FORMATS.into_iter().flat_map(|it| [(it, text(200)), (it, noise(60))]) {
        let mut rig = rig(IdxdModel::iaa(), format, 6);
        let packed = pack(&mut rig, &plain);
        for room in 0..220 {
            let compressed = rig.run(Task::Compress, &plain, vec![0; room]).map(|it| it.1);
            let decoded = rig.run(Task::Decompress, &packed, vec![0; room]).map(|it| it.1);
            for (result, right) in [(compressed, &packed), (decoded, &plain)] {
                let expected =
                    if room < right.len() { Err(ErrorKind::OutputFull) } else { Ok(right.clone()) };
                assert_eq!(result.map_err(|error| error.kind()), expected, "{room}");
            }
        }
    }
}

#[test]
fn what_it_cannot_decode_is_declined_and_never_called_corrupt() {
    for format in FORMATS {
        let (mut rig, plain) = (rig(IdxdModel::iaa(), format, 6), text(1500));
        let good = encode(format, &plain, 6);
        let mut inputs = vec![
            encode(format, &noise(4097).repeat(2), 6),
            good.repeat(2),
            encode(format, &plain, 0).repeat(2),
            [&good[..], &[0]].concat(),
            encode(format, &vec![0; (2 << 20) + 1], 6),
        ];
        inputs.extend((0..good.len()).map(|len| good[..len].to_vec()));
        for input in inputs {
            let error = rig.run(Task::Decompress, &input, vec![0; 3 << 20]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported, "{format}, {} bytes", input.len());
        }
        // A flipped bit may leave raw deflate valid, and some of a header is not checked.
        for at in (10..good.len()).filter(|_| format != Format::Deflate) {
            let mut damaged = good.clone();
            damaged[at] ^= 1 << (at % 8);
            match rig.run(Task::Decompress, &damaged, vec![0; 1 << 20]) {
                Ok((_, decoded)) => assert!(decoded == plain),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Unsupported),
            }
        }
        let farthest = noise(4096).repeat(2);
        assert!(
            rig.run(Task::Decompress, &encode(format, &farthest, 6), vec![0; 8192]).unwrap().1
                == farthest
        );
    }
}

#[test]
fn it_stands_in_only_where_its_short_history_is_fair() {
    let device = Iaa::on(sim(IdxdModel::iaa())).probe().remove(0).unwrap();
    let longest = |level, window_bits, task| {
        let mut setup = setup(Format::Zlib, level);
        setup.window_bits = window_bits;
        device.capabilities().accepts(&setup, task).map(|lengths| *lengths.end())
    };
    assert_eq!(
        [0, 1, 2, 6, 7].map(|level| longest(level, None, Task::Compress)),
        [None, Some(usize::MAX), Some(4096), Some(4096), None]
    );
    assert_eq!([1, 6].map(|level| longest(level, None, Task::Chunk)), [Some(usize::MAX), None]);
    assert_eq!(
        [11, 12, 13].map(|bits| longest(6, Some(bits), Task::Compress)),
        [None, Some(usize::MAX), Some(4096)]
    );
    assert_eq!(device.capabilities().accepts(&Setup::new(Format::Zstd), Task::Decompress), None);
}
