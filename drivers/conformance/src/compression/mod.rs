//! The jobs that test each rule on a compression device.

mod kind;
mod reference;

use wd_core::{
    comp::{Compression, Format, LZ4_CHUNK_BLOCK, Task},
    driver::Capabilities,
};

use crate::{
    Rule,
    case::{Cases, Subject},
    data::Texture::{Noise, Text, Zeros},
};
use kind::{Draft, Expect, Kind};

impl Subject for Compression {
    const FOREIGN_RULES: &[Rule] = &[Rule::Copy, Rule::Fill];

    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Cases<Self> {
        let kinds = kind::accepted(device);
        let drafts =
            kinds.iter().enumerate().flat_map(|(index, levels)| drafts(rule, index, levels));
        drafts.filter(Draft::is_accepted).map(Draft::into_case).collect()
    }
}

/// For one task and format. `index` keeps its inputs apart from the others'.
fn drafts(rule: Rule, index: usize, levels: &[Kind]) -> Vec<Draft> {
    let kind = &levels[0];
    let ordinary =
        || [(Text, 3000), (Noise, 700), (Text, 90)].map(|(t, len)| kind.near(t, len + index));
    let coded_and_stored = || [Text, Noise].into_iter().map(|texture| kind.near(texture, 1500));
    match (rule, kind.task) {
        (Rule::Compress, Task::Compress)
        | (Rule::Decompress, Task::Decompress)
        | (Rule::Chunks, Task::Chunk) => round_trips(levels),
        (Rule::Damage, Task::Decompress) => damaged(kind),
        (Rule::Checksums, Task::Decompress) => {
            coded_and_stored().flat_map(wrong_checksums).collect()
        }
        (Rule::Members, Task::Decompress) => coded_and_stored().flat_map(members).collect(),
        (Rule::Compress | Rule::Decompress | Rule::Chunks, _)
        | (Rule::Damage | Rule::Checksums | Rule::Members, _) => Vec::new(),
        (Rule::Empty, _) => vec![kind.exactly(Text, 0), kind.exactly(Text, 0).tight()],
        (Rule::ExactRoom, _) => exact_room(levels),
        (Rule::ShortRoom, _) => ordinary().iter().flat_map(short_room).collect(),
        // Wide stores overrun at some distances from the end, and not at others.
        (Rule::Guards, _) => (0..34).flat_map(|extra| edge(kind, extra)).collect(),
        (Rule::Source | Rule::Once, _) => ordinary()
            .into_iter()
            .flat_map(|one| [one.with_room(9, Expect::SuccessOrFull), one])
            .collect(),
        (Rule::Lengths, _) => {
            let spare = |one: Draft| one.with_room(one.room + 70_000, Expect::Success);
            ordinary().map(spare).into()
        }
        (Rule::Works, _) => ordinary().into_iter().chain([kind.near(Text, 70_000)]).collect(),
        _ => ordinary().into(),
    }
}

fn round_trips(levels: &[Kind]) -> Vec<Draft> {
    let kind = &levels[0];
    let lengths = [1, 2, 13, 258, 4096, 32_769, 65_535, 65_536, 140_001];
    let mut drafts: Vec<_> = lengths.map(|len| kind.near(Text, len)).into();
    drafts.extend([kind.near(Noise, 65_537), kind.near(Zeros, LZ4_CHUNK_BLOCK + 1)]);
    if *kind.lengths.end() <= 4 * LZ4_CHUNK_BLOCK {
        drafts.push(kind.near(Noise, *kind.lengths.end()));
    }
    if !kind.decodes() {
        drafts.extend(levels.iter().map(|kind| kind.near(Text, 9000)));
    } else if kind.format.is_deflate() {
        let one = kind.near(Text, 70_000);
        let stored = reference::encode(kind.format, &one.plain, 0);
        drafts.push(one.with_src("stored blocks", stored, Expect::Success));
        if kind.format == Format::Gzip {
            let src = reference::with_gzip_fields(&one.src);
            drafts.push(one.with_src("optional header fields", src, Expect::Success));
        }
    }
    drafts
}

