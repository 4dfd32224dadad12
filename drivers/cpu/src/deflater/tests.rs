//! zlib-rs judges the output, which must be the same on every kernel.

use std::time::{Duration, Instant};

use fastrand::Rng;
use wd_core::comp::deflate::Code;
use xxhash_rust::xxh64::Xxh64;
use zlib_rs::{Inflate, InflateFlush, Status};

use super::{
    Deflater, Ending,
    every_kernel::on_every_kernel,
    window::{BATCH, OVERHANG, REACH, RING},
};

fn compress(deflater: &mut Deflater, level: i32, plain: &[u8]) -> Vec<u8> {
    let mut packed = vec![0xa5; plain.len() + plain.len() / 128 + 64];
    deflater.start(level, &[], Some(plain.len()));
    let len = deflater.push(plain, Ending::Final, &mut packed).unwrap();
    packed.truncate(len);
    packed
}

fn round_trip(level: i32, history: &[u8], parts: &[(&[u8], bool)]) -> Vec<u8> {
    let stream = on_every_kernel(level, history, parts);
    let plain: Vec<u8> = parts.iter().flat_map(|(part, _)| *part).copied().collect();
    let (mut inflate, mut back) = (Inflate::new(false, 15), vec![0; plain.len() + 1]);
    inflate.set_dictionary(history).unwrap();
    let status = inflate.decompress(&stream, &mut back, InflateFlush::Finish);
    assert_eq!((status, inflate.total_in()), (Ok(Status::StreamEnd), stream.len() as u64));
    assert!(
        back[..inflate.total_out() as usize] == *plain,
        "{} bytes at level {level}",
        plain.len()
    );
    stream
}

fn size(level: i32, plain: &[u8]) -> usize {
    round_trip(level, &[], &[(plain, false)]).len()
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| rng.u8(..)).collect()
}

/// Stretches of fresh bytes and of copies, from near, from the window's edge and from beyond it.
fn sample(rng: &mut Rng, len: usize) -> Vec<u8> {
    let (mut data, mut values) = (Vec::new(), 0..=255);
    while data.len() < len {
        if rng.u16(..400) == 0 || data.is_empty() {
            values = [0..=255, 0..=1, b'a'..=b'd', b' '..=b'z', 0..=0][rng.usize(..5)].clone();
        }
        if rng.u16(..3000) == 0 {
            data.extend((0..rng.usize(..40_000)).map(|_| rng.u8(..)).collect::<Vec<_>>());
        }
        let most = [4, 12, 40, 600][rng.usize(..4)];
        let count = rng.usize(1..=most);
        let distance = match rng.u8(..6) {
            0 => rng.usize(1..10),
            1 => rng.usize(32_760..32_776),
            2 => rng.usize(65_530..65_542),
            3 => data.len().max(1),
            _ => rng.usize(1..40_000),
        };
        let is_copy = rng.bool() && distance <= data.len();
        for _ in 0..count {
            data.push(if is_copy { data[data.len() - distance] } else { rng.u8(values.clone()) });
        }
    }
    data.truncate(len);
    data
}

/// Fields from a small vocabulary, which crowd the chains and leave many matches to choose from.
fn records(rng: &mut Rng, len: usize) -> Vec<u8> {
    let (longest, values) = ([3, 8, 40][rng.usize(..3)], [2, 26, 255][rng.usize(..3)]);
    let words: Vec<Vec<u8>> = (0..2 << rng.usize(..9))
        .map(|_| (0..rng.usize(1..=longest)).map(|_| rng.u8(..values)).collect())
        .collect();
    std::iter::repeat_with(|| &words[rng.usize(..words.len())])
        .flatten()
        .copied()
        .take(len)
        .collect()
}

fn any_data(rng: &mut Rng, len: usize) -> Vec<u8> {
    let first = rng.usize(..=len);
    let mut part = |len| if rng.bool() { sample(rng, len) } else { records(rng, len) };
    [part(first), part(len - first)].concat()
}

