use serde_json::Value;

use crate::sandbox::Sandbox;

fn report(args: &str) -> Value {
    let json = Sandbox::new().wd(&format!("bench rpc --json --seconds 0.05 {args}")).succeeds();
    serde_json::from_slice(&json).unwrap()
}

fn check_echo(link: &str) {
    for inflight in [1, 40] {
        let report = report(&format!("--link {link} --inflight {inflight}"));
        assert!(
            report["link"] == link.to_lowercase() && report["inflight"] == inflight,
            "{report}"
        );
        let [rate, round_trip_us] =
            ["requests_per_s", "round_trip_us"].map(|key| report[key].as_f64().unwrap());
        assert!((rate * round_trip_us / 1e6 - f64::from(inflight)).abs() < 1e-6, "{report}");
    }
}

#[test]
fn calls_are_echoed_over_shared_memory() {
    check_echo("SHM");
}

#[test]
#[ignore = "needs libfabric"]
fn calls_are_echoed_over_tcp() {
    check_echo("tcp");
}

#[test]
fn the_default_is_a_table_of_single_calls_over_shared_memory() {
    let table = Sandbox::new().wd("bench rpc --seconds 0.05").prints();
    let row: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert!(matches!(row[..], ["shm", "1", _, _]), "{table}");
}

#[test]
fn servers_are_labelled_simulated_and_cannot_beat_their_devices() {
    let report = report("--servers 2");
    assert!(report["simulated"] == true && report["servers"] == 2, "{report}");
    let [rate, share] = ["mb_per_s", "share_of_sum"].map(|key| report[key].as_f64().unwrap());
    assert!(0.0 < share && share <= 1.0 && (rate / 240.0 - share).abs() < 1e-9, "{report}");
    let table = Sandbox::new().wd("bench rpc --servers 1 --seconds 0.05").prints();
    assert!(table.starts_with("simulated"), "{table}");
}

#[test]
fn unusable_settings_are_errors() {
    let dir = Sandbox::new();
    dir.wd("bench rpc --inflight 0").exits(1, "1..=256");
    dir.wd("bench rpc --inflight 257").exits(1, "1..=256");
    dir.wd("bench rpc --servers 0").exits(1, "1..=16");
    dir.wd("bench rpc --servers 2 --inflight 2").exits(1, "cannot be used with");
    dir.wd("bench rpc --link local").exits(1, "shm, tcp");
}
