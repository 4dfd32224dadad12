//! Lengths beyond 32 bits.

use std::{
    io::{self, Read},
    thread,
};

use wd_comp::{Codec, Format};

use super::ahead;
use crate::data::{MIB, mixed, on_threads};

const BLOCK: usize = MIB + 7;
const BLOCKS: u64 = 4200;

/// Copies of one block, each with its number in front, so that none can stand in for another.
struct Numbered {
    block: Vec<u8>,
    offset: u64,
}

impl Numbered {
    fn new() -> Self {
        let mut block = mixed(1, BLOCK / 16);
        block.resize(BLOCK, 0);
        Self { block, offset: 0 }
    }
}

impl Read for Numbered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (number, within) = (self.offset / BLOCK as u64, self.offset % BLOCK as u64);
        self.block[..8].copy_from_slice(&number.to_le_bytes());
        let len = if number < BLOCKS { (&self.block[within as usize..]).read(buffer)? } else { 0 };
        self.offset += len as u64;
        Ok(len)
    }
}

impl io::Write for Numbered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut expected = vec![0; bytes.len()];
        self.read_exact(&mut expected)?;
        assert!(bytes == expected, "before offset {}", self.offset);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
#[ignore = "needs time"]
fn a_round_trip_of_over_4_gib() {
    let len = BLOCKS * BLOCK as u64;
    assert!(len > u32::MAX.into());
    for format in [Format::Gzip, Format::Zlib, Format::Zstd, Format::Lz4] {
        let (packer, unpacker) =
            (Codec::builder(format).level(1).build().unwrap(), on_threads(format, 2));
        let (from, to) = io::pipe().unwrap();
        let packing = thread::spawn(move || packer.compress_stream(Numbered::new(), to));
        let unpacked = unpacker.decompress_stream(from, Numbered::new()).unwrap();
        let packed = packing.join().unwrap().unwrap();
        assert_eq!((packed.bytes_in, unpacked.bytes_out), (len, len), "{format}");
        assert_eq!(unpacked.bytes_in, packed.bytes_out, "{format}");
        assert_eq!(ahead(&unpacker).1 as u64 > len / 2, format != Format::Zstd, "{format}");
    }
}
