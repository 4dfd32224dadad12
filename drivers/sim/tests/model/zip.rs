//! What the engine writes, checked against zlib-rs with its own framing.

use wd_driver_sim::Model;
use zlib_rs::{InflateConfig, ReturnCode};

use crate::client::*;

const KINDS: [u32; 3] = [DEFLATE, ZLIB, GZIP];

/// Puts the header before `body`, and decompresses that, trailer included.
fn unpack(kind: u32, body: &[u8]) -> Vec<u8> {
    let (header, window_bits): (&[u8], _) = match kind {
        DEFLATE => (&[], -15),
        ZLIB => (&[0x78, 0x9c], 15),
        _ => (&[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3], 31),
    };
    let (mut room, packed) = (vec![0; 1 << 20], [header, body].concat());
    let (plain, code) =
        zlib_rs::decompress_slice(&mut room, &packed, InflateConfig { window_bits });
    assert_eq!(code, ReturnCode::Ok);
    plain.to_vec()
}

fn pack(kind: u32, plain: &[u8]) -> Vec<u8> {
    output(&Client::open(&machine(Model::new()), COMPRESS).call(request(kind, plain, 1 << 16)))
}

#[test]
fn stateless_requests_round_trip() {
    let sim = machine(Model::new());
    let plain = text(50_000);
    for kind in KINDS {
        let packed = pack(kind, &plain);
        assert_eq!(unpack(kind, &packed), plain);
        let followed = [&packed[..], b"more"].concat();
        let result = Client::open(&sim, DECOMPRESS).call(request(kind, &followed, 50_000));
        assert_eq!((result[0] as usize, result[3]), (packed.len(), 0x100));
        assert_eq!(output(&result), plain);
    }
    assert_eq!(sim.violations(), [""; 0]);
}

#[test]
fn v2_takes_its_own_descriptor_type() {
    let sim = machine(Model::new().api(2));
    let mut sqe = small();
    (sqe[7], sqe[13]) = (0, 77);
    let result = Client::open(&sim, COMPRESS).call(sqe);
    assert_eq!((unpack(GZIP, &output(&result)), result[13]), (text(100), 77));
    assert_eq!(sim.violations(), [""; 0]);
}

#[test]
fn statuses_tell_the_outcomes_apart() {
    let sim = machine(Model::new().stateless_end_status(true));
    let mut compressor = Client::open(&sim, COMPRESS);
    assert_eq!(compressor.call(request(GZIP, b"x", 200))[3], 0x0d);
    assert_eq!(compressor.call(request(GZIP, &text(100_000), 200))[3], 0x0e);

    let mut decompressor = Client::open(&sim, DECOMPRESS);
    let mut status = |input: &[u8], room| decompressor.call(request(GZIP, input, room))[3];
    let mut packed = pack(GZIP, &text(1000));
    assert_eq!(status(&packed, 1000), 0x113);
    assert_eq!(status(&packed, 999), 0x0e);
    assert_eq!(status(&packed[..packed.len() - 1], 1000), 0x7e);
    assert_eq!(status(&[0xff; 9], 1000), 0x7d);
    *packed.last_mut().unwrap() ^= 1;
    assert_eq!(status(&packed, 1000), 0x10);
    assert_eq!(sim.violations(), [""; 0]);
}

#[test]
fn a_stream_compresses_in_pieces() {
    let sim = machine(Model::new());
    let mut client = Client::open(&sim, COMPRESS);
    let plain = text(100_000);
    for (kind, window) in KINDS.into_iter().zip([0, 3, 4]) {
        let (mut previous, mut packed) = (None, Vec::new());
        for (index, input) in plain.chunks(20_000).enumerate() {
            let mut sqe = piece(kind, previous.as_ref(), input, 22_500);
            sqe[7] |= if index == 4 { FINISH } else { 0 };
            sqe[9] = kind | window << 12;
            packed.extend(output(previous.insert(client.call(sqe))));
        }
        assert_eq!(unpack(kind, &packed), plain);
    }
    assert_eq!((sim.device(0).counters().stateful, sim.violations()), (15, vec![]));
}

#[test]
fn noise_fits_in_nine_eighths_and_the_state_words_give_the_trailer() {
    let mut noise = vec![0; 80_000];
    fastrand::Rng::with_seed(2).fill(&mut noise);
    let result =
        Client::open(&machine(Model::new()), COMPRESS).call(piece(GZIP, None, &noise, 90_000));
    let trailer = [(!result[31]).reverse_bits(), result[30]].map(u32::to_le_bytes).concat();
    let packed = [output(&result), vec![1, 0, 0, 0xff, 0xff], trailer].concat();
    assert_eq!(unpack(GZIP, &packed), noise);
}

#[test]
fn a_stream_decompresses_in_pieces_and_says_why_it_paused() {
    let sim = machine(Model::new());
    let mut client = Client::open(&sim, DECOMPRESS);
    let plain = [text(3000), vec![0; 3000]].concat();
    let packed = pack(GZIP, &plain);
    let mut pauses = Vec::new();
    for most in [1, 500] {
        let (mut previous, mut rest, mut unpacked) = (None::<Sqe>, &packed[..], Vec::new());
        while previous.is_none_or(|result| result[3] == 0) {
            let input = &rest[..rest.len().min(most)];
            let result = client.call(piece(GZIP, previous.as_ref(), input, 200));
            rest = &rest[result[0] as usize..];
            unpacked.extend(output(&result));
            pauses.push(result[15] & 15);
            previous = Some(result);
        }
        assert_eq!((previous.unwrap()[3], rest.len()), (0x113, 0));
        assert_eq!(unpacked, plain);
    }
    assert!([1, 2, 4].iter().all(|pause| pauses.contains(pause)));
    assert_eq!(sim.violations(), [""; 0]);
}

#[test]
fn lists_are_followed_and_skipped_into() {
    let sim = machine(Model::new());
    let plain = text(3000);
    let tail = Lent::list(&[(Lent::new(&plain[1000..]), 2000)], None);
    let source = [(Lent::new(&plain[..3]), 3), (Lent::new(&plain[3..1000]), 997)];
    let (first, second) = (Lent::zeroed(30), Lent::zeroed(3000));
    let mut sqe = request(ZLIB, &plain[5..], 3028);
    Lent::list(&source, Some(tail)).put(&mut sqe, 18);
    Lent::list(&[(first, 30), (second, 3000)], None).put(&mut sqe, 20);
    (sqe[7], sqe[8], sqe[9]) = (sqe[7] | 5, 2, sqe[9] | 1 << 8);

    let result = Client::open(&sim, COMPRESS).call(sqe);
    let written = [first.read(30), second.read(result[1] - 28)].concat();
    assert_eq!((&written[..2], unpack(ZLIB, &written[2..])), (&[0, 0][..], plain[5..].to_vec()));
    assert_eq!((sim.device(0).counters().sgl, sim.violations()), (1, vec![]));
}
