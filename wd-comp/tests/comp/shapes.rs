//! Seeded data of ordinary shapes on which a fast deflate encoder can lose much.

use std::{f64::consts::TAU, iter};

use fastrand::Rng;

use crate::data::{noise, prose};

const LEN: usize = 1_500_000;

/// Every shape, with its name.
pub fn all() -> Vec<(String, Vec<u8>)> {
    let mut shapes = Vec::new();
    let mut add = |name: &str, data| shapes.push((name.to_owned(), data));
    add("UTF-16 text", wide_text(2));
    add("UTF-32 text", wide_text(4));
    add("a survey", survey());
    add("metrics", metrics());
    for (width, values) in [(2, 10), (2, 1000), (4, 10), (4, 1000), (8, 10), (8, 100_000)] {
        add(&format!("{width}-byte numbers below {values}"), numbers(width, values));
    }
    for width in [4, 8] {
        add(&format!("{width}-byte timestamps"), timestamps(width));
    }
    add("prices as f32", records(|rng, _| (rng.u16(..300) as f32 / 100.0).to_le_bytes()));
    add("prices as f64", records(|rng, _| (f64::from(rng.u16(..3000)) / 100.0).to_le_bytes()));
    for hertz in [50, 440, 441, 1000] {
        add(&format!("a tone of {hertz} Hz"), tone(hertz));
    }
    for period in [100, 1001, 4096, 20_000, 32_000] {
        let block = noise(1, period);
        add(&format!("a repeated block of {period} bytes"), records(|_, _| &block));
    }
    for len in [3000, 16_384, 30_000] {
        let twice = records(|rng, _| noise(rng.u64(..), len).repeat(2));
        add(&format!("{len} bytes of noise, each twice"), twice);
    }
    for (width, count) in [(4, 2000), (8, 2000), (16, 1000)] {
        add(&format!("{count} ids of {width} bytes"), ids(width, count));
    }
    add("a genome", genome());
    add("a log with long repeated lines", log());
    shapes
}

/// Joins what `record` gives for each index.
fn records<T: AsRef<[u8]>>(mut record: impl FnMut(&mut Rng, usize) -> T) -> Vec<u8> {
    let (mut rng, mut data, mut index) = (Rng::with_seed(1), Vec::new(), 0);
    while data.len() < LEN {
        data.extend_from_slice(record(&mut rng, index).as_ref());
        index += 1;
    }
    data
}

fn wide_text(width: usize) -> Vec<u8> {
    let widen = |letter| iter::once(letter).chain(iter::repeat_n(0, width - 1));
    prose(1, LEN / width).into_iter().flat_map(widen).collect()
}

fn survey() -> Vec<u8> {
    const ANSWERS: [&str; 5] = ["Never", "Now and then", "About half the time", "Often", "Always"];
    records(|rng, index| {
        let separator = if index % 24 == 23 { '\n' } else { ',' };
        format!("{}{separator}", ANSWERS[rng.usize(..ANSWERS.len())])
    })
}

/// Scrapes of the same series, of which a few change.
fn metrics() -> Vec<u8> {
    const SERIES: usize = 260;
    records(|_, index| {
        let (scrape, series) = (index / SERIES, index % SERIES);
        let value = series * 31 + if series % 5 == 0 { scrape } else { 0 };
        let (disk, bucket) = (series / 13, series % 13);
        format!(
            "disk_wait_seconds_bucket{{host=\"db\",disk=\"sd{disk}\",le=\"{bucket}\"}} {value}\n"
        )
    })
}

fn numbers(width: usize, values: u64) -> Vec<u8> {
    records(|rng, _| rng.u64(..values).to_le_bytes()[..width].to_vec())
}

fn timestamps(width: usize) -> Vec<u8> {
    let mut now = 1_700_000_000;
    records(|rng, _| {
        now += rng.u64(..4);
        now.to_le_bytes()[..width].to_vec()
    })
}

/// 16-bit samples at 44.1 kHz.
fn tone(hertz: usize) -> Vec<u8> {
    const RATE: usize = 44_100;
    records(|_, index| {
        let phase = (index * hertz % RATE) as f64 / RATE as f64;
        ((20_000.0 * (TAU * phase).sin()) as i16).to_le_bytes()
    })
}

/// Draws from `count` random ids.
pub fn ids(width: usize, count: usize) -> Vec<u8> {
    let ids = noise(2, width * count);
    records(|rng, _| &ids[width * rng.usize(..count)..][..width])
}

/// Lines of bases, some of which copy recent ones with a mutation.
fn genome() -> Vec<u8> {
    let mut lines: Vec<[u8; 61]> = Vec::new();
    records(|rng, index| {
        let mut line = [b'\n'; 61];
        line[..60].fill_with(|| b"AATTCG"[rng.usize(..6)]);
        if index > 1000 && rng.u8(..10) == 0 {
            line = lines[index - rng.usize(1..1000)];
            line[rng.usize(..60)] = b'C';
        }
        lines.push(line);
        line
    })
}

fn log() -> Vec<u8> {
    let traces: Vec<_> = (0..25).map(|seed| prose(seed, 300 + 40 * seed as usize)).collect();
    records(|rng, index| {
        let start = format!("{:09} worker-{} ERROR ", index * 37, rng.u8(..16));
        [start.as_bytes(), &traces[rng.usize(..traces.len())], b"\n"].concat()
    })
}
