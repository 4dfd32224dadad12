//! What needs a replaced `/dev`, which the command has no option for.

use std::{fs, path::Path};

use wd_core::{Topology, uacce::Kernel};

use super::{report::Report, table::ranges};

fn report(fixture: &str, nodes: &[&str]) -> Report {
    let sysfs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sysfs-fixtures").join(fixture);
    let dev = tempfile::tempdir().unwrap();
    for node in nodes {
        fs::write(dev.path().join(node), "").unwrap();
    }
    let kernel = Kernel::new().with_sysfs_root(&sysfs).with_dev_root(&dev);
    Report::gather(4, &Topology::from_sysfs(&sysfs).unwrap(), &kernel)
}

fn usable(report: &Report) -> Vec<&str> {
    report.devices.iter().filter(|device| device.usable).map(|device| &*device.name).collect()
}

#[test]
fn only_a_zip_device_that_opens_is_usable() {
    let report = report("kunpeng-2s-4n", &["hisi_sec2-0", "hisi_zip-9"]);
    assert_eq!(usable(&report), ["hisi_zip-9"]);
    let text = report.to_string();
    for part in [
        "\n2     64-95   yes     32 25 10 16\n",
        "\nhisi_zip-9   1     hisi_qm_v3  60           yes     zlib,gzip,deflate,lz77_zstd\n",
        "hisi_sec2-2, hisi_sec2-3\n  cause:  wd has no driver for hisi_sec2\n",
        "/dev/hisi_zip-10 is missing\n  remedy: in a container",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
}

#[test]
fn bad_devices_do_not_hide_a_good_one() {
    let report = report("troubled", &["hisi_zip-0", "hisi_zip-1", "hisi_zip-4", "hisi_zip-5"]);
    assert_eq!((report.devices.len(), usable(&report)), (6, vec!["hisi_zip-5"]));
}

#[test]
fn cpus_are_shown_as_ranges() {
    assert_eq!(ranges(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
    assert_eq!(ranges(&[]), "");
}
