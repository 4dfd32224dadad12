//! wd's deflate encoder writes the same bytes on every kernel, and zlib itself reads them.
#![no_main]

use flate2::{Decompress, FlushDecompress, Status};
use libfuzzer_sys::{arbitrary, fuzz_target};
use wd_driver_cpu::on_every_kernel;

const LONGEST: usize = 150_000;

/// A few steps make input that is long enough to wrap the encoder's window.
#[derive(arbitrary::Arbitrary, Debug)]
enum Step<'a> {
    Bytes(&'a [u8]),
    Copy {
        distance: u16,
        len: u16,
    },
    Noise {
        seed: u8,
        values: u8,
        len: u16,
    },
    /// Zeros, up to a little before a multiple of 16 KiB.
    Pad {
        short_by: u8,
    },
    Cut {
        syncs: bool,
    },
}

fuzz_target!(|case: (u8, bool, Vec<Step<'_>>)| {
    let (level, has_history, steps) = case;
    let (mut data, mut cuts) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            _ if data.len() > LONGEST => break,
            Step::Bytes(bytes) => data.extend_from_slice(bytes),
            Step::Copy { distance, len } => {
                let from = data.len().saturating_sub(usize::from(distance) + 1);
                (from..from + usize::from(len))
                    .for_each(|at| data.push(data.get(at).copied().unwrap_or(0)));
            }
            Step::Noise { seed, values, len } => {
                let mut state = u32::from(seed);
                data.extend((0..len).map(|_| {
                    state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                    ((state >> 16) % (u32::from(values) + 1)) as u8
                }));
            }
            Step::Pad { short_by } => {
                data.resize(
                    (data.len() + 256).next_multiple_of(16 << 10) - usize::from(short_by),
                    0,
                );
            }
            Step::Cut { syncs } => cuts.push((data.len(), syncs)),
        }
    }
    cuts.push((data.len(), false));
    let start = if has_history { cuts.remove(0).0 } else { 0 };
    let (mut from, mut parts) = (start, Vec::new());
    for (to, syncs) in cuts {
        parts.push((&data[from..to], syncs));
        from = to;
    }
    let (history, plain) = data.split_at(start);
    let stream = on_every_kernel(i32::from(level % 9 + 1), history, &parts);

    let (mut zlib, mut back) = (Decompress::new(false), Vec::with_capacity(plain.len() + 1));
    zlib.set_dictionary(history).unwrap();
    let status = zlib.decompress_vec(&stream, &mut back, FlushDecompress::Finish).unwrap();
    assert_eq!((status, zlib.total_in()), (Status::StreamEnd, stream.len() as u64));
    assert!(back == plain);
});
