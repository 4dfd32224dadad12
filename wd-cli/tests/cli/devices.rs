use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, WD, run};

fn wd(args: &str, sysfs: &Path) -> String {
    let sandbox = Sandbox::new();
    let finished = run(sandbox.command(WD, args).env("WD_SYSFS_ROOT", sysfs), b"");
    String::from_utf8(finished.succeeds()).unwrap()
}

fn report(fixture: &str) -> Value {
    let sysfs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sysfs-fixtures").join(fixture);
    serde_json::from_str(&wd("devices --json", &sysfs)).unwrap()
}

#[track_caller]
fn says(text: &Value, part: &str) {
    assert!(text.as_str().unwrap().contains(part), "{part:?} is not in {text}");
}

#[test]
fn a_machine_without_zip_has_its_cpu_and_the_reason() {
    let plain = report("no-uacce");
    assert!(plain["cpu"]["threads"].as_u64().unwrap() >= 1);
    let cpus: Vec<_> = (0..8).collect();
    assert_eq!(
        plain["nodes"],
        json!([{"id": 0, "cpus": cpus, "has_memory": true, "distances": [10]}])
    );
    assert_eq!(plain["devices"], json!([]));
    says(&plain["absence"]["cause"], "no uacce");

    let kernel_only = report("uacce-mode-0");
    says(&kernel_only["devices"][0]["cause"], "no driver for hisi_sec2");
    says(&kernel_only["absence"]["cause"], "uacce_mode=0");
    says(&kernel_only["absence"]["remedy"], "uacce_mode=1");
}

#[test]
fn each_bad_device_has_a_cause_and_a_remedy() {
    let troubled = report("troubled");
    let causes = ["isolated", "no free queue", "flags", "api is missing", "ring region"];
    for (number, cause) in causes.into_iter().enumerate() {
        let device = &troubled["devices"][number];
        assert_eq!(device["name"], format!("hisi_zip-{number}"));
        assert_eq!((&device["usable"], device["remedy"].is_string()), (&json!(false), true));
        says(&device["cause"], cause);
    }
    assert_eq!(troubled["devices"][5]["free_queues"], 64);
    assert_eq!(troubled["absence"], Value::Null);
    says(&report("old-kernel")["devices"][1]["cause"], "no SVA");
}

#[test]
fn attributes_cannot_steer_the_terminal() {
    let sysfs = Sandbox::new();
    fs::create_dir_all(sysfs.path("class/uacce/odd\x1b-0")).unwrap();
    for (attribute, text) in [("api", "\x1b[2J"), ("flags", "1"), ("algorithms", "a\x07b")] {
        sysfs.write(format!("class/uacce/odd\x1b-0/{attribute}"), text);
    }
    let text = wd("devices", &sysfs.path(""));
    assert!(text.contains("\\u{1b}[2J") && !text.contains(['\x1b', '\x07']), "{text:?}");
}

#[test]
fn a_check_without_a_usable_device_fails_with_the_reason() {
    let check = |args: &str, fixture: &str| {
        let sysfs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sysfs-fixtures").join(fixture);
        let sandbox = Sandbox::new();
        let finished = run(sandbox.command(WD, args).env("WD_SYSFS_ROOT", sysfs), b"");
        String::from_utf8(finished.exits(1, "no usable device")).unwrap()
    };
    assert!(check("devices --check", "uacce-mode-0").contains("uacce_mode=1"));
    let report: Value = serde_json::from_str(&check("devices --check --json", "no-uacce")).unwrap();
    assert_eq!((&report["passed"], &report["devices"]), (&json!(false), &json!([])));
    assert!(report["page_size"].as_u64().unwrap().is_power_of_two());
    says(&report["absence"]["cause"], "no uacce");
}
