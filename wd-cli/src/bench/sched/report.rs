//! The results. Field names are the JSON keys, on which scripts depend.

use std::fmt;

use serde::Serialize;

use super::{rates::BLOCK, rig::BATCH};

#[derive(Serialize)]
pub struct Report {
    pub simulated: bool,
    pub scaling: Scaling,
    pub uneven: Uneven,
    pub hybrid: Hybrid,
    pub priority: PriorityLatency,
    pub choice: Vec<Choice>,
}

#[derive(Serialize)]
pub struct Scaling {
    pub contexts: usize,
    pub context_mb_per_s: u64,
    pub sync_mb_per_s: f64,
    pub async_mb_per_s: f64,
    pub async_over_sync: f64,
}

#[derive(Serialize)]
pub struct Uneven {
    pub fast_mb_per_s: u64,
    pub slow_mb_per_s: u64,
    pub policies: Vec<Share>,
}

#[derive(Serialize)]
pub struct Share {
    pub policy: &'static str,
    pub mb_per_s: f64,
    pub share_of_sum: f64,
}

#[derive(Serialize)]
pub struct Hybrid {
    pub device_mb_per_s: f64,
    pub cpu_mb_per_s: f64,
    pub together_mb_per_s: f64,
    pub share_of_sum: f64,
}

#[derive(Serialize)]
pub struct PriorityLatency {
    pub background_service_us: f64,
    pub background_mb_per_s: f64,
    pub idle_p99_us: f64,
    pub loaded_p99_us: f64,
    pub added_service_times: f64,
}

#[derive(Serialize)]
pub struct Choice {
    pub policy: &'static str,
    pub ns_with_8: f64,
    pub ns_with_256: f64,
    pub ratio: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scaling, uneven, hybrid, priority, choice, .. } = self;
        let row = |f: &mut fmt::Formatter<'_>, name: &str, value: f64, unit: &str| {
            writeln!(f, "  {name:<28}{value:>10.2} {unit}")
        };
        writeln!(f, "simulated: the devices are models that only let time pass")?;
        writeln!(f, "rates: one thread, {} KiB requests in batches of {BATCH}", BLOCK >> 10)?;
        writeln!(f, "\n{} contexts of {} MB/s", scaling.contexts, scaling.context_mb_per_s)?;
        row(f, "sync", scaling.sync_mb_per_s, "MB/s")?;
        row(f, "async", scaling.async_mb_per_s, "MB/s")?;
        row(f, "async over sync", scaling.async_over_sync, "x")?;
        writeln!(f, "\ndevices of {} and {} MB/s", uneven.fast_mb_per_s, uneven.slow_mb_per_s)?;
        for share in &uneven.policies {
            row(f, share.policy, 100.0 * share.share_of_sum, "% of their sum")?;
        }
        writeln!(f, "\na device beside the real CPU")?;
        row(f, "device alone", hybrid.device_mb_per_s, "MB/s")?;
        row(f, "CPU alone", hybrid.cpu_mb_per_s, "MB/s")?;
        row(f, "together", 100.0 * hybrid.share_of_sum, "% of their sum")?;
        writeln!(
            f,
            "\nhigh priority beside background requests of {:.0} µs",
            priority.background_service_us
        )?;
        row(f, "p99 when idle", priority.idle_p99_us, "µs")?;
        row(f, "p99 under load", priority.loaded_p99_us, "µs")?;
        row(f, "added", priority.added_service_times, "background requests")?;
        row(f, "background meanwhile", priority.background_mb_per_s, "MB/s")?;
        writeln!(f, "\nchoosing a context on 8 nodes")?;
        choice.iter().try_for_each(|choice| {
            row(f, &format!("{}, 8 contexts", choice.policy), choice.ns_with_8, "ns")?;
            row(f, &format!("{}, 256 contexts", choice.policy), choice.ns_with_256, "ns")
        })
    }
}
