//! Statistics as JSON.

use serde_json::{Map, Value, json};
use wd_core::Error;

use super::{ContextStats, Fallback, PERCENTILES, Stats};

impl Stats {
    /// One JSON object on one line: `contexts`, and in `unusable` the causes. What is unknown or
    /// does not apply is `null`.
    pub fn to_json(&self) -> String {
        let contexts: Vec<_> = self.contexts.iter().map(describe).collect();
        let unusable: Vec<_> = self.unusable.iter().map(Error::cause).collect();
        json!({ "contexts": contexts, "unusable": unusable }).to_string()
    }
}

fn describe(context: &ContextStats) -> Value {
    let ContextStats { device, totals, latency, .. } = context;
    let count = |&cause: &Fallback| (cause.name().into(), totals.fallbacks[cause].into());
    let fallbacks: Map<_, _> = Fallback::ALL.iter().map(count).collect();
    let mut times =
        json!({ "samples": latency.samples(), "sum_seconds": latency.total().as_secs_f64() });
    for (percent, _) in PERCENTILES {
        let seconds = latency.percentile(percent).map(|time| time.as_secs_f64());
        times[format!("p{percent}_seconds")] = seconds.into();
    }
    json!({
        "id": context.id,
        "driver": device.driver,
        "device": device.name,
        "node": device.node,
        "simulated": device.is_simulated,
        "mode": context.mode_name(),
        "operation": context.operation,
        "up": context.is_up,
        "depth": context.depth,
        "in_flight": context.in_flight,
        "requests": totals.requests,
        "errors": totals.errors,
        "bytes_in": totals.bytes_in,
        "bytes_out": totals.bytes_out,
        "fallbacks": fallbacks,
        "resets": totals.resets,
        "quarantined_bytes": totals.quarantined_bytes,
        "latency": times,
    })
}
