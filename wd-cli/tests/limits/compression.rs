//! Codecs, their settings and their formats.

use std::io;

use wd_comp::{CodecBuilder, ErrorKind, Format, GzipHeader};
use wd_core::Result;

use crate::{
    caps::{Caps, SMALL},
    rig::*,
    sandbox::text,
};

const STREAMED: [Format; 3] = [Format::Gzip, Format::Zstd, Format::Lz4];

fn works(builder: CodecBuilder, len: usize) -> Result<()> {
    let (codec, plain) = (builder.build()?, text(len.min(10_000)).repeat(len.div_ceil(10_000)));
    let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
    codec.compress_stream(&plain[..], &mut packed)?;
    codec.decompress_stream(&packed[..], &mut unpacked)?;
    assert!(unpacked == plain && codec.decompress(&packed)? == plain);
    Ok(())
}

/// Members of 16 MiB of zeros each, twice as much in all as the cap allows.
fn bomb(format: Format) -> Vec<u8> {
    let member = codec(format).level(1).build().unwrap().compress(&vec![0; 16 * MIB]);
    member.unwrap().repeat(SMALL.mib / 8)
}

#[test]
fn levels() {
    SMALL.run(|| {
        for (format, low, high) in
            [(Format::Gzip, 0, 12), (Format::Zstd, -131_072, 22), (Format::Lz4, -65_536, 12)]
        {
            let (range, past) =
                (format!("{low} to {high}"), [i32::MIN, low - 1, high + 1, i32::MAX]);
            bounded(&range, &[low, high], &past, |level| works(codec(format).level(level), 5000));
        }
    });
}

#[test]
fn windows() {
    SMALL.run(|| {
        bounded("9 to 15", &[9, 15], &[0, 8, 16, 255], |bits| {
            works(codec(Format::Zlib).window_bits(bits), 5000)
        });
        let (taken, refused) = ([10, 31], [0, 9, 32, 255]);
        bounded("10 to 31", &taken, &refused, |bits| {
            works(codec(Format::Zstd).window_bits(bits), 1000)
        });
        bounded("10 to 31", &taken, &refused, |bits| {
            works(codec(Format::Zstd).max_window_bits(bits), 1000)
        });
    });
}

#[test]
fn a_zstd_window_that_passes_the_limit_or_the_memory_is_an_error() {
    SMALL.run(|| {
        // An empty frame that does not tell its length, so that a reader needs all of its window.
        let frame = |bits: u8| [0x28, 0xb5, 0x2f, 0xfd, 0, (bits - 10) << 3, 1, 0, 0];
        let read = |builder: CodecBuilder, bits| {
            builder.build()?.decompress_stream(&frame(bits)[..], io::sink()).map(drop)
        };
        bounded("max_window_bits", &[27], &[28, 31, 41], |bits| read(codec(Format::Zstd), bits));
        bounded("memory", &[], &[31], |bits| read(codec(Format::Zstd).max_window_bits(bits), bits));
        // A shorter stream would end before its frame begins, and get a window of its own length.
        bounded("memory", &[], &[31], |bits| works(codec(Format::Zstd).window_bits(bits), 5 * MIB));
    });
}

#[test]
fn memory_limit() {
    SMALL.run(|| {
        for format in STREAMED {
            bounded("at least 4 MiB", &[4 * MIB, usize::MAX], &[0, 4 * MIB - 1], |bytes| {
                works(codec(format).level(1).memory_limit(bytes).max_output(u64::MAX), 2 * MIB)
            });
        }
    });
}

#[test]
fn a_bomb_ends_at_max_output() {
    SMALL.run(|| {
        for format in STREAMED {
            let (codec, bomb) =
                (codec(format).max_output(MIB as u64).build().unwrap(), bomb(format));
            bounded("max_output", &[], &[()], |()| codec.decompress(&bomb).map(drop));
            bounded("max_output", &[], &[()], |()| {
                codec.decompress_stream(&bomb[..], io::sink()).map(drop)
            });
        }
    });
}

#[test]
fn a_bomb_without_max_output_ends_with_the_memory() {
    let bomb = || codec(Format::Zstd).build()?.decompress(&bomb(Format::Zstd)).map(drop);
    Caps { mib: 128, ..SMALL }.run(|| bounded("fit in memory", &[], &[()], |()| bomb()));
}

/// Neither 16 times this input fits, nor 4 times.
#[test]
fn a_first_guess_at_the_size_that_does_not_fit_is_no_abort() {
    SMALL.run(|| {
        let gzip = codec(Format::Gzip).level(0).build().unwrap();
        let mut packed = gzip.compress(&vec![7; 50 * MIB]).unwrap();
        let end = packed.len();
        packed.extend(gzip.compress(b"more").unwrap());
        assert_eq!(gzip.decompress(&packed).unwrap().len(), 50 * MIB + 4);
        packed[end - 4..end].fill(0xff);
        assert_eq!(gzip.decompress(&packed[..end]).unwrap_err().kind(), ErrorKind::Checksum);
    });
}

#[test]
fn room_for_compressed_data_that_does_not_fit_is_an_error() {
    SMALL.run(|| {
        let (gzip, zeros) = (codec(Format::Gzip).build().unwrap(), vec![0; SMALL.mib * MIB / 2]);
        bounded("fit in memory", &[], &[()], |()| gzip.compress(&zeros).map(drop));
    });
}

#[test]
fn raw_lz4_block_past_its_limit() {
    // The zeros are never touched.
    Caps { mib: 2304, ..SMALL }.run(|| {
        let block = codec(Format::Lz4Block).build().unwrap();
        let zeros = vec![0; 1 << 31];
        bounded("more than 2113929216", &[], &[0x7e00_0001], |len| {
            block.compress_into(&zeros[..len], &mut [0; 64]).map(drop)
        });
        bounded("more than 2147483647", &[], &[()], |()| {
            block.decompress_into(&zeros, &mut [0; 64]).map(drop)
        });
    });
}

#[test]
fn gzip_header() {
    SMALL.run(|| {
        let member = codec(Format::Gzip).build().unwrap().compress(b"").unwrap();
        let round_trip = |name, extra| {
            let mut header = GzipHeader::default();
            (header.name, header.extra) = (name, extra);
            assert!(GzipHeader::peek(&header.replace_in(&member)?[..])?.0 == header);
            Ok(())
        };
        bounded("65535", &[65_535], &[65_536], |len| round_trip(None, Some(vec![1; len])));
        bounded("1 MiB", &[MIB], &[MIB + 1], |len| round_trip(Some(vec![b'a'; len - 11]), None));
        let endless =
            || io::Read::chain(&[0x1f, 0x8b, 8, 8, 0, 0, 0, 0, 0, 3][..], io::repeat(b'a'));
        bounded("1 MiB", &[], &[()], |()| GzipHeader::peek(endless()).map(drop));
    });
}
