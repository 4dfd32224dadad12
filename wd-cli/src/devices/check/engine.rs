//! Checks through an engine that has the one device and nothing to fall back on.

use std::time::{Duration, Instant};

use wd_comp::{Codec, Engine, Preference, Verify};
use wd_core::{comp::Task, driver::Device};

use super::target::{Case, CheckResult, CheckTarget, sample, test_inputs};

const IN_FLIGHT: usize = 32;
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(30);
const SPEED_BLOCK: usize = 128 << 10;
const SPEED_REQUESTS: usize = 64;

fn codec(target: &CheckTarget<'_>) -> CheckResult<Codec> {
    let device = Device::from(target.device.clone());
    let engine = Engine::builder().builtin_drivers(false).driver(device).build()?;
    let codec = Codec::builder(target.format).preference(Preference::RequireHardware);
    // Verification would retry a wrong result, which this check has to report.
    Ok(codec.verify(Verify::Never).engine(&engine).build()?)
}

pub fn sizes(target: &CheckTarget<'_>) -> CheckResult {
    let codec = codec(target)?;
    test_inputs()
        .try_for_each(|plain| target.attempt(plain, |request| codec.run(request).map(drop)))
}

pub fn stream(target: &CheckTarget<'_>) -> CheckResult {
    let (codec, case, mut output) = (codec(target)?, target.case(sample(3_000_001))?, Vec::new());
    match target.task {
        Task::Compress => codec.compress_stream(&case.input[..], &mut output)?,
        _ => codec.decompress_stream(&case.input[..], &mut output)?,
    };
    target.verify_output(&case, &output)
}

pub fn ring_wraparound(target: &CheckTarget<'_>) -> CheckResult {
    let cases = (1..=251).map(|len| target.case(sample(len))).collect::<CheckResult<Vec<_>>>()?;
    pipeline(target, &cases, target.requests_for_two_wraps()).map(drop)
}

/// Megabytes of plain data per second.
pub fn speed(target: &CheckTarget<'_>) -> CheckResult<f64> {
    let time = pipeline(target, &[target.case(sample(SPEED_BLOCK))?], SPEED_REQUESTS)?;
    Ok((SPEED_REQUESTS * SPEED_BLOCK) as f64 / 1e6 / time.as_secs_f64())
}

/// Keeps a channel full until `count` requests have completed. The time excludes building and
/// verifying them.
fn pipeline(target: &CheckTarget<'_>, cases: &[Case], count: usize) -> CheckResult<Duration> {
    let mut channel = codec(target)?.channel(IN_FLIGHT)?;
    let case = |tag: u64| &cases[tag as usize % cases.len()];
    let mut waiting: Vec<_> =
        (0..count as u64).map(|it| target.request(case(it)).tag(it)).collect();
    let mut finished = Vec::with_capacity(count);
    let started = Instant::now();
    while finished.len() < count {
        channel.submit_batch(&mut waiting);
        if channel.wait_timeout(IN_FLIGHT, COMPLETION_TIMEOUT, |done| finished.push(done)) == 0 {
            return Err(format!("the device stopped after {} requests", finished.len()).into());
        }
    }
    let time = started.elapsed();
    for done in finished {
        let checked = done.result.map_err(Into::into);
        let checked = checked.and_then(|_| target.verify_output(case(done.tag), &done.dst));
        checked.map_err(|cause| format!("request {}: {cause}", done.tag))?;
    }
    Ok(time)
}
