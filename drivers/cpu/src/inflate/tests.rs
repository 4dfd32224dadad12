use fastrand::Rng;
use libdeflater::{CompressionLvl, Compressor};
use zlib_rs::{Inflate, InflateFlush, Status};

use wd_core::comp::Format;

use super::*;

/// Skewed literals, for long codewords, and matches of every short period.
fn sample(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut data = vec![rng.u8(..)];
    while data.len() < len {
        let reach = [1, 7, 16, 40, 32768][rng.usize(..5)].min(data.len());
        let (distance, longest) = (rng.usize(1..=reach), [4, 40, 300][rng.usize(..3)]);
        (0..rng.usize(..longest)).for_each(|_| data.push(data[data.len() - distance]));
        let literal = |rng: &mut Rng| (rng.u32(..).leading_zeros() * 8 + rng.u32(..8)) as u8;
        (0..rng.usize(..30)).for_each(|_| data.push(literal(rng)));
    }
    data.truncate(len);
    data
}

fn pack(rng: &mut Rng, plain: &[u8]) -> Vec<u8> {
    let mut packed = vec![0; plain.len() + 100];
    let mut compressor = Compressor::new(CompressionLvl::new(rng.i32(0..=9)).unwrap());
    let len = compressor.deflate_compress(plain, &mut packed).unwrap();
    packed.truncate(len);
    packed
}

#[test]
fn it_decodes_into_exact_room_and_no_less() {
    let (mut rng, mut inflater) = (Rng::with_seed(1), Inflater::default());
    for _ in 0..600 {
        let len = [60, 700, 200_000][rng.usize(..3)];
        let len = rng.usize(1..len);
        let plain = sample(&mut rng, len);
        let (packed, mut room) = (pack(&mut rng, &plain), vec![0; len]);
        assert_eq!(inflater.member(Format::Deflate, &packed, &mut room), Some((packed.len(), len)));
        assert!(room == plain);

        let short = rng.usize(..len);
        room.fill(0xa5);
        assert_eq!(inflater.member(Format::Deflate, &packed, &mut room[..short]), None);
        assert!(room[short..].iter().all(|&byte| byte == 0xa5));
        assert_eq!(inflater.all_blocks(&packed[..rng.usize(..packed.len())], 0, &mut room), None);
    }
}

#[test]
fn damaged_data_gets_the_verdict_of_zlib_rs() {
    let (mut rng, mut inflater) = (Rng::with_seed(2), Inflater::default());
    let (mut ours, mut theirs, mut accepted) = (vec![0; 9000], vec![0; 9000], 0);
    for _ in 0..300 {
        let len = rng.usize(1..4000);
        let plain = sample(&mut rng, len);
        let sound = pack(&mut rng, &plain);
        for _ in 0..100 {
            let mut packed = sound.clone();
            packed[rng.usize(..sound.len())] ^= 1 << rng.u8(..8);
            let mut zlib = Inflate::new(false, 15);
            let status = zlib.decompress(&packed, &mut theirs, InflateFlush::NoFlush);
            let expected = (status == Ok(Status::StreamEnd))
                .then(|| (zlib.total_in() as usize, zlib.total_out() as usize));
            assert_eq!(
                inflater.member(Format::Deflate, &packed, &mut ours),
                expected,
                "{packed:02x?}"
            );
            assert!(expected.is_none_or(|(_, len)| ours[..len] == theirs[..len]));
            accepted += usize::from(expected.is_some());
        }
    }
    assert!((3000..27_000).contains(&accepted), "{accepted}");
}

/// All output, and the stream's length if it has ended, or whether it is corrupt.
fn in_steps(rng: &mut Rng, packed: &[u8]) -> (Vec<u8>, Result<usize, bool>) {
    let (most_input, most_room) =
        ([2, 700, 70_000][rng.usize(..3)], [9, 5000, 90_000][rng.usize(..3)]);
    let (mut stream, mut plain, mut read, mut room) =
        (InflateStream::default(), Vec::new(), 0, vec![0; most_room]);
    loop {
        let (end, len) =
            (packed.len().min(read + rng.usize(1..=most_input)), rng.usize(1..=most_room));
        let step = stream.step(&packed[read..end], &mut room[..len]);
        plain.extend_from_slice(&room[..step.produced]);
        read += step.consumed;
        if step.has_ended {
            return (plain, Ok(read));
        } else if step.error.is_some() || step.consumed + step.produced == 0 {
            return (plain, Err(step.error.is_some()));
        }
    }
}

#[test]
fn steps_of_any_size_give_what_zlib_rs_gives_even_before_an_error() {
    let (mut rng, mut theirs) = (Rng::with_seed(3), vec![0; 4 << 20]);
    for round in 0..900 {
        let len = [700, 9000, 150_000][rng.usize(..3)];
        let plain = sample(&mut rng, len);
        let mut packed = pack(&mut rng, &plain);
        let at = rng.usize(..packed.len());
        match round % 3 {
            0 => packed.extend(b"more"),
            1 => packed[at] ^= 1 << rng.u8(..8),
            _ => packed.truncate(at),
        }
        let mut zlib = Inflate::new(false, 15);
        let expected = match zlib.decompress(&packed, &mut theirs, InflateFlush::NoFlush) {
            Ok(Status::StreamEnd) => Ok(zlib.total_in() as usize),
            status => Err(status.is_err()),
        };
        let (ours, result) = in_steps(&mut rng, &packed);
        assert_eq!(result, expected, "round {round}");
        assert!(ours == theirs[..zlib.total_out() as usize], "round {round}");
    }
}
