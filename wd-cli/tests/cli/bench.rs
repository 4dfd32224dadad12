use serde_json::Value;

use crate::sandbox::{FORMATS, Sandbox, text};

#[test]
fn json_has_every_format_and_block_size() {
    let dir = Sandbox::new();
    dir.write("a", text(5000));
    let json = dir.wd("bench comp a --json --seconds 0.1 -p2").succeeds();
    let report: Value = serde_json::from_slice(&json).unwrap();
    assert!(report["data"] == "a" && report["data_bytes"] == 5000 && report["threads"] == 2);
    for (index, (name, _)) in FORMATS.into_iter().enumerate() {
        let format = &report["formats"][index];
        assert_eq!(format["format"], name);
        assert!(format["stream"]["compress_mb_per_s"].as_f64().unwrap() > 0.0);
        for (index, size) in [4096, 65536].into_iter().enumerate() {
            let number = |key: &str| format["blocks"][index][key].as_f64().unwrap();
            assert_eq!(number("block_bytes"), f64::from(size));
            assert!(number("ratio") > 1.0 && number("decompress_mb_per_s") > 0.0);
            let gain = number("async_compress_mb_per_s") / number("compress_mb_per_s");
            assert!((gain / number("async_over_sync") - 1.0).abs() < 1e-9);
        }
    }
}

#[test]
fn the_table_labels_built_in_data() {
    let table = Sandbox::new().wd("bench comp --format lz4 --seconds 0.1").succeeds();
    let table = String::from_utf8(table).unwrap();
    assert!(table.starts_with("data: built-in synthetic text"), "{table}");
    assert_eq!(table.lines().filter(|line| line.starts_with("lz4")).count(), 3);
    assert!(!table.contains("gzip"));
}

#[test]
fn unusable_input_is_an_error() {
    let dir = Sandbox::new();
    dir.write("empty", "");
    dir.wd("bench comp empty").exits(1, "empty: no data");
    dir.wd("bench comp missing").exits(1, "missing: cannot open");
    dir.wd("bench comp --seconds nan").exits(1, "above 0");
}

#[test]
fn the_scheduler_benchmark_says_that_it_is_simulated() {
    let dir = Sandbox::new();
    let report: Value =
        serde_json::from_slice(&dir.wd("bench sched --json --seconds 0.1").succeeds()).unwrap();
    assert_eq!(report["simulated"], true);
    assert_eq!(report["uneven"]["policies"][2]["policy"], "round robin");
    for figure in [
        "/scaling/async_over_sync",
        "/hybrid/share_of_sum",
        "/priority/loaded_p99_us",
        "/choice/0/ratio",
    ] {
        assert!(report.pointer(figure).unwrap().as_f64().unwrap() > 0.0, "{figure}");
    }
    assert!(dir.wd("bench sched --seconds 0.1").succeeds().starts_with(b"simulated:"));
}
