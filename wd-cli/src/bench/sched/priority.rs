//! The latency of urgent requests on a context that background work saturates.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use wd_comp::{Codec, Priority, Request};

use super::{report::PriorityLatency, rig};
use crate::problem::Result;

const MB_PER_S: u64 = 120;
const BACKGROUND_BLOCK: usize = 256 << 10;
const URGENT_BLOCK: usize = 4 << 10;

pub fn measure(time: Duration) -> Result<PriorityLatency> {
    let engine = rig::engine([rig::model(MB_PER_S)])?.build()?;
    let codec = |priority| rig::on_hardware(&engine).priority(priority).build();
    let (urgent, background) = (codec(Priority::High)?, codec(Priority::Background)?);
    let service = Duration::from_secs_f64(BACKGROUND_BLOCK as f64 / 1e6 / MB_PER_S as f64);
    let idle = p99(&urgent, service, time)?;
    let is_done = AtomicBool::new(false);
    let (loaded, background_mb_per_s) = thread::scope(|scope| {
        let keep_running = |_| !is_done.load(Ordering::Relaxed);
        let load = scope
            .spawn(move || rig::saturate(&background, &vec![0; BACKGROUND_BLOCK], keep_running));
        let loaded = p99(&urgent, service, time);
        is_done.store(true, Ordering::Relaxed);
        (loaded, load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (loaded, micros) = (loaded?, |time: Duration| time.as_secs_f64() * 1e6);
    Ok(PriorityLatency {
        background_service_us: micros(service),
        background_mb_per_s: background_mb_per_s?,
        idle_p99_us: micros(idle),
        loaded_p99_us: micros(loaded),
        added_service_times: loaded.saturating_sub(idle).div_duration_f64(service),
    })
}

/// Requests are sent at random times, so that they arrive at every stage of a background request.
fn p99(codec: &Codec, longest_gap: Duration, time: Duration) -> Result<Duration> {
    let (mut channel, mut rng) = (codec.channel(1)?, fastrand::Rng::with_seed(1));
    let (mut batch, mut latencies) = (vec![rig::request(&[0; URGENT_BLOCK])], Vec::new());
    let (start, mut result) = (Instant::now(), Ok(()));
    while latencies.is_empty() || start.elapsed() < time {
        thread::sleep(longest_gap.mul_f64(rng.f64()));
        let submitted = Instant::now();
        channel.submit_batch(&mut batch);
        channel.wait(1, |done| {
            latencies.push(submitted.elapsed());
            result = done.result.map(drop);
            batch.push(Request::compress(done.src, done.dst));
        });
        result.clone()?;
    }
    latencies.sort_unstable();
    Ok(latencies[(latencies.len() * 99).div_ceil(100) - 1])
}