fn exact_room(levels: &[Kind]) -> Vec<Draft> {
    let inputs = [(Noise, 1), (Text, 300), (Zeros, 4096), (Text, 20_000), (Noise, 70_000)];
    let mut drafts: Vec<_> = inputs.map(|(texture, len)| levels[0].near(texture, len)).into();
    if !levels[0].decodes() {
        drafts.extend(levels.iter().map(|kind| kind.near(Noise, 5000)));
    }
    drafts.into_iter().map(Draft::tight).collect()
}

/// An encoder may fit after all, but then its output is judged like any other.
fn short_room(one: &Draft) -> [Draft; 5] {
    let len = one.plain.len();
    [0, 1, 17, len / 2, len.saturating_sub(1)]
        .map(|room| one.with_room(room, Expect::SuccessOrFull))
}

/// Rooms around the point where the output just fits.
fn edge(kind: &Kind, extra: usize) -> [Draft; 2] {
    let (noise, text) = (kind.near(Noise, 200), kind.near(Text, 300 + extra));
    let room = (noise.plain.len() + extra).saturating_sub(if kind.decodes() { 32 } else { 2 });
    [noise.with_room(room, Expect::SuccessOrFull), text.tight()]
}

fn flipped(one: &Draft, at: usize, expect: Expect) -> Draft {
    let mut src = one.src.clone();
    src[at] ^= 1 << (at % 8);
    one.with_src(format!("a bit of byte {at} flipped"), src, expect)
}

fn damaged(kind: &Kind) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for one in [kind.near(Text, 3000), kind.near(Noise, 400)] {
        let len = one.src.len();
        let mut places: Vec<_> = (1..12).chain((1..12).map(|part| len * part / 12)).collect();
        places.extend((1..10).map(|back| len.saturating_sub(back)));
        places.retain(|at| (1..len).contains(at));
        // A raw LZ4 block that is cut may be a whole one, but not within its last literals.
        let cuts = places.iter().filter(|&&at| kind.format != Format::Lz4Block || at + 4 > len);
        drafts
            .extend(cuts.map(|&at| one.with_src("cut short", one.src[..at].into(), Expect::Error)));
        if has_checksum(kind.format) {
            drafts.extend(places.iter().map(|&at| flipped(&one, at, Expect::SuccessOrError)));
        }
    }
    drafts
}

fn has_checksum(format: Format) -> bool {
    !matches!(format, Format::Deflate | Format::Lz4Block)
}

fn wrong_checksums(one: Draft) -> Vec<Draft> {
    let kind = &one.kind;
    let trailer =
        if kind.format == Format::Gzip { 8 } else { 4 * usize::from(has_checksum(kind.format)) };
    (1..=trailer).map(|back| flipped(&one, one.src.len() - back, Expect::Error)).collect()
}

fn members(first: Draft) -> Vec<Draft> {
    let kind = &first.kind;
    let mut drafts = Vec::new();
    if matches!(kind.format, Format::Gzip | Format::Zstd | Format::Lz4) {
        let mut all = first.clone();
        for next in [kind.exactly(Noise, 300), kind.exactly(Text, 0), kind.exactly(Text, 800)] {
            all.plain.extend(next.plain);
            all = all
                .with_src("several members", [&all.src[..], &next.src].concat(), Expect::Success)
                .tight();
            drafts.push(all.clone());
        }
        let cut = all.src[..all.src.len() - 3].into();
        drafts.push(all.with_src("the last member cut short", cut, Expect::Error));
    }
    if kind.format != Format::Lz4Block {
        let src = [&first.src[..], b"this is no member"].concat();
        drafts.push(first.with_src("garbage behind the stream", src, Expect::Error));
    }
    drafts
}
