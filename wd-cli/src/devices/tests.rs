//! Tests that need a replacement for `/dev`, which the command has no option for.

use std::{fs, path::Path};

use wd_core::{Topology, uacce::Kernel};
use wd_driver_sim::{Fault, IdxdFault, IdxdModel, IdxdSim, Model, Sim};

use super::{check::CheckReport, report::Report, table::ranges};

fn report(fixture: &str, nodes: &[&str]) -> Report {
    let sysfs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sysfs-fixtures").join(fixture);
    let dev = tempfile::tempdir().unwrap();
    for node in nodes {
        fs::create_dir_all(dev.path().join(node).parent().unwrap()).unwrap();
        fs::write(dev.path().join(node), "").unwrap();
    }
    let kernel = Kernel::new().with_sysfs_root(&sysfs).with_dev_root(&dev);
    let idxd = wd_core::idxd::Kernel::new().with_sysfs_root(&sysfs).with_dev_root(&dev);
    Report::gather(4, &Topology::from_sysfs(&sysfs).unwrap(), &kernel, &idxd)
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

#[test]
fn a_device_that_the_driver_cannot_speak_to_is_not_usable() {
    let sysfs = tempfile::tempdir().unwrap();
    let device = sysfs.path().join("class/uacce/hisi_zip-0");
    fs::create_dir_all(&device).unwrap();
    let sizes = [("region_mmio_size", "4096"), ("region_dus_size", "151552")];
    let attributes = [("api", "hisi_qm_v1"), ("flags", "1"), ("algorithms", "zlib")];
    for (attribute, text) in attributes.into_iter().chain(sizes) {
        fs::write(device.join(attribute), text).unwrap();
    }
    let listed = super::report::devices(&Kernel::new().with_sysfs_root(&sysfs));
    let cause = listed[0].cause.as_deref();
    assert_eq!(cause, Some("its interface \"hisi_qm_v1\" is not hisi_qm_v2 or later"));
}

fn examine(sim: &Sim) -> CheckReport {
    let no_intel = IdxdSim::builder().build().unwrap();
    let check_report =
        CheckReport::run(sim, &no_intel, || unreachable!("the model has a device")).unwrap();
    assert_eq!(sim.violations(), [""; 0]);
    check_report
}

#[test]
fn the_check_finds_one_spoilt_output_and_nothing_else() {
    let models = Sim::builder().device(Model::new().sva(false)).device(Model::new().depth(16));
    let sim = models.build().unwrap();
    sim.device(1).inject_after(3, Fault::CorruptOutput);
    let check_report = examine(&sim);
    let text = check_report.to_string();
    assert!(!check_report.passed);
    for part in [
        ", simulated devices\n",
        "hisi_zip-0 was not checked\n  cause:  ",
        "FAIL  gzip compress: sizes, direct: on 201 bytes: the CPU cannot read the output",
        "pass  deflate decompress: bad input\n",
        " MB/s\n",
        "\n1 of 44 checks failed\n",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
}

#[test]
fn the_check_leaves_a_device_that_fails_its_first_request() {
    let sim = Sim::builder().device(Model::new()).build().unwrap();
    sim.device(0).inject(Fault::WrongTag);
    let check_report = examine(&sim);
    assert_eq!(check_report.summary(), "1 of 1 checks failed");
    assert!(check_report.to_string().contains("wrong tag"));
}

#[test]
fn a_xeon_lists_its_devices_with_their_work_queues() {
    let report = report("xeon-dsa-iaa", &["dsa/wq0.1", "iax/wq1.0", "iax/wq3.0"]);
    assert_eq!(usable(&report), ["dsa0", "iax1", "iax3"]);
    let text = report.to_string();
    for part in [
        "\ndsa0    0     dsa_v1  1            yes     copy,fill,crc32c,copy+crc32c\n",
        "\niax3    1     iaa_v1  1            yes     compress,decompress\n",
        "\nwq0.0       shared     64    2097152       0          no              -\n",
        "dsa2\n  cause:  sysfs lists the work queue, but /dev/dsa/wq2.0 is missing\n  remedy: in a container",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
    assert!(!text.contains("No ZIP"), "{text}");
}

fn examine_intel(sim: &IdxdSim) -> String {
    let (no_zip, absence) = (Sim::builder().build().unwrap(), || Kernel::new().absence().into());
    let check_report = CheckReport::run(&no_zip, sim, absence).unwrap();
    assert_eq!(sim.violations(), [""; 0]);
    check_report.to_string()
}

#[test]
fn the_check_finds_one_wrong_result_on_each_of_intel_s_devices() {
    let dsa = IdxdModel::dsa().dedicated_queue(8).may_map(false);
    let sim = IdxdSim::builder().device(dsa).device(IdxdModel::iaa()).build().unwrap();
    sim.devices().iter().for_each(|device| device.inject_after(3, IdxdFault::WrongResult));
    let text = examine_intel(&sim);
    for part in [
        "api dsa_v1, node 0, wq0.0 dedicated by write\n",
        "FAIL  copy: sizes: on 64 bytes: the output is wrong",
        "FAIL  gzip compress: sizes: on ",
        "pass  deflate decompress: what it must decline\n",
        "\n2 of 33 checks failed\n",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
    assert!(sim.devices()[0].counters().page_faults > 0);
}
