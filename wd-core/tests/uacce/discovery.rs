use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use wd_core::{
    ErrorKind,
    uacce::{Kernel, System},
};

use crate::{devices, fixture};

/// A device with only the attributes that every kernel has.
fn add_device(root: &Path, name: &str) -> PathBuf {
    let dir = root.join("class/uacce").join(name);
    fs::create_dir_all(&dir).unwrap();
    for (attribute, text) in [("api", "hisi_qm_v3\n"), ("flags", "1\n"), ("algorithms", "gzip\n")] {
        fs::write(dir.join(attribute), text).unwrap();
    }
    dir
}

#[test]
fn a_server_is_listed_in_natural_order_with_every_attribute() {
    let all = devices(&fixture("kunpeng-2s-4n"));
    let drivers: Vec<_> = all.iter().map(|device| device.driver()).collect();
    assert_eq!(drivers, [["hisi_hpre"; 4], ["hisi_sec2"; 4], ["hisi_zip"; 4]].concat());
    let zips: Vec<_> = all[8..].iter().map(|zip| (zip.name.as_str(), zip.node.unwrap())).collect();
    assert_eq!(
        zips,
        [("hisi_zip-8", 0), ("hisi_zip-9", 1), ("hisi_zip-10", 2), ("hisi_zip-11", 3)]
    );

    let zip = &all[9];
    assert_eq!((zip.api.as_str(), zip.api_version(), zip.has_sva()), ("hisi_qm_v3", Some(3), true));
    assert_eq!(zip.algorithms, ["zlib", "gzip", "deflate", "lz77_zstd"]);
    assert!(zip.offers("deflate") && !zip.offers("zstd"));
    assert_eq!((zip.free_queues, zip.mmio_size, zip.dus_size), (Some(60), 65536, 151_552));
    assert_eq!((zip.is_isolated, zip.isolate_strategy), (false, Some(3)));
    assert_eq!(
        all[11].usage,
        [("COMPRESS".into(), 12), ("DECOMPRESS".into(), 3), ("DAE".into(), 0)]
    );
}

#[test]
fn node_minus_one_is_no_node() {
    assert_eq!(devices(&fixture("single-node"))[0].node, None);
}

#[test]
fn a_machine_without_uacce_has_no_devices_and_no_errors() {
    assert!(fixture("no-uacce").devices().is_empty());
}

#[test]
fn an_old_kernel_lacks_attributes() {
    let [mainline, vendor] = devices(&fixture("old-kernel")).try_into().unwrap();
    assert_eq!((mainline.is_isolated, mainline.isolate_strategy), (false, None));
    assert!(mainline.has_sva() && !mainline.offers("deflate"));
    assert_eq!(
        (vendor.api_version(), vendor.has_sva(), vendor.free_queues),
        (Some(2), false, None)
    );
}

#[test]
fn malformed_devices_are_named_and_hide_no_other() {
    let found = fixture("troubled").devices();
    let errors: Vec<_> = found.iter().filter_map(|device| device.as_ref().err()).collect();
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Unavailable));
    assert_eq!(
        errors.iter().map(|error| error.cause()).collect::<Vec<_>>(),
        [
            "hisi_zip-2: attribute flags is \"yes\", not a number in range",
            "hisi_zip-3: attribute api is missing"
        ]
    );
    let names: Vec<_> = found.iter().flatten().map(|device| &device.name).collect();
    assert_eq!(names, ["hisi_zip-0", "hisi_zip-1", "hisi_zip-4", "hisi_zip-5"]);
}

#[test]
fn odd_files_fail_only_their_own_device() {
    let root = tempfile::tempdir().unwrap();
    let device = |number: u32| add_device(root.path(), &format!("hisi_zip-{number}"));
    symlink("/dev/zero", device(0).join("isolate")).unwrap();
    fs::write(device(1).join("api"), b"\xff\xfe").unwrap();
    fs::write(device(2).join("region_dus_size"), "9".repeat(40)).unwrap();
    fs::create_dir(device(3).join("isolate")).unwrap();
    symlink("gone", root.path().join("class/uacce/hisi_zip-4")).unwrap();
    device(5);

    let found = Kernel::new().with_sysfs_root(&root).devices();
    let faults = ["too long", "UTF-8", "region_dus_size", "cannot read isolate", "api is missing"];
    for (number, fault) in faults.into_iter().enumerate() {
        let cause = found[number].as_ref().unwrap_err().cause();
        assert!(
            cause.starts_with(&format!("hisi_zip-{number}: ")) && cause.contains(fault),
            "{cause}"
        );
    }
    assert_eq!(found[5].as_ref().unwrap().name, "hisi_zip-5");
}

#[test]
fn links_and_edited_files_read_like_clean_ones() {
    let root = tempfile::tempdir().unwrap();
    let clean = add_device(root.path(), "hisi_zip-0");
    let edited = add_device(&root.path().join("elsewhere"), "hisi_zip-1");
    fs::write(edited.join("flags"), "\u{feff} 1\r\n").unwrap();
    fs::write(edited.join("algorithms"), "\r\ngzip \r\n\r\n").unwrap();
    symlink(edited, clean.with_file_name("hisi_zip-1")).unwrap();

    let [clean, mut edited] = devices(&Kernel::new().with_sysfs_root(&root)).try_into().unwrap();
    edited.name.clone_from(&clean.name);
    assert_eq!(edited, clean);
}

#[test]
fn a_class_that_cannot_be_listed_is_an_error() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("class"), "").unwrap();
    let [found] = Kernel::new().with_sysfs_root(&root).devices().try_into().unwrap();
    assert!(found.unwrap_err().cause().contains("cannot list"));
}
