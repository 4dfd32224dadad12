//! Files that other programs wrote, against the results that their manifest states.

use std::{
    env, fs,
    io::{self, Write},
    path::PathBuf,
};

use sha2::{Digest, Sha256};
use wd_comp::{Codec, CodecBuilder, ErrorKind, Format, Preference, Result, detect};

use crate::{data::*, ways::*};

const HUGE: u64 = 1 << 30;

struct Row {
    name: String,
    format: Format,
    packed: Vec<u8>,
    dictionary: Vec<u8>,
    has_garbage: bool,
    expected: Result<(String, u64), ErrorKind>,
}

fn rows() -> Vec<Row> {
    let folder = PathBuf::from(env::var_os("WD_VECTORS").expect("WD_VECTORS is not set"));
    let row = |line: &str| {
        let fields: Vec<_> = line.split('\t').collect();
        let [name, format, expect, sha256, len, _, description] = fields[..] else {
            panic!("bad row: {line}")
        };
        let expected = match (expect, description.split('.').next().unwrap()) {
            ("ok" | "warn", _) => Ok((sha256.to_owned(), len.parse().unwrap())),
            (_, "error: truncated") => Err(ErrorKind::Truncated),
            (_, "error: checksum" | "error: length") => Err(ErrorKind::Checksum),
            (_, "error: dictionary needed") => Err(ErrorKind::DictionaryNeeded),
            (_, "error: window limit") => Err(ErrorKind::Limit),
            _ => panic!("unknown result: {line}"),
        };
        Row {
            name: name.to_owned(),
            format: format.parse().unwrap(),
            packed: fs::read(folder.join(name)).unwrap(),
            dictionary: fs::read(folder.join(format!("{name}.dict"))).unwrap_or_default(),
            has_garbage: expect == "warn",
            expected,
        }
    };
    let manifest = fs::read_to_string(folder.join("MANIFEST.tsv")).unwrap();
    let rows: Vec<_> = manifest.lines().skip(1).map(row).collect();
    assert!(!rows.is_empty());
    rows
}

#[derive(Default)]
struct Hashing(Sha256, u64);

impl Hashing {
    fn result(self) -> (String, u64) {
        (self.0.finalize().iter().map(|byte| format!("{byte:02x}")).collect(), self.1)
    }
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Row {
    fn len(&self) -> u64 {
        self.expected.as_ref().map_or(0, |(_, len)| *len)
    }

    /// With `has_no_cpu`, an error may be `Corrupt`: a device seldom says what is wrong.
    fn check(&self, codec: CodecBuilder, has_no_cpu: bool) {
        let codec = codec.dictionary(&self.dictionary[..]);
        if self.has_garbage {
            let strict = codec.clone().build().unwrap();
            assert_eq!(every_way(&strict, &self.packed), Err(ErrorKind::TrailingData));
        }
        let codec = codec.allow_trailing_data(self.has_garbage).build().unwrap();
        let judge = |way: &str, result: Result<Vec<u8>>| {
            let result = result
                .map_err(|error| error.kind())
                .map(|plain| Hashing(Sha256::new_with_prefix(&plain), plain.len() as u64).result());
            let is_vague = has_no_cpu && result == Err(ErrorKind::Corrupt);
            if !(is_vague && self.expected.is_err()) {
                assert_eq!(result, self.expected, "{} by {way}", self.name);
            }
        };
        let small_pieces: (&str, Way) = match self.len() {
            ..=20_000 => BYTE_BY_BYTE,
            // Each byte is a round trip to the device, which preferring it has tried already.
            _ if has_no_cpu => {
                ("pages", |codec, packed, plain| push(codec, packed, (512, 4096), plain))
            }
            _ => ("bytes in", |codec, packed, plain| push(codec, packed, (1, 4096), plain)),
        };
        let odd_pieces: (&str, Way) =
            ("odd pieces", |codec, packed, plain| push(codec, packed, (97, 509), plain));
        for (name, way) in STREAM_WAYS.into_iter().chain([small_pieces, odd_pieces]) {
            let mut plain = Vec::new();
            let summary = way(&codec, &self.packed, &mut plain);
            assert!(summary.iter().all(|summary| summary.trailing_garbage == self.has_garbage));
            judge(name, summary.map(|_| plain));
        }
        judge("vector", codec.decompress(&self.packed));
        let mut exact = vec![0; if self.expected.is_ok() { self.len() as usize } else { MIB }];
        let written = codec.decompress_into(&self.packed, &mut exact);
        judge("slice", written.map(|len| exact[..len].to_vec()));
    }
}

#[test]
#[ignore = "needs WD_VECTORS"]
fn every_row_gives_its_result_on_the_cpu() {
    for row in rows().iter().filter(|row| row.len() < HUGE) {
        row.check(Codec::builder(row.format).preference(Preference::CpuOnly), false);
        if row.format != Format::Deflate && !row.packed.is_empty() {
            assert_eq!(detect(&row.packed[..]).unwrap().format(), row.format, "{}", row.name);
        }
    }
}

#[test]
#[ignore = "needs WD_VECTORS"]
fn every_row_gives_its_result_on_the_device_model() {
    for row in rows().iter().filter(|row| row.len() < HUGE) {
        let sim = devices(1);
        row.check(on_model(&sim, row.format, Preference::PreferHardware), false);
        if row.format.is_deflate() && row.dictionary.is_empty() {
            row.check(on_model(&sim, row.format, Preference::RequireHardware), true);
            assert!(row.expected.is_err() || sim.device(0).counters().stateful > 0);
        }
        assert_eq!(sim.violations(), [""; 0], "{}", row.name);
    }
}

#[test]
#[ignore = "needs WD_VECTORS"]
fn output_of_over_4_gib_is_streamed() {
    let row = rows().into_iter().find(|row| row.len() > u32::MAX.into()).unwrap();
    let mut output = Hashing::default();
    let summary = codec(row.format).decompress_stream(&row.packed[..], &mut output).unwrap();
    assert_eq!(summary.bytes_out, row.len());
    assert_eq!(Ok(output.result()), row.expected);
}
