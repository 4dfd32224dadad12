//! Whether a run has passed.

use std::collections::BTreeMap;

use crate::{sample::Sample, stats::WorkStats, testbed::quarantine_budget};

pub const MIB: u64 = 1 << 20;
/// The last fault within the budget may quarantine this much more, which was in flight.
const BUDGET_OVERRUN: u64 = 64 * MIB;

#[derive(Default)]
pub struct RunResults {
    pub work: BTreeMap<&'static str, WorkStats>,
    /// How often each device fault, fault point and restart has occurred.
    pub faults: BTreeMap<String, u64>,
    pub samples: Vec<Sample>,
    /// Wrong bytes, unexpected errors, panics, and protocol violations that the simulated devices
    /// saw.
    pub errors: Vec<String>,
    /// Some kinds of work were left out, so the devices may have had none.
    pub is_partial: bool,
    /// No fault was to quarantine memory. Otherwise the quarantine, which counts mapped memory too, hides
    /// slow growth of the heap.
    pub has_exact_heap: bool,
}

/// A resource in the window after the warm-up and in the last, and how much it may grow.
pub struct Trend {
    pub name: &'static str,
    pub early: i64,
    pub late: i64,
    pub tolerance: i64,
}

/// Compares the medians of the second and the last sixth. Gives nothing if the run ended early.
pub fn trends(results: &RunResults) -> Vec<Trend> {
    let samples = &results.samples;
    let width = (samples.len() / 6).max(1);
    if samples.len() < 3 {
        return Vec::new();
    }
    let trend = |name, tolerance, measure: fn(&Sample) -> i64| {
        let median = |window: &[Sample]| {
            let mut values = Vec::from_iter(window.iter().map(measure));
            *values.select_nth_unstable(width / 2).1
        };
        let (early, late) = (&samples[width..][..width], &samples[samples.len() - width..]);
        Trend { name, early: median(early), late: median(late), tolerance }
    };
    let heap_tolerance = if results.has_exact_heap { 8 } else { 32 };
    vec![
        trend("resident MiB, less quarantine", 48, |it| unquarantined(it.resident, it)),
        trend("heap MiB, less quarantine", heap_tolerance, |it| unquarantined(it.heap, it)),
        trend("shared MiB", 32, |it| (it.shared / MIB) as i64),
        trend("mappings", 200, |it| it.mappings as i64),
        trend("descriptors", 64, |it| it.descriptors as i64),
        trend("threads", 24, |it| it.threads as i64),
    ]
}

fn unquarantined(bytes: u64, sample: &Sample) -> i64 {
    (bytes as i64 - sample.quarantined as i64) / MIB as i64
}

pub fn failures(results: &RunResults) -> Vec<String> {
    let RunResults { work, faults, samples, errors, is_partial, has_exact_heap } = results;
    if !errors.is_empty() {
        return errors.clone();
    }
    let idle = work.iter().filter(|(_, stats)| stats.checked == 0);
    let mut failures = Vec::from_iter(idle.map(|(kind, _)| format!("{kind} completed nothing")));
    if faults.values().all(|&count| count == 0) {
        failures.push("no fault fired".into());
    }
    let mut last_third = samples.iter().rev().take(samples.len() / 3);
    if !is_partial && last_third.all(|sample| sample.device_requests == 0) {
        failures.push("the devices ran nothing in the last third".into());
    }
    if let Some(last) = samples.last()
        && last.quarantined
            > if *has_exact_heap { 0 } else { quarantine_budget(last.at) + BUDGET_OVERRUN }
    {
        failures.push(format!(
            "{} MiB is quarantined, more than the faults explain; is the machine too busy?",
            last.quarantined / MIB
        ));
    }
    for Trend { name, early, late, tolerance } in trends(results) {
        if late - early > tolerance {
            failures.push(format!("{name} grew from {early} to {late}, by over {tolerance}"));
        }
    }
    failures
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A passing run of 30 rounds, with `change` applied to each round's sample.
    fn run(change: impl Fn(&mut Sample, u64)) -> RunResults {
        let sample = |round| {
            let at = Duration::from_secs(60 * round);
            let mut sample = Sample { at, device_requests: 1, ..Sample::default() };
            change(&mut sample, round);
            sample
        };
        RunResults {
            work: [("calls", WorkStats { checked: 1, ..WorkStats::default() })].into(),
            faults: [("Reset".into(), 1)].into(),
            samples: (0..30).map(sample).collect(),
            ..RunResults::default()
        }
    }

    #[track_caller]
    fn fails(results: &RunResults, cause: &str) {
        let failures = failures(results);
        assert!(matches!(&failures[..], [only] if only.contains(cause)), "{failures:?}");
    }

    #[test]
    fn steady_growth_of_each_resource_fails() {
        fails(&run(|it, round| it.resident = round * 4 * MIB), "resident");
        fails(&run(|it, round| it.heap = round * 2 * MIB), "heap");
        fails(
            &RunResults { has_exact_heap: true, ..run(|it, round| it.heap = round * MIB / 2) },
            "heap",
        );
        fails(&run(|it, round| it.shared = round * 2 * MIB), "shared");
        fails(&run(|it, round| it.mappings = round * 20), "mappings");
        fails(&run(|it, round| it.descriptors = round * 4), "descriptors");
        fails(&run(|it, round| it.threads = round * 2), "threads");
    }

    #[test]
    fn warming_up_and_one_spike_pass() {
        assert_eq!(failures(&run(|it, round| it.threads = round.min(5) * 100)), [""; 0]);
        assert_eq!(failures(&run(|it, round| it.threads = u64::from(round == 29) * 99)), [""; 0]);
    }

    #[test]
    fn quarantine_excuses_its_own_bytes_and_no_more() {
        let leaking = |extra| {
            run(move |it, round| {
                it.quarantined = round * 8 * MIB;
                (it.resident, it.heap) = (it.quarantined, it.quarantined + round * extra);
            })
        };
        assert_eq!(failures(&leaking(0)), [""; 0]);
        fails(&leaking(2 * MIB), "heap");
    }

    #[test]
    fn quarantine_beyond_its_ration_fails() {
        fails(&run(|it, round| it.quarantined = round * 12 * MIB), "quarantined");
        fails(
            &RunResults { has_exact_heap: true, ..run(|it, _| it.quarantined = 1) },
            "quarantined",
        );
    }

    #[test]
    fn a_run_that_proved_nothing_or_saw_a_wrong_fails() {
        let sound = || run(|_, _| ());
        fails(&run(|it, round| it.device_requests = u64::from(round < 20)), "devices ran nothing");
        fails(&RunResults { faults: [("Reset".into(), 0)].into(), ..sound() }, "no fault fired");
        fails(
            &RunResults { work: [("bulk", WorkStats::default())].into(), ..sound() },
            "bulk completed",
        );
        fails(&RunResults { errors: vec!["a wrong byte".into()], ..sound() }, "a wrong byte");
    }
}
