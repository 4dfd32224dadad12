//! The copy and `memcpy` are timed in alternation, so that a change in the machine's speed affects
//! both. Figures are medians.

use std::time::{Duration, Instant};

use wd_copy::Copier;

use super::{
    OVERLAP_CHUNKS,
    data::Buffers,
    receiver::Consumer,
    report::{Overlap, Rates, Scattered},
    sender::{Sender, Timing},
};
use crate::problem::Result;

const MIN_TURNS: usize = 3;
/// Bounds the memory that timings take.
const MAX_TURNS: usize = 1 << 20;
/// How many turns set the consumer's pause.
const CALIBRATION_TURNS: usize = 5;

pub fn local(buffers: &mut Buffers, time: Duration) -> Result<Rates> {
    let copier = Copier::new()?;
    rates(buffers, time, |buffers| buffers.time(|src, dst| Ok(copier.copy(src, dst)?)))
}

pub fn link(sender: &mut Sender, buffers: &mut Buffers, time: Duration) -> Result<Rates> {
    rates(buffers, time, |_| Ok(sender.time(None)?.sent.as_secs_f64()))
}

pub fn scattered(sender: &mut Sender, pages: u32, time: Duration) -> Result<Scattered> {
    let (_, [whole, in_pages]) = medians(time, || {
        Ok([sender.time_pull(1)?, sender.time_pull(pages)?].map(|time| time.as_secs_f64()))
    })?;
    Ok(Scattered {
        pages,
        contiguous_ms: 1e3 * whole,
        scattered_ms: 1e3 * in_pages,
        over_contiguous: whole / in_pages,
    })
}

pub fn overlap(sender: &mut Sender, time: Duration) -> Result<Overlap> {
    let mut pacer =
        Pacer { pause: sender.time(None)?.sent / OVERLAP_CHUNKS, ideal_pauses: Vec::new() };
    for _ in 0..CALIBRATION_TURNS {
        pacer.update(&sender.time(Some(Consumer { pause: pacer.pause, overlaps: false }))?);
    }
    let (turns, [link, serial, serial_sleep, overlapped, overlapped_sleep]) =
        medians(time, || {
            let pause = pacer.pause;
            let serial = sender.time(Some(Consumer { pause, overlaps: false }))?;
            let overlapped = sender.time(Some(Consumer { pause, overlaps: true }))?;
            pacer.update(&serial);
            Ok([serial.sent, serial.consumed, serial.slept, overlapped.consumed, overlapped.slept]
                .map(|time| time.as_secs_f64()))
        })?;
    let us_per_chunk = |seconds: f64| 1e6 * seconds / f64::from(OVERLAP_CHUNKS);
    Ok(Overlap {
        turns,
        link_us_per_chunk: us_per_chunk(link),
        serial_sleep_us_per_chunk: us_per_chunk(serial_sleep),
        overlapped_sleep_us_per_chunk: us_per_chunk(overlapped_sleep),
        serial_ms: 1e3 * serial,
        overlapped_ms: 1e3 * overlapped,
        ratio: overlapped / serial,
    })
}

/// Adjusts the consumer's pause so that it takes as long as a chunk does on the link. This needs
/// feedback, because sleeps overshoot and the link's speed drifts.
struct Pacer {
    pause: Duration,
    ideal_pauses: Vec<f64>,
}

impl Pacer {
    fn update(&mut self, serial: &Timing) {
        let overshoot = (serial.slept / OVERLAP_CHUNKS).saturating_sub(self.pause);
        self.ideal_pauses
            .push((serial.sent / OVERLAP_CHUNKS).saturating_sub(overshoot).as_secs_f64());
        let recent =
            &self.ideal_pauses[self.ideal_pauses.len().saturating_sub(CALIBRATION_TURNS)..];
        self.pause = Duration::from_secs_f64(median(&mut recent.to_vec()));
    }
}

fn rates(
    buffers: &mut Buffers,
    time: Duration,
    mut copy: impl FnMut(&mut Buffers) -> Result<f64>,
) -> Result<Rates> {
    let (turns, seconds) = medians(time, || Ok([copy(buffers)?, buffers.time_memcpy()?]))?;
    let [gb_per_s, memcpy_gb_per_s] =
        seconds.map(|each| buffers.source().len() as f64 / 1e9 / each);
    Ok(Rates { turns, gb_per_s, memcpy_gb_per_s, over_memcpy: gb_per_s / memcpy_gb_per_s })
}

/// Repeats `turn` for `time`, after one to warm up. Returns how often, and each timing's median in seconds.
fn medians<const N: usize>(
    time: Duration,
    mut turn: impl FnMut() -> Result<[f64; N]>,
) -> Result<(usize, [f64; N])> {
    turn()?;
    let (start, mut turns) = (Instant::now(), Vec::new());
    while turns.len() < MIN_TURNS || (start.elapsed() < time && turns.len() < MAX_TURNS) {
        turns.push(turn()?);
    }
    let column = |index: usize| turns.iter().map(|turn| turn[index]).collect::<Vec<_>>();
    Ok((turns.len(), std::array::from_fn(|index| median(&mut column(index)))))
}

fn median(times: &mut [f64]) -> f64 {
    *times.select_nth_unstable_by(times.len() / 2, f64::total_cmp).1
}
