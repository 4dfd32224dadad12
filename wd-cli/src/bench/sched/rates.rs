//! How much of the engines' capacity one thread reaches.

use std::time::{Duration, Instant};

use wd_comp::{
    Policy, Preference,
    drivers::Cpu,
    policy::{Adaptive, RoundRobin, Throughput},
};

use super::{
    report::{Hybrid, Scaling, Share, Uneven},
    rig::{self, saturate},
};
use crate::{bench::sample::Sample, problem::Result};

pub const BLOCK: usize = 64 << 10;
const CONTEXTS: usize = 8;
const SLOW: u64 = 120;
const FAST: u64 = 4 * SLOW;
const BESIDE_CPU: u64 = 240;

pub fn scaling(time: Duration) -> Result<Scaling> {
    let engine = rig::engine([rig::model(SLOW)])?.contexts(CONTEXTS).build()?;
    let (codec, block) = (rig::on_hardware(&engine).build()?, vec![0; BLOCK]);
    let (mut request, mut bytes, start) = (rig::request(&block), 0, Instant::now());
    while bytes == 0 || start.elapsed() < time {
        codec.run(&mut request)?;
        bytes += BLOCK;
    }
    let sync_mb_per_s = bytes as f64 / 1e6 / start.elapsed().as_secs_f64();
    let async_mb_per_s = saturate(&codec, &block, |elapsed| elapsed < time)?;
    Ok(Scaling {
        contexts: CONTEXTS,
        context_mb_per_s: SLOW,
        sync_mb_per_s,
        async_mb_per_s,
        async_over_sync: async_mb_per_s / sync_mb_per_s,
    })
}

pub fn uneven(time: Duration) -> Result<Uneven> {
    let policies = vec![
        share("throughput", Throughput, time)?,
        share("adaptive", Adaptive::default(), time)?,
        share("round robin", RoundRobin, time)?,
    ];
    Ok(Uneven { fast_mb_per_s: FAST, slow_mb_per_s: SLOW, policies })
}

fn share(name: &'static str, policy: impl Policy, time: Duration) -> Result<Share> {
    let engine = rig::engine([rig::model(SLOW), rig::model(FAST)])?.policy(policy).build()?;
    let codec = rig::on_hardware(&engine).build()?;
    let mb_per_s = saturate(&codec, &vec![0; BLOCK], |elapsed| elapsed < time)?;
    Ok(Share { policy: name, mb_per_s, share_of_sum: mb_per_s / (FAST + SLOW) as f64 })
}

/// The CPU compresses for real. The three take turns, so that a change in its speed hits all.
pub fn hybrid(time: Duration) -> Result<Hybrid> {
    const TURNS: u32 = 4;
    let engine = rig::engine([rig::model(BESIDE_CPU)])?.driver(Cpu).build()?;
    let text = Sample::synthetic().bytes;
    let mut rates = [0.0; 3];
    for _ in 0..TURNS {
        let preferences = [Preference::RequireHardware, Preference::CpuOnly, Preference::Auto];
        for (rate, preference) in rates.iter_mut().zip(preferences) {
            let codec = rig::codec(&engine).preference(preference).build()?;
            *rate += saturate(&codec, &text[..BLOCK], |elapsed| elapsed < time / TURNS)?
                / f64::from(TURNS);
        }
    }
    let [device_mb_per_s, cpu_mb_per_s, together_mb_per_s] = rates;
    let share_of_sum = together_mb_per_s / (device_mb_per_s + cpu_mb_per_s);
    Ok(Hybrid { device_mb_per_s, cpu_mb_per_s, together_mb_per_s, share_of_sum })
}
