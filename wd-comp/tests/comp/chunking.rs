//! The settings that shape a parallel stream's chunks.

use std::collections::HashSet;

use wd_comp::{Codec, CodecBuilder, ErrorKind, Format};

use crate::data::{codec, dribble, noise, pack_stream, prose};

/// The share of `new` that is in blocks which `old` has too, at any offset, as rsync finds them.
fn reused(old: &[u8], new: &[u8]) -> f64 {
    const BLOCK: usize = 32;
    const STRIDE: usize = 2048;
    let mut wanted: HashSet<_> = new.windows(BLOCK).step_by(STRIDE).collect();
    let total = wanted.len() as f64;
    old.windows(BLOCK).for_each(|block| _ = wanted.remove(block));
    1.0 - wanted.len() as f64 / total
}

#[test]
fn an_edit_changes_little_of_an_rsyncable_stream() {
    let old = prose(1, 5 << 20);
    let new = [&old[..1000], b"an edit", &old[1000..]].concat();
    let gzip = || Codec::builder(Format::Gzip);
    for (builder, least) in
        [(gzip(), 0.95), (gzip().bgzf(true), 0.95), (Codec::builder(Format::Zstd), 0.5)]
    {
        let (plain, rsyncable) =
            (builder.clone().build().unwrap(), builder.rsyncable(true).build().unwrap());
        let (before, after) =
            (pack_stream(&rsyncable, &old[..]), pack_stream(&rsyncable, &new[..]));
        assert!(plain.decompress(&after).unwrap() == new);
        assert!(after == pack_stream(&rsyncable, dribble(&new, 70_000)));
        assert!(reused(&before, &after) > least, "{plain:?}: {}", reused(&before, &after));
        assert!(after.len() < pack_stream(&plain, &new[..]).len() * 103 / 100, "{plain:?}");
    }
}

#[test]
fn independent_chunks_decode_alone() {
    let (plain, raw) = (noise(1, 10_000).repeat(450), || Codec::builder(Format::Deflate));
    for len in [32 << 10, 70_000, 3 << 20] {
        let packed = pack_stream(
            &raw().chunk_len(len).independent_chunks(true).build().unwrap(),
            &plain[..],
        );
        let last = packed[..packed.len() - 10]
            .windows(4)
            .rposition(|it| it == [0, 0, 0xff, 0xff])
            .unwrap();
        let tail = codec(Format::Deflate).decompress(&packed[last + 4..]).unwrap();
        assert!(tail == plain[plain.len() / len * len..], "{len}");
    }
}

#[test]
fn a_long_chunk_takes_input_that_would_be_spread() {
    let (plain, gzip) =
        (prose(2, 3 << 20), Codec::builder(Format::Gzip).chunk_len(4 << 20).build().unwrap());
    assert!(gzip.decompress(&pack_stream(&gzip, &plain[..])).unwrap() == plain);
}

#[test]
fn long_matching_finds_a_distant_copy() {
    let (plain, zstd) =
        (noise(3, 6 << 20).repeat(2), Codec::builder(Format::Zstd).level(1).window_bits(24));
    let long = zstd.long_matching(true).build().unwrap();
    let packed = pack_stream(&long, &plain[..]);
    assert!(packed.len() < 7 << 20 && long.decompress(&packed).unwrap() == plain);
}

#[test]
fn a_format_refuses_what_it_cannot_do() {
    let [gzip, zstd] = [Format::Gzip, Format::Zstd].map(|format| move || Codec::builder(format));
    let refused: [CodecBuilder; 6] = [
        zstd().chunk_len(1 << 20),
        zstd().independent_chunks(true),
        gzip().long_matching(true),
        gzip().bgzf(true).chunk_len(1 << 20),
        gzip().chunk_len(0),
        gzip().chunk_len(usize::MAX),
    ];
    for builder in refused {
        assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::InvalidSetting);
    }
}
