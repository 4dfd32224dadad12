//! A server's own figures, in Prometheus's text format.

use std::{
    fmt::{self, Display, Formatter},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use wd_rpc::MemberState;

use super::Server;

/// The upper ends of the latency histogram's buckets, in microseconds.
const BUCKETS: [u64; 16] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 10_000_000, 60_000_000,
];

#[derive(Default)]
pub(super) struct Meters {
    in_flight: AtomicU64,
    failures: AtomicU64,
    /// The last is for what lies beyond [`BUCKETS`].
    counts: [AtomicU64; BUCKETS.len() + 1],
    total_nanos: AtomicU64,
}

impl Meters {
    pub(super) fn begin(&self) -> Instant {
        self.in_flight.fetch_add(1, Relaxed);
        Instant::now()
    }

    pub(super) fn end(&self, began: Instant, has_failed: bool) {
        let elapsed = began.elapsed();
        let bucket = BUCKETS.partition_point(|&end| Duration::from_micros(end) < elapsed);
        self.counts[bucket].fetch_add(1, Relaxed);
        self.total_nanos.fetch_add(elapsed.as_nanos() as u64, Relaxed);
        self.failures.fetch_add(has_failed.into(), Relaxed);
        self.in_flight.fetch_sub(1, Relaxed);
    }

    fn write_latency(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const NAME: &str = "wd_server_request_latency_seconds";
        introduce(f, NAME, "histogram", "From a request's arrival to its answer.")?;
        let ends = BUCKETS.iter().map(|&micros| (micros as f64 / 1e6).to_string());
        let mut count = 0;
        for (end, bucket) in ends.chain(["+Inf".into()]).zip(&self.counts) {
            count += bucket.load(Relaxed);
            writeln!(f, "{NAME}_bucket{{le=\"{end}\"}} {count}")?;
        }
        let total = Duration::from_nanos(self.total_nanos.load(Relaxed));
        writeln!(f, "{NAME}_sum {}\n{NAME}_count {count}", total.as_secs_f64())
    }
}

pub(super) struct Exposition<'a>(pub(super) &'a Server);

impl Display for Exposition<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Server { node, engine, admission, membership } = self.0;
        let (meters, links) = (&admission.meters, node.network().counters());
        let waiting = (admission.memory.waiting() + admission.engine.waiting()) as u64;
        let figures = [
            ("server_clients", "Clients' connections for calls.", node.clients() as u64),
            ("server_requests_in_flight", "Unanswered requests.", meters.in_flight.load(Relaxed)),
            ("server_queue_depth", "Requests that wait for memory or for the engine.", waiting),
            ("server_memory_bytes", "Held by requests.", admission.memory.held() as u64),
            (
                "server_failures_total",
                "Requests declined or failed.",
                meters.failures.load(Relaxed),
            ),
            ("link_connections", "Open connections.", links.connections_open),
            ("link_connections_total", "Connections made or accepted.", links.connections_opened),
            ("link_failed_handshakes_total", "Callers not admitted.", links.failed_handshakes),
            ("link_sent_messages_total", "Messages sent.", links.messages_sent),
            ("link_received_messages_total", "Messages received.", links.messages_received),
            ("link_sent_bytes_total", "Bytes sent.", links.bytes_sent),
            ("link_received_bytes_total", "Bytes received.", links.bytes_received),
        ];
        for (name, help, value) in figures {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            introduce(f, &format!("wd_{name}"), kind, help)?;
            writeln!(f, "wd_{name} {value}")?;
        }
        meters.write_latency(f)?;
        introduce(f, "wd_group_members", "gauge", "Members of its group, itself included.")?;
        let members = membership.members();
        for state in [MemberState::Alive, MemberState::Suspect, MemberState::Dead] {
            let count = members.iter().filter(|member| member.state == state).count();
            writeln!(f, "wd_group_members{{state=\"{state}\"}} {count}")?;
        }
        f.write_str(&engine.stats().to_prometheus())
    }
}

fn introduce(f: &mut Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")
}
