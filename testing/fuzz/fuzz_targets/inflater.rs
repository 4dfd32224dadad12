//! wd's deflate decoder against zlib itself: on whole buffers, in steps, and as a piece with no window.
#![no_main]

use std::{num::NonZeroU8, sync::LazyLock};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use libfuzzer_sys::{arbitrary, fuzz_target};
use wd_core::{
    ErrorKind,
    comp::{Format, Setup, Task, piece},
    driver::{Call, Compute, StreamState},
};
use wd_driver_cpu::Cpu;

const MOST_OUTPUT: usize = 200_000;

static WINDOW: LazyLock<[u8; piece::WINDOW]> =
    LazyLock::new(|| std::array::from_fn(|at| (at * at / 7 + at / 251) as u8));

#[derive(arbitrary::Arbitrary, Debug)]
struct Case<'a> {
    has_window: bool,
    /// The lengths of each step's input and room, in turn.
    steps: [(u8, u16); 3],
    room: u16,
    /// If it is given, zlib compresses so many altered copies of the bytes, and one bit is flipped.
    packing: Option<(u8, u8, u16)>,
    bytes: &'a [u8],
}

fn pack(case: &Case<'_>, window: &[u8]) -> Vec<u8> {
    let Some((level, copies, flip)) = case.packing else { return case.bytes.to_vec() };
    let (mut zlib, mut packed) = (
        Compress::new(Compression::new(u32::from(level % 10)), false),
        Vec::with_capacity(2 * MOST_OUTPUT),
    );
    zlib.set_dictionary(window).unwrap();
    for copy in 0..=copies % 40 {
        let altered: Vec<u8> =
            case.bytes.iter().map(|byte| byte.wrapping_mul(1 + copy % 5 * 2)).collect();
        let known = window
            .get(usize::from(copy) * 700..)
            .unwrap_or_default()
            .iter()
            .take(usize::from(level));
        let plain: Vec<u8> =
            known.copied().chain(altered.repeat(1 + usize::from(copy % 3))).collect();
        let flush = [FlushCompress::None, FlushCompress::Partial, FlushCompress::Full]
            [usize::from(copy + level / 64) % 3];
        zlib.compress_vec(&plain, &mut packed, flush).unwrap();
    }
    zlib.compress_vec(&[], &mut packed, FlushCompress::Finish).unwrap();
    if let Some(byte) = packed.get_mut(usize::from(flip / 8)) {
        *byte ^= 1 << (flip % 8);
    }
    packed
}

/// All output, and the stream's length or the kind of its error.
type Verdict = (Vec<u8>, Result<usize, ErrorKind>);

fn by_zlib(packed: &[u8], window: &[u8]) -> Verdict {
    let (mut zlib, mut plain) = (Decompress::new(false), Vec::with_capacity(MOST_OUTPUT));
    zlib.set_dictionary(window).unwrap();
    let result = match zlib.decompress_vec(packed, &mut plain, FlushDecompress::None) {
        _ if plain.len() == MOST_OUTPUT => Err(ErrorKind::OutputFull),
        Ok(Status::StreamEnd) => Ok(zlib.total_in() as usize),
        Ok(_) => Err(ErrorKind::Truncated),
        Err(_) => Err(ErrorKind::Corrupt),
    };
    (plain, result)
}

fn in_steps(setup: &Setup, packed: &[u8], steps: [(u8, u16); 3]) -> Verdict {
    let (mut state, mut plain, mut read) = (StreamState::default(), Vec::new(), 0);
    for (turn, (input, room)) in steps.into_iter().cycle().enumerate() {
        // Steps grow, so that tiny ones do not make a long case slow.
        let end =
            packed.len().min(read + 1 + usize::from(input) * usize::from(input) / 16 + turn / 64);
        let mut dst = vec![0; (1 + usize::from(room) + turn / 8).min(MOST_OUTPUT - plain.len())];
        // A buffer of its own lets the sanitizer see any read past the step's input.
        let src = packed[read..end].to_vec();
        let mut call = Call::new(setup, Task::Decode, &src, &mut dst);
        call.stream = Some(&mut state);
        let step = match Cpu.run(call) {
            Ok(step) => step,
            Err(error) => return (plain, Err(error.kind())),
        };
        plain.extend_from_slice(&dst[..step.produced]);
        read += step.consumed;
        match step.consumed + step.produced {
            _ if plain.len() == MOST_OUTPUT => return (plain, Err(ErrorKind::OutputFull)),
            _ if step.detail.ended => return (plain, Ok(read)),
            0 => break,
            _ => {}
        }
    }
    assert_eq!(read, packed.len());
    (plain, Err(ErrorKind::Truncated))
}

/// A piece's output must be exactly what zlib makes of the input that it consumed, or a little less.
fn check_piece(setup: &Setup, packed: &[u8], room: usize) {
    let src = [&piece::prefix(0, NonZeroU8::new(8).unwrap()), packed].concat();
    let mut output = vec![0; room];
    let outcome = Cpu.run(Call::new(setup, Task::DecodePiece, &src, &mut output)).unwrap();
    if outcome.consumed > 0 {
        output.truncate(outcome.produced);
        piece::set_window(&mut output, &WINDOW);
        let parts = piece::Parts::of(&output).unwrap();
        let mut head = vec![0; parts.symbols.len()];
        Cpu.run(Call::new(setup, Task::Resolve, &output, &mut head)).unwrap();
        let plain = [&head, parts.tail].concat();
        assert!(plain.ends_with(&parts.last_window()));
        // The spare bits of the last byte are too few for any symbol behind a header.
        assert!(
            by_zlib(&src[2..outcome.consumed], &*WINDOW).0 == plain[..plain.len().min(MOST_OUTPUT)]
        );
    }
}

fuzz_target!(|case: Case<'_>| {
    let window = if case.has_window { &WINDOW[..] } else { &[] };
    let (packed, mut setup) = (pack(&case, window), Setup::new(Format::Deflate));
    setup.dictionary = case.has_window.then(|| window.into());
    let (plain, mut result) = by_zlib(&packed, window);
    let (ours, our_result) = in_steps(&setup, &packed, case.steps);
    // zlib reads an empty precode as one bit for each length before it fails. wd fails at once, as gzip does.
    if (result, our_result) == (Err(ErrorKind::Truncated), Err(ErrorKind::Corrupt)) {
        let (more, verdict) = by_zlib(&[&packed[..], &[0; 40]].concat(), window);
        assert!(more == plain);
        result = verdict;
    }
    assert_eq!(our_result, result);
    assert!(ours == plain);

    let mut room = vec![0; usize::from(case.room)];
    let whole = Cpu.run(Call::new(
        &setup,
        Task::Decompress,
        &packed[..result.unwrap_or(packed.len())],
        &mut room,
    ));
    let expected = if plain.len() > room.len() {
        Err(ErrorKind::OutputFull)
    } else {
        result.map(|_| &plain[..])
    };
    assert_eq!(
        whole.map(|outcome| &room[..outcome.produced]).map_err(|error| error.kind()),
        expected
    );

    check_piece(&setup, &packed, 2 * piece::WINDOW + 4 * usize::from(case.room));
});
