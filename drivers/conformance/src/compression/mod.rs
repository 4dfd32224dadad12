//! The jobs that test each rule on a compression device.

mod kind;
mod reference;

use wd_core::{
    comp::{Compression, Format, LZ4_CHUNK_BLOCK, Task},
    driver::Capabilities,
};

use crate::{
    Rule,
    case::{TestCase, TestedOperation},
    data::DataPattern::{Noise, Text, Zeros},
};
use kind::{CaseSpec, Expect, JobKind};

impl TestedOperation for Compression {
    const OWN_RULES: &[Rule] = {
        use Rule::*;
        &[Compress, Decompress, Chunks, ExactRoom, ShortRoom, Damage, Checksums, Members]
    };

    fn cases(device: &dyn Capabilities<Self>, rule: Rule) -> Vec<TestCase<Self>> {
        let kinds = kind::accepted(device);
        let specs = kinds.iter().enumerate().flat_map(|(index, levels)| specs(rule, index, levels));
        specs.filter(CaseSpec::is_accepted).map(CaseSpec::into_case).collect()
    }
}

/// The cases for one task and format. `index` makes their inputs differ from those of the other
/// tasks and formats.
fn specs(rule: Rule, index: usize, levels: &[JobKind]) -> Vec<CaseSpec> {
    let kind = &levels[0];
    let ordinary = || {
        [(Text, 3000), (Noise, 700), (Text, 90)].map(|(t, len)| kind.spec_near_len(t, len + index))
    };
    let coded_and_stored =
        || [Text, Noise].into_iter().map(|pattern| kind.spec_near_len(pattern, 1500));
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
        (Rule::Empty, _) => {
            vec![kind.spec_with_len(Text, 0), kind.spec_with_len(Text, 0).with_exact_room()]
        }
        (Rule::ExactRoom, _) => exact_room(levels),
        (Rule::ShortRoom, _) => ordinary().iter().flat_map(short_room).collect(),
        // Wide stores overrun at some distances from the end, and not at others.
        (Rule::Guards, _) => (0..34).flat_map(|extra| boundary_cases(kind, extra)).collect(),
        (Rule::Source | Rule::Once, _) => ordinary()
            .into_iter()
            .flat_map(|one| [one.with_room(9, Expect::SuccessOrFull), one])
            .collect(),
        (Rule::Lengths, _) => {
            let spare = |one: CaseSpec| one.with_room(one.room + 70_000, Expect::Success);
            ordinary().map(spare).into()
        }
        (Rule::Works, _) => {
            ordinary().into_iter().chain([kind.spec_near_len(Text, 70_000)]).collect()
        }
        _ => ordinary().into(),
    }
}

fn round_trips(levels: &[JobKind]) -> Vec<CaseSpec> {
    let kind = &levels[0];
    let lengths = [1, 2, 13, 258, 4096, 32_769, 65_535, 65_536, 140_001];
    let mut specs: Vec<_> = lengths.map(|len| kind.spec_near_len(Text, len)).into();
    specs.extend([
        kind.spec_near_len(Noise, 65_537),
        kind.spec_near_len(Zeros, LZ4_CHUNK_BLOCK + 1),
    ]);
    if *kind.lengths.end() <= 4 * LZ4_CHUNK_BLOCK {
        specs.push(kind.spec_near_len(Noise, *kind.lengths.end()));
    }
    if !kind.decodes() {
        specs.extend(levels.iter().map(|kind| kind.spec_near_len(Text, 9000)));
    } else if kind.format.is_deflate() {
        let one = kind.spec_near_len(Text, 70_000);
        let stored = reference::encode(kind.format, &one.plain, 0);
        specs.push(one.with_src("stored blocks", stored, Expect::Success));
        if kind.format == Format::Gzip {
            let src = reference::with_gzip_fields(&one.src);
            specs.push(one.with_src("optional header fields", src, Expect::Success));
        }
    }
    specs
}

