//! The tables that a run prints.

use std::collections::BTreeMap;

use crate::{
    evaluate::{MIB, RunResults, Trend, trends},
    sample::Sample,
};

pub fn heading() {
    println!(
        "second  resident MiB  heap MiB  quarantined MiB  shared MiB  mappings  descriptors  threads  device requests"
    );
}

pub fn sample(sample: &Sample) {
    let Sample { at, mappings, descriptors, threads, device_requests, .. } = sample;
    let [resident, heap, quarantined, shared] =
        [sample.resident, sample.heap, sample.quarantined, sample.shared]
            .map(|bytes| bytes as f64 / MIB as f64);
    println!(
        "{:6}{resident:14.1}{heap:10.1}{quarantined:17.1}{shared:12.1}{mappings:10}{descriptors:13}{threads:9}{device_requests:17}",
        at.as_secs()
    );
}

pub fn totals(results: &RunResults) {
    println!("\n{:12}{:>10}{:>10}  excused", "work", "checked", "MiB");
    for (kind, stats) in &results.work {
        println!(
            "{kind:12}{:10}{:10}  {}",
            stats.checked,
            stats.bytes / MIB,
            list(&stats.expected_errors)
        );
    }
    println!("\nfaults: {}", list(&results.faults));
    println!("\n{:30}{:>8}{:>8}{:>11}", "median", "early", "last", "tolerance");
    for Trend { name, early, late, tolerance } in trends(results) {
        println!("{name:30}{early:8}{late:8}{tolerance:11}");
    }
}

fn list(counts: &BTreeMap<String, u64>) -> String {
    Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} {count}"))).join(", ")
}
