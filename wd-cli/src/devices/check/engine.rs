//! Checks through an engine that has the one device and nothing to fall back on.

use std::time::{Duration, Instant};

use wd_comp::{Codec, Engine, Preference, Verify};
use wd_core::{comp::Task, driver::Device};

use super::judge::{Case, Trial, Verdict, assortment, sample};

const IN_FLIGHT: usize = 32;
const PATIENCE: Duration = Duration::from_secs(30);
const SPEED_BLOCK: usize = 128 << 10;
const SPEED_REQUESTS: usize = 64;

fn codec(trial: &Trial<'_>) -> Verdict<Codec> {
    let device = Device::from(trial.device.clone());
    let engine = Engine::builder().builtin_drivers(false).driver(device).build()?;
    let codec = Codec::builder(trial.format).preference(Preference::RequireHardware);
    // A retry would hide the wrong result that the judge is to report.
    Ok(codec.verify(Verify::Never).engine(&engine).build()?)
}

pub fn sizes(trial: &Trial<'_>) -> Verdict {
    let codec = codec(trial)?;
    assortment().try_for_each(|plain| trial.attempt(plain, |request| codec.run(request).map(drop)))
}

pub fn stream(trial: &Trial<'_>) -> Verdict {
    let (codec, case, mut output) = (codec(trial)?, trial.case(sample(3_000_001))?, Vec::new());
    match trial.task {
        Task::Compress => codec.compress_stream(&case.input[..], &mut output)?,
        _ => codec.decompress_stream(&case.input[..], &mut output)?,
    };
    trial.judge(&case, &output)
}

pub fn laps(trial: &Trial<'_>) -> Verdict {
    let cases = (1..=251).map(|len| trial.case(sample(len))).collect::<Verdict<Vec<_>>>()?;
    pipeline(trial, &cases, trial.two_laps()).map(drop)
}

/// Megabytes of plain data per second.
pub fn speed(trial: &Trial<'_>) -> Verdict<f64> {
    let time = pipeline(trial, &[trial.case(sample(SPEED_BLOCK))?], SPEED_REQUESTS)?;
    Ok((SPEED_REQUESTS * SPEED_BLOCK) as f64 / 1e6 / time.as_secs_f64())
}

/// Keeps a channel full until `count` requests are back. The time excludes making and judging them.
fn pipeline(trial: &Trial<'_>, cases: &[Case], count: usize) -> Verdict<Duration> {
    let mut channel = codec(trial)?.channel(IN_FLIGHT)?;
    let case = |tag: u64| &cases[tag as usize % cases.len()];
    let mut waiting: Vec<_> = (0..count as u64).map(|it| trial.request(case(it)).tag(it)).collect();
    let mut finished = Vec::with_capacity(count);
    let started = Instant::now();
    while finished.len() < count {
        channel.submit_batch(&mut waiting);
        if channel.wait_timeout(IN_FLIGHT, PATIENCE, |done| finished.push(done)) == 0 {
            return Err(format!("the device stopped after {} requests", finished.len()).into());
        }
    }
    let time = started.elapsed();
    for done in finished {
        let verdict = done.result.map_err(Into::into);
        let verdict = verdict.and_then(|_| trial.judge(case(done.tag), &done.dst));
        verdict.map_err(|cause| format!("request {}: {cause}", done.tag))?;
    }
    Ok(time)
}