fn exact_room(levels: &[JobKind]) -> Vec<CaseSpec> {
    let inputs = [(Noise, 1), (Text, 300), (Zeros, 4096), (Text, 20_000), (Noise, 70_000)];
    let mut specs: Vec<_> =
        inputs.map(|(pattern, len)| levels[0].spec_near_len(pattern, len)).into();
    if !levels[0].decodes() {
        specs.extend(levels.iter().map(|kind| kind.spec_near_len(Noise, 5000)));
    }
    specs.into_iter().map(CaseSpec::with_exact_room).collect()
}

/// Destinations that are too small. An encoder's output may fit anyway, and is then validated as
/// usual.
fn short_room(one: &CaseSpec) -> [CaseSpec; 5] {
    let len = one.plain.len();
    [0, 1, 17, len / 2, len.saturating_sub(1)]
        .map(|room| one.with_room(room, Expect::SuccessOrFull))
}

/// Destination sizes around the point where the output just fits.
fn boundary_cases(kind: &JobKind, extra: usize) -> [CaseSpec; 2] {
    let (noise, text) = (kind.spec_near_len(Noise, 200), kind.spec_near_len(Text, 300 + extra));
    let room = (noise.plain.len() + extra).saturating_sub(if kind.decodes() { 32 } else { 2 });
    [noise.with_room(room, Expect::SuccessOrFull), text.with_exact_room()]
}

fn flipped(one: &CaseSpec, at: usize, expect: Expect) -> CaseSpec {
    let mut src = one.src.clone();
    src[at] ^= 1 << (at % 8);
    one.with_src(format!("a bit of byte {at} flipped"), src, expect)
}

fn damaged(kind: &JobKind) -> Vec<CaseSpec> {
    let mut specs = Vec::new();
    for one in [kind.spec_near_len(Text, 3000), kind.spec_near_len(Noise, 400)] {
        let len = one.src.len();
        let mut places: Vec<_> = (1..12).chain((1..12).map(|part| len * part / 12)).collect();
        places.extend((1..10).map(|back| len.saturating_sub(back)));
        places.retain(|at| (1..len).contains(at));
        // A truncated raw LZ4 block may still be valid, unless it is cut within its last literals.
        let cuts = places.iter().filter(|&&at| kind.format != Format::Lz4Block || at + 4 > len);
        specs
            .extend(cuts.map(|&at| one.with_src("cut short", one.src[..at].into(), Expect::Error)));
        if has_checksum(kind.format) {
            specs.extend(places.iter().map(|&at| flipped(&one, at, Expect::SuccessOrError)));
        }
    }
    specs
}

fn has_checksum(format: Format) -> bool {
    !matches!(format, Format::Deflate | Format::Lz4Block)
}

fn wrong_checksums(one: CaseSpec) -> Vec<CaseSpec> {
    let kind = &one.kind;
    let trailer =
        if kind.format == Format::Gzip { 8 } else { 4 * usize::from(has_checksum(kind.format)) };
    (1..=trailer).map(|back| flipped(&one, one.src.len() - back, Expect::Error)).collect()
}

fn members(first: CaseSpec) -> Vec<CaseSpec> {
    let kind = &first.kind;
    let mut specs = Vec::new();
    if matches!(kind.format, Format::Gzip | Format::Zstd | Format::Lz4) {
        let mut all = first.clone();
        for next in [
            kind.spec_with_len(Noise, 300),
            kind.spec_with_len(Text, 0),
            kind.spec_with_len(Text, 800),
        ] {
            all.plain.extend(next.plain);
            all = all
                .with_src("several members", [&all.src[..], &next.src].concat(), Expect::Success)
                .with_exact_room();
            specs.push(all.clone());
        }
        let cut = all.src[..all.src.len() - 3].into();
        specs.push(all.with_src("the last member cut short", cut, Expect::Error));
    }
    if kind.format != Format::Lz4Block {
        let src = [&first.src[..], b"this is no member"].concat();
        specs.push(first.with_src("garbage behind the stream", src, Expect::Error));
    }
    specs
}
