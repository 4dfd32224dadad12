//! zlib-rs and libdeflate judge the output.

use fastrand::Rng;
use zlib_rs::{Inflate, InflateFlush, Status};

use super::{ChunkEncoder, huffman::Code};

const MARKER_AND_LAST_BLOCK: [u8; 6] = [0, 0, 0xff, 0xff, 3, 0];

fn encoder() -> ChunkEncoder {
    ChunkEncoder::new().expect("this test needs AVX2")
}

fn compress(encoder: &mut ChunkEncoder, level: i32, plain: &[u8]) -> Vec<u8> {
    let mut packed = vec![0xa5; plain.len() + plain.len() / 128 + 64];
    let len = encoder.compress(level, plain, &mut packed).unwrap();
    packed.truncate(len);
    packed
}

fn round_trip(encoder: &mut ChunkEncoder, level: i32, plain: &[u8]) -> usize {
    let stream = [compress(encoder, level, plain), vec![3, 0]].concat();
    assert!(stream.ends_with(&MARKER_AND_LAST_BLOCK));
    let (mut inflate, mut back) = (Inflate::new(false, 15), vec![0; plain.len() + 1]);
    let status = inflate.decompress(&stream, &mut back, InflateFlush::Finish);
    assert_eq!((status, inflate.total_in()), (Ok(Status::StreamEnd), stream.len() as u64));
    assert!(back[..inflate.total_out() as usize] == *plain, "{} bytes differ", plain.len());
    let len = libdeflater::Decompressor::new().deflate_decompress(&stream, &mut back);
    assert_eq!(len, Ok(plain.len()));
    stream.len()
}

/// Stretches of fresh bytes and of copies, from near, from the window's edge and from beyond it.
fn sample(rng: &mut Rng, len: usize) -> Vec<u8> {
    let (mut data, mut values) = (Vec::new(), 0..=255);
    while data.len() < len {
        if rng.u16(..400) == 0 || data.is_empty() {
            values = [0..=255, 0..=1, b'a'..=b'd', b' '..=b'z', 0..=0][rng.usize(..5)].clone();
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

#[test]
#[ignore = "needs AVX2"]
fn every_kind_of_data_comes_back() {
    let (mut encoder, mut rng) = (encoder(), Rng::with_seed(1));
    for _ in 0..150 {
        let most = [600, 10_000, 300_000][rng.usize(..3)];
        let len = rng.usize(..most);
        round_trip(&mut encoder, rng.i32(ChunkEncoder::LEVELS), &sample(&mut rng, len));
    }
}

#[test]
#[ignore = "needs AVX2"]
fn input_may_end_anywhere_around_a_batch_or_the_ring() {
    let mut encoder = encoder();
    for data in [sample(&mut Rng::with_seed(2), 66_000), vec![0; 66_000]] {
        for len in (0..300).chain(1780..2320).chain(65_530..65_540).chain(65_790..65_800) {
            round_trip(&mut encoder, 6, &data[..len]);
        }
    }
}

#[test]
#[ignore = "needs AVX2"]
fn no_match_starts_in_the_input_before() {
    // The last phrase also stands at the ring's end, one byte before the new input.
    let phrases = b"abcdefghijklmnop 1xabcdefghijklmnop 2#abcdefg! 3#abcdefghijklmnop";
    let data = [&phrases[..], &[b'.'; 400]].concat();
    let mut used = encoder();
    compress(&mut used, 6, &[&[1; 65_535][..], b"#abcdefghijklmnop...."].concat());
    assert!(compress(&mut used, 6, &data) == compress(&mut encoder(), 6, &data));
    round_trip(&mut used, 6, &data);
}

#[test]
#[ignore = "needs AVX2"]
fn trading_matches_never_leaves_too_short_a_one() {
    // Zeros make literals cheap. Each piece starts two bytes later than the last, and ends one later.
    let (mut data, text, base) = (vec![0; 480_000], b"ABCDEFGHIJKLMNOP", 470_000);
    let mut put = |at: usize, bytes: &[u8]| data[at..][..bytes.len()].copy_from_slice(bytes);
    for step in 0..5 {
        let piece = &text[2 * step..8 + step];
        put(base + 20 * step, &[&[0x80 + step as u8], piece, &[0x90 + step as u8]].concat());
    }
    // Stale links, a whole ring back, lead to pieces of three bytes and of two.
    for (at, hashed, piece) in [(100, 9..13, 10..13), (120, 10..14, 12..14)] {
        put(base + at - 65_536, &text[hashed.clone()]);
        put(base + at + piece.start - hashed.start, &text[piece]);
    }
    put(base + 139, &[&[0xa0], &text[..]].concat());
    for level in ChunkEncoder::LEVELS {
        round_trip(&mut encoder(), level, &data);
    }
}

#[test]
#[ignore = "needs AVX2"]
fn output_does_not_depend_on_earlier_input() {
    let (mut used, mut rng) = (encoder(), Rng::with_seed(3));
    for _ in 0..40 {
        let data = sample(&mut rng, 70_000);
        compress(&mut used, 6, &data);
        let next = &data[rng.usize(..66_000)..];
        assert!(compress(&mut used, 6, next) == compress(&mut encoder(), 6, next));
    }
}

#[test]
#[ignore = "needs AVX2"]
fn exactly_enough_room_is_enough() {
    let (mut encoder, mut rng) = (encoder(), Rng::with_seed(4));
    let noise = (0..70_000).map(|_| rng.u8(..)).collect();
    for data in [Vec::new(), sample(&mut rng, 100_000), noise] {
        let packed = compress(&mut encoder, 6, &data);
        let mut room = vec![0; packed.len()];
        assert_eq!(encoder.compress(6, &data, &mut room), Some(packed.len()));
        assert!(room == packed);
        for short in [0, packed.len() / 2, packed.len() - 5, packed.len() - 1] {
            assert_eq!(encoder.compress(6, &data, &mut room[..short]), None);
        }
    }
}

#[test]
#[ignore = "needs AVX2"]
fn output_is_about_as_small_as_libdeflates() {
    let text = [include_str!("parser.rs"), include_str!("../join/tests.rs")].concat().into_bytes();
    let mut rng = Rng::with_seed(5);
    let bases = (0..200_000).map(|_| b"ACGT"[rng.usize(..4)]).collect();
    for data in [text, bases, sample(&mut rng, 400_000)] {
        let mut theirs = vec![0; data.len()];
        let theirs =
            libdeflater::Compressor::default().deflate_compress(&data, &mut theirs).unwrap();
        let ours = round_trip(&mut encoder(), 6, &data);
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