/// Any data at any level, with history and flushes or without.
fn any_stream(seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let len = match rng.u8(..4) {
        0 => rng.usize(..600),
        1 => rng.usize(..10_000),
        2 => {
            BATCH * rng.usize(1..10) + [0, rng.usize(..2 * OVERHANG)][rng.usize(..2)]
                - [0, OVERHANG][rng.usize(..2)]
        }
        _ => rng.usize(..200_000),
    };
    let data = any_data(&mut rng, len);
    let (history, mut rest) =
        data.split_at(if rng.bool() { 0 } else { rng.usize(..=len.min(40_000)) });
    let (longest, mut parts) = ([300, 20_000, 1 << 20][rng.usize(..3)], Vec::new());
    while !rest.is_empty() {
        let part;
        (part, rest) = rest.split_at(rng.usize(..longest).min(rest.len()));
        parts.push((part, rng.u8(..4) == 0));
    }
    round_trip(rng.i32(Deflater::LEVELS), history, &parts)
}

/// The digest changes with any tuning. What matters is that it is the same on every machine.
#[test]
fn every_kind_of_stream_comes_back_and_has_the_same_bytes_everywhere() {
    let mut digest = Xxh64::new(0);
    (0..250).for_each(|seed| digest.update(&any_stream(seed)));
    assert_eq!(digest.digest(), 11_721_355_618_644_265_417);
}

mod heavy {
    use super::*;

    #[test]
    #[ignore = "takes minutes"]
    fn streams_from_fresh_seeds_come_back() {
        let seconds = std::env::var("WD_FUZZ_SECONDS").map_or(180, |text| text.parse().unwrap());
        let (start, mut seed) = (Instant::now(), fastrand::u64(..u64::MAX / 2));
        while start.elapsed() < Duration::from_secs(seconds) {
            let outcome = std::panic::catch_unwind(|| any_stream(seed));
            assert!(outcome.is_ok(), "with seed {seed}");
            seed += 1;
        }
    }
}

#[test]
fn input_may_end_anywhere_around_a_batch_or_the_ring() {
    for data in [sample(&mut Rng::with_seed(2), 66_000), vec![0; 66_000]] {
        for len in
            (0..300).chain(BATCH - 3..BATCH + 3).chain(RING - 3..RING + 3).chain([RING + OVERHANG])
        {
            for level in [1, 6] {
                round_trip(level, &[], &[(&data[..len], false)]);
            }
        }
    }
}

#[test]
fn a_match_that_starts_at_the_rings_end_adds_no_bytes() {
    // The last literal is followed by the zeros after the input, as it was by real ones before.
    for (seed, literals) in (0..40).zip([1, 2].into_iter().cycle()) {
        let mut data = records(&mut Rng::with_seed(seed), RING);
        data[RING - 9000..][..60].fill(0);
        data[RING - 9002..][..2].copy_from_slice(&[0xf1, 0xf2]);
        data[RING - literals..].copy_from_slice(&[0xf3, 0xf2][2 - literals..]);
        data[0] = 1;
        size(1 + seed as i32 % 9, &data);
    }
}

#[test]
fn no_match_starts_before_the_input() {
    // Before the input there seem to be zeros, and its first bytes recur after real ones.
    for level in Deflater::LEVELS {
        for zeros in 1..40 {
            let start = b"abcdefghijklmnopqrstuvwxyz0123456789";
            size(level, &[&start[..], &[9; 50], &vec![0; zeros], start, &[0; 99]].concat());
            size(level, &[&[0, 0, 0, 0, 0, 7][..], &[9; 50], &vec![0; zeros], &[8; 99]].concat());
        }
    }
}

#[test]
fn output_does_not_depend_on_earlier_input() {
    let (mut used, mut rng) = (Deflater::new().unwrap(), Rng::with_seed(3));
    for _ in 0..120 {
        let (data, level) = (any_data(&mut rng, 140_000), rng.i32(Deflater::LEVELS));
        compress(&mut used, 9, &data);
        let len =
            [rng.usize(..5000), RING - rng.usize(..OVERHANG), rng.usize(..70_000)][rng.usize(..3)];
        let next = &data[rng.usize(..66_000)..][..len];
        assert!(
            compress(&mut used, level, next)
                == compress(&mut Deflater::new().unwrap(), level, next)
        );
    }
}

