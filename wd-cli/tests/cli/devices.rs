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

#[test]
fn each_unusable_dsa_and_iaa_has_its_cause_and_the_commands_that_mend_it() {
    let troubled = report("xeon-troubled");
    let causes = [
        ("dsa0", "no work queue is configured"),
        ("iax1", "the kernel's own drivers hold all its work queues (wq1.0 is \"iaa_crypto\")"),
        ("dsa2", "wq2.0 is configured, but not enabled"),
        ("iax3", "halted"),
        ("dsa4", "wq4.0 is named for DPDK"),
        ("iax5", "attribute iax5/op_cap is \"lots\""),
    ];
    for (device, (name, cause)) in troubled["devices"].as_array().unwrap().iter().zip(causes) {
        assert_eq!((&device["name"], &device["usable"]), (&json!(name), &json!(false)));
        says(&device["cause"], cause);
    }
    assert_eq!(
        troubled["devices"][1]["commands"],
        json!([
            "accel-config disable-wq iax1/wq1.0",
            "accel-config disable-device iax1",
            "accel-config config-engine iax1/engine1.0 --group-id=0",
            "accel-config config-engine iax1/engine1.1 --group-id=0",
            "accel-config config-wq iax1/wq1.0 --group-id=0 --mode=shared --wq-size=128 --threshold=128 \
             --priority=10 --type=user --name=wd --driver-name=user",
            "accel-config enable-device iax1",
            "accel-config enable-wq iax1/wq1.0",
        ])
    );
    let enable = json!(["accel-config enable-device dsa2", "accel-config enable-wq dsa2/wq2.0"]);
    assert_eq!(troubled["devices"][2]["commands"], enable);
    says(&report("xeon-no-iommu")["devices"][0]["remedy"], "intel_iommu=on,sm_on");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_machine_without_idxd_says_whether_it_has_the_devices() {
    says(&report("xeon-no-driver")["idxd_absence"]["remedy"], "modprobe idxd");
    says(&report("no-uacce")["idxd_absence"]["cause"], "the PCI bus has no DSA or IAA");
    assert_eq!(report("xeon-dsa-iaa")["idxd_absence"], Value::Null);
}
