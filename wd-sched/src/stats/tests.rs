//! The exports, read back by other people's parsers.

use std::{env, process::Command, time::Duration};

use serde_json::{Value, json};
use wd_core::{ErrorKind, driver::DeviceClass};

use super::{latency::Histogram, *};

const NAME: &str = "a\"} 1\nwd_forged{b=\"\\n\\ é";

/// A troubled device, and a CPU that has done nothing.
fn stats() -> Stats {
    let histogram = Histogram::new();
    let cpu = ContextStats {
        id: 1,
        device: DeviceInfo::new("cpu", "cpu", DeviceClass::Cpu),
        mode: Mode::Sync,
        is_shared: false,
        operation: "decompress",
        is_up: true,
        depth: None,
        in_flight: 0,
        totals: Totals::default(),
        latency: histogram.read(),
    };
    [1000, 1000, 8000].into_iter().for_each(|nanos| histogram.record(Duration::from_nanos(nanos)));
    let mut device = DeviceInfo::new("toy", NAME, DeviceClass::Hardware);
    (device.node, device.is_simulated) = (Some(2), true);
    let troubled = ContextStats {
        id: 0,
        device,
        mode: Mode::Async,
        is_shared: false,
        operation: "compress",
        is_up: false,
        depth: Some(15),
        in_flight: 6,
        totals: Totals {
            requests: 70,
            errors: 7,
            bytes_in: 900,
            bytes_out: 800,
            fallbacks: Fallbacks([1, 2, 3, 4, 5]),
            resets: 8,
            quarantined_bytes: 4096,
        },
        latency: histogram.read(),
    };
    let unusable = vec![Error::with_message(ErrorKind::Unavailable, NAME); 2];
    Stats { contexts: vec![troubled, cpu], unusable }
}

#[test]
fn json_has_every_figure_and_keeps_names_as_text() {
    let json: Value = serde_json::from_str(&stats().to_json()).unwrap();
    let expected = json!({
        "id": 0, "driver": "toy", "device": NAME, "node": 2, "simulated": true, "mode": "async",
        "operation": "compress", "up": false, "depth": 15, "in_flight": 6, "requests": 70,
        "errors": 7, "bytes_in": 900, "bytes_out": 800, "resets": 8, "quarantined_bytes": 4096,
        "fallbacks": { "full": 1, "down": 2, "lost": 3, "declined": 4, "wrong_output": 5 },
        "latency": {
            "samples": 3, "sum_seconds": 1e-5, "p50_seconds": 1.024e-6, "p90_seconds": 8.192e-6,
            "p99_seconds": 8.192e-6,
        },
    });
    assert_eq!(json["contexts"][0], expected);
    for path in ["node", "depth", "latency/p50_seconds"] {
        assert_eq!(json.pointer(&format!("/contexts/1/{path}")), Some(&Value::Null));
    }
    assert_eq!(json["unusable"], json!([NAME, NAME]));
}

#[test]
fn a_name_cannot_forge_a_prometheus_line() {
    let text = stats().to_prometheus();
    let last = r#"wd_unusable_devices{cause="a\"} 1\nwd_forged{b=\"\\n\\ é"} 2"#;
    assert_eq!(text.lines().last(), Some(last));
    assert!(!text.contains("\nwd_forged"));
}

#[test]
#[ignore = "needs Python's prometheus_client"]
fn prometheus_reads_every_figure() {
    const SCRIPT: &str = "import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
print(json.dumps([[s.name, f.type, s.labels, '%g' % s.value] for f in parse(sys.argv[1]) for s in f.samples]))";
    let python = env::var_os("WD_PYTHON").expect("WD_PYTHON is not set");
    let output = Command::new(python).args(["-c", SCRIPT, &stats().to_prometheus()]).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let samples: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    for (name, kind, extra, value) in [
        ("requests_total", "counter", None, "70"),
        ("errors_total", "counter", None, "7"),
        ("input_bytes_total", "counter", None, "900"),
        ("output_bytes_total", "counter", None, "800"),
        ("resets_total", "counter", None, "8"),
        ("fallbacks_total", "counter", Some(("cause", "lost")), "3"),
        ("up", "gauge", None, "0"),
        ("depth", "gauge", None, "15"),
        ("in_flight", "gauge", None, "6"),
        ("quarantined_bytes", "gauge", None, "4096"),
        ("latency_seconds", "summary", Some(("quantile", "0.5")), "1.024e-06"),
        ("latency_seconds", "summary", Some(("quantile", "0.99")), "8.192e-06"),
        ("latency_seconds_sum", "summary", None, "1e-05"),
        ("latency_seconds_count", "summary", None, "3"),
    ] {
        let mut labels = json!({
            "context": "0", "driver": "toy", "device": NAME, "node": "2", "mode": "async",
            "operation": "compress", "simulated": "true",
        });
        extra.into_iter().for_each(|(key, text)| labels[key] = text.into());
        let sample = json!([format!("wd_context_{name}"), kind, labels, value]);
        assert!(samples.contains(&sample), "{sample} is missing");
    }
    assert_eq!(samples.iter().filter(|sample| sample[3] == "nan").count(), PERCENTILES.len());
    assert!(samples.contains(&json!(["wd_unusable_devices", "gauge", { "cause": NAME }, "2"])));
}
