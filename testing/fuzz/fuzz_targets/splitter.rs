//! Parallel decoding gives the serial result. Under `cfg(fuzzing)` its pieces are 1024 times
//! smaller, so these short inputs are cut into many.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::{
    arbitrary::{self, Arbitrary},
    fuzz_target,
};
use wd_comp::{Codec, Engine, Error, Format, Summary};
use zlib_rs::{Deflate, DeflateFlush};

const FORMATS: [Format; 5] =
    [Format::Gzip, Format::Zlib, Format::Deflate, Format::Zstd, Format::Lz4];
const MAX_OUTPUT: u64 = 300_000;

/// A serial and a parallel codec for each format.
static CODECS: LazyLock<[[Codec; 2]; 5]> = LazyLock::new(|| {
    let engines = [1, 2].map(|threads| Engine::builder().threads(threads).build().unwrap());
    FORMATS.map(|format| {
        let builder = Codec::builder(format).max_output(MAX_OUTPUT).max_window_bits(20);
        engines.each_ref().map(|engine| builder.clone().engine(engine).build().unwrap())
    })
});

#[derive(Arbitrary, Debug)]
struct Case<'a> {
    format: u8,
    stores: bool,
    /// Where to change a byte, and by what.
    damage: Option<(u16, u8)>,
    cut: Option<u16>,
    parts: Vec<Part<'a>>,
}

#[derive(Arbitrary, Debug)]
enum Part<'a> {
    Independent(&'a [u8], u8),
    Dependent(&'a [u8], u8),
    EndOfMember(&'a [u8], u8),
    Raw(&'a [u8]),
}

fn build(case: &Case, codec: &Codec) -> Vec<u8> {
    let format = codec.format();
    let window_bits = if format == Format::Gzip { 31 } else { 15 };
    let begin =
        || Deflate::new(if case.stores { 0 } else { 3 }, format != Format::Deflate, window_bits);
    let (mut packed, mut member) = (Vec::new(), None);
    // Only blocks behind a member's first window are decoded ahead.
    let window = Part::Dependent(&[7; 2100], 15);
    for part in
        [&window].into_iter().chain(&case.parts).take(64).chain([&Part::EndOfMember(b"", 0)])
    {
        let (bytes, copies, flush) = match *part {
            Part::Independent(bytes, copies) => (bytes, copies, DeflateFlush::FullFlush),
            Part::Dependent(bytes, copies) => (bytes, copies, DeflateFlush::SyncFlush),
            Part::EndOfMember(bytes, copies) => (bytes, copies, DeflateFlush::Finish),
            Part::Raw(bytes) => {
                packed.extend(bytes);
                continue;
            }
        };
        let plain = bytes.repeat(1 + usize::from(copies % 16));
        if !format.is_deflate() {
            packed.extend(codec.compress(&plain).unwrap());
            continue;
        }
        let (deflate, mut room) =
            (member.get_or_insert_with(begin), vec![0; format.bound(plain.len())]);
        let before = deflate.total_out();
        deflate.compress(&plain, &mut room, flush).unwrap();
        packed.extend(&room[..(deflate.total_out() - before) as usize]);
        member.take_if(|_| flush == DeflateFlush::Finish);
    }
    if let Some((at, change)) = case.damage {
        let at = usize::from(at) % packed.len();
        packed[at] ^= change;
    }
    packed.truncate(case.cut.map_or(usize::MAX, usize::from));
    packed
}

fn unpack(codec: &Codec, packed: &[u8]) -> (Result<Summary, Error>, Vec<u8>) {
    let mut plain = Vec::new();
    (codec.decompress_stream(packed, &mut plain), plain)
}

fuzz_target!(|case: Case| {
    let [serial, parallel] = &CODECS[usize::from(case.format) % FORMATS.len()];
    let packed = build(&case, serial);
    let ((expected, reference), (result, plain)) =
        (unpack(serial, &packed), unpack(parallel, &packed));
    let is_exact = expected.is_ok() || serial.format().is_deflate();
    let [result, expected] = [result, expected].map(|it| it.map_err(|error| error.kind()));
    assert_eq!(result, expected, "{packed:02x?}");
    // A step of zstd or LZ4 that fails may lose its output, and the two take different steps.
    let shared = if is_exact { usize::MAX } else { plain.len().min(reference.len()) };
    assert!(plain.iter().take(shared).eq(reference.iter().take(shared)), "{packed:02x?}");
});
