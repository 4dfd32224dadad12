//! Output follows input that pauses.

use std::{
    cell::Cell,
    io::{self, Read, Write},
};

use wd_comp::{Codec, Format};

use super::{ahead, kinds::splittable, unpack};
use crate::data::{MIB, on_threads};

/// Gives bursts of input. Where a real source would wait for the next, it checks the output so far.
struct Bursts<'a> {
    packed: &'a [u8],
    read: usize,
    /// Where each burst ends, and how much output the input up to there holds.
    pauses: &'a [(usize, usize)],
    announces: bool,
    has_announced: bool,
    written: &'a Cell<usize>,
}

impl Read for Bursts<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let [(end, expected), later @ ..] = self.pauses
            && *end == self.read
        {
            self.has_announced = self.announces && !self.has_announced;
            if self.has_announced {
                return Err(io::ErrorKind::Interrupted.into());
            }
            assert_eq!(self.written.get(), *expected, "after {end} bytes");
            self.pauses = later;
        }
        let end = self.pauses.first().map_or(self.packed.len(), |pause| pause.0);
        let len = (&self.packed[self.read..end]).read(buffer)?;
        self.read += len;
        Ok(len)
    }
}

struct Counter<'a>(&'a Cell<usize>);

impl Write for Counter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.set(self.0.get() + bytes.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_in_bursts(format: Format, packed: &[u8], ends: &[usize], announces: bool) -> Codec {
    let decodable = |&end: &usize| (end, unpack(&on_threads(format, 1), &packed[..end]).1.len());
    let pauses: Vec<_> = ends.iter().filter(|&&end| end < packed.len()).map(decodable).collect();
    let (codec, written) = (on_threads(format, 2), Cell::new(0));
    let input = Bursts {
        packed,
        read: 0,
        pauses: &pauses,
        announces,
        has_announced: false,
        written: &written,
    };
    codec.decompress_stream(input, Counter(&written)).unwrap();
    codec
}

#[test]
fn all_that_can_be_decoded_is_written_before_a_read_that_waits() {
    for sample in splittable(1, 12 * MIB) {
        // These bursts end with a short read, and the next with a full one.
        let codec = read_in_bursts(
            sample.format,
            &sample.packed,
            &[1_500_001, 1_500_300, 3_000_007],
            false,
        );
        assert!(ahead(&codec).0 > 0, "{}", sample.name);
        read_in_bursts(sample.format, &sample.packed, &[MIB, 3 * MIB], true);
        read_in_bursts(sample.format, &sample.packed, &[30, 5000, 70_000], false);
    }
}