#[test]
fn output_does_not_depend_on_how_input_is_cut() {
    let data = any_data(&mut Rng::with_seed(7), 5 * BATCH);
    for level in [1, 6] {
        let whole = compress(&mut Deflater::new().unwrap(), level, &data);
        for len in [7, 1000, BATCH, 3 * BATCH + 1] {
            let parts: Vec<_> = data.chunks(len).map(|part| (part, false)).collect();
            assert!(round_trip(level, &[], &parts) == whole, "in parts of {len}");
        }
    }
}

#[test]
fn exactly_enough_room_is_enough() {
    let (mut deflater, mut rng) = (Deflater::new().unwrap(), Rng::with_seed(4));
    for data in [Vec::new(), sample(&mut rng, 100_000), noise(&mut rng, 70_000)] {
        let packed = compress(&mut deflater, 6, &data);
        let (mut room, len) = (vec![0; packed.len()], packed.len());
        for (short, expected) in [(0, None), (len / 2, None), (len - 1, None), (len, Some(len))] {
            deflater.start(6, &[], Some(data.len()));
            assert_eq!(deflater.push(&data, Ending::Final, &mut room[..short]), expected);
        }
        assert!(room == packed);
    }
}

#[test]
fn noise_is_stored_and_its_repeats_are_found_anywhere_in_the_window() {
    let mut rng = Rng::with_seed(8);
    for level in Deflater::LEVELS {
        assert!(size(level, &noise(&mut rng, 200_000)) <= 200_000 + 50, "at level {level}");
        for period in [100, 5000, 20_000, REACH] {
            let data = noise(&mut rng, period).repeat(200_000 / period);
            assert!(size(level, &data) < period + 4000, "a period of {period} at level {level}");
        }
    }
}

#[test]
fn records_of_any_length_are_not_taken_for_noise() {
    let mut rng = Rng::with_seed(9);
    for len in 5..40 {
        let data: Vec<u8> = (0..40_000 / len)
            .flat_map(|_| [noise(&mut rng, len - 5), b"field".to_vec()].concat())
            .collect();
        let mut theirs = vec![0; 41_000];
        let theirs =
            libdeflater::Compressor::default().deflate_compress(&data, &mut theirs).unwrap();
        let ours = size(6, &data);
        assert!(ours <= theirs * 101 / 100 + 40, "records of {len}: {ours} bytes against {theirs}");
    }
}

#[test]
fn output_is_about_as_small_as_libdeflates() {
    let text = [include_str!("lanes.rs"), include_str!("tests.rs")].concat().into_bytes();
    let mut rng = Rng::with_seed(5);
    let bases = (0..200_000).map(|_| b"ACGT"[rng.usize(..4)]).collect();
    let counter = (0..50_000_u32).flat_map(u32::to_le_bytes).collect();
    let words: Vec<[u8; 3]> = (0..500).map(|_| [(); 3].map(|()| rng.u8(33..127))).collect();
    let triples = (0..100_000).flat_map(|_| words[rng.usize(..500)]).collect();
    for data in [text, bases, counter, triples, vec![0; 900_000], sample(&mut rng, 400_000)] {
        let mut theirs = vec![0; data.len()];
        let theirs =
            libdeflater::Compressor::default().deflate_compress(&data, &mut theirs).unwrap();
        let ours = size(6, &data);
        assert!(ours * 100 <= theirs * 104, "{ours} bytes against {theirs}");
    }
}

#[test]
fn codes_are_complete_and_within_their_limit() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..2000 {
        // Counts that grow by doubling ask for the longest words.
        let (rarity, limit) = (rng.u8(1..30), [7, 15][rng.usize(..2)]);
        let counts: [u32; 30] = std::array::from_fn(|symbol| match rng.u8(..rarity) {
            0 => 1 << rng.usize(symbol.min(19)..=(symbol + 1).min(20)),
            _ => 0,
        });
        let lens = Code::fitting(&counts, limit).lens;
        let used = lens.iter().filter(|&&len| len > 0);
        assert_eq!(used.map(|&len| 1 << (limit - usize::from(len))).sum::<u32>(), 1 << limit);
        assert!(counts.iter().zip(lens).all(|(&count, len)| count == 0 || len > 0));
    }
}
