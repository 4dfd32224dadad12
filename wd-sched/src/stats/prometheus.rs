//! Statistics in Prometheus's text format.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter},
};

use super::{ContextStats, Fallback, PERCENTILES, Stats};

/// A name, its help text, and its value where a context has one.
type Metric = (&'static str, &'static str, fn(&ContextStats) -> Option<u64>);

const COUNTERS: &[Metric] = &[
    ("requests_total", "Requests answered, with success or not.", |it| Some(it.totals.requests)),
    ("errors_total", "Requests answered with an error.", |it| Some(it.totals.errors)),
    ("input_bytes_total", "Bytes read by successful requests.", |it| Some(it.totals.bytes_in)),
    ("output_bytes_total", "Bytes written by them.", |it| Some(it.totals.bytes_out)),
    ("resets_total", "Times that the queue broke and was closed.", |it| Some(it.totals.resets)),
];
const GAUGES: &[Metric] = &[
    ("up", "Whether the context is in service.", |it| Some(it.is_up.into())),
    ("depth", "Requests that the queue holds at most.", |it| it.depth.map(|depth| depth as u64)),
    ("in_flight", "Requests in the queue.", |it| Some(it.in_flight as u64)),
    ("quarantined_bytes", "Memory left to a failed device.", |it| {
        Some(it.totals.quarantined_bytes)
    }),
];

impl Stats {
    /// The text that a Prometheus server scrapes, in format 0.0.4. Every name starts with `wd_`.
    pub fn to_prometheus(&self) -> String {
        Exposition(self).to_string()
    }
}

struct Exposition<'a>(&'a Stats);

impl Display for Exposition<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let contexts: Vec<_> = self.0.contexts.iter().map(|it| (it, labels(it))).collect();
        for (kind, metrics) in [("counter", COUNTERS), ("gauge", GAUGES)] {
            for (name, help, value) in metrics {
                let name = introduce(f, &format!("context_{name}"), kind, help)?;
                for (context, labels) in &contexts {
                    if let Some(value) = value(context) {
                        writeln!(f, "{name}{{{labels}}} {value}")?;
                    }
                }
            }
        }
        write_fallbacks(f, &contexts)?;
        write_latencies(f, &contexts)?;
        write_unusable(f, self.0)
    }
}

fn write_fallbacks(f: &mut Formatter<'_>, contexts: &[(&ContextStats, String)]) -> fmt::Result {
    let name = introduce(f, "context_fallbacks_total", "counter", "Requests that went elsewhere.")?;
    for (context, labels) in contexts {
        for &cause in Fallback::ALL {
            let count = context.totals.fallbacks[cause];
            writeln!(f, "{name}{{{labels},cause=\"{}\"}} {count}", cause.name())?;
        }
    }
    Ok(())
}

fn write_latencies(f: &mut Formatter<'_>, contexts: &[(&ContextStats, String)]) -> fmt::Result {
    let name = introduce(f, "context_latency_seconds", "summary", "Times of sampled requests.")?;
    for (ContextStats { latency, .. }, labels) in contexts {
        for (percent, quantile) in PERCENTILES {
            let seconds = latency.percentile(percent).map_or(f64::NAN, |time| time.as_secs_f64());
            writeln!(f, "{name}{{{labels},quantile=\"{quantile}\"}} {seconds}")?;
        }
        writeln!(f, "{name}_sum{{{labels}}} {}", latency.total().as_secs_f64())?;
        writeln!(f, "{name}_count{{{labels}}} {}", latency.samples())?;
    }
    Ok(())
}

fn write_unusable(f: &mut Formatter<'_>, stats: &Stats) -> fmt::Result {
    let name = introduce(f, "unusable_devices", "gauge", "Devices that could not be opened.")?;
    // A series may appear only once.
    let mut causes = BTreeMap::<_, u64>::new();
    stats.unusable.iter().for_each(|error| *causes.entry(error.cause()).or_default() += 1);
    causes
        .iter()
        .try_for_each(|(cause, count)| writeln!(f, "{name}{{{}}} {count}", label("cause", cause)))
}

/// Writes a metric's heading, and returns its full name.
fn introduce(
    f: &mut Formatter<'_>,
    name: &str,
    kind: &str,
    help: &str,
) -> Result<String, fmt::Error> {
    writeln!(f, "# HELP wd_{name} {help}\n# TYPE wd_{name} {kind}")?;
    Ok(format!("wd_{name}"))
}

fn labels(context: &ContextStats) -> String {
    let device = &context.device;
    [
        label("context", &context.id.to_string()),
        label("driver", device.driver),
        label("device", &device.name),
        label("node", &device.node.map(|node| node.to_string()).unwrap_or_default()),
        label("mode", context.mode_name()),
        label("operation", context.operation),
        label("simulated", &device.is_simulated.to_string()),
    ]
    .join(",")
}

fn label(name: &str, value: &str) -> String {
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{name}=\"{value}\"")
}
