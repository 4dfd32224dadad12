use std::{fs, io};

use wd_core::{
    ErrorKind,
    uacce::{Kernel, MappedQueue, Obstacle, ObstacleKind::*, System, diagnose},
};

use crate::{devices, fixture};

#[test]
fn attributes_show_what_is_wrong() {
    let kinds = |name| {
        let kernel = fixture(name);
        let found = kernel.devices().into_iter().flatten();
        found.map(|device| Some(diagnose(&kernel, &device)?.kind())).collect::<Vec<_>>()
    };
    assert_eq!(kinds("troubled"), [Some(Isolated), Some(NoFreeQueue), Some(MissingRegion), None]);
    assert_eq!(kinds("old-kernel"), [None, Some(NoSva)]);
    assert_eq!(kinds("kunpeng-2s-4n"), [None; 12]);
}

#[test]
fn a_shortage_that_has_passed_is_no_obstacle() {
    let kernel = fixture("single-node");
    let mut stale = devices(&kernel).remove(0);
    stale.free_queues = Some(0);
    assert_eq!(diagnose(&kernel, &stale), None);
}

#[test]
fn each_open_error_has_its_own_advice() {
    let device = devices(&fixture("single-node")).remove(0);
    for (errno, kind, cause, remedy) in [
        (libc::EACCES, NoPermission, "0600", "SUBSYSTEM==\"uacce\""),
        (libc::ENOENT, NoNode, "/dev/hisi_zip-0", "container"),
        (libc::EBUSY, NoFreeQueue, "no free queue", "load hisi_zip with"),
        (libc::EPERM, Stopped, "stopped", "try again"),
        (libc::ENXIO, Removed, "removed", "bind"),
        (libc::EMFILE, NoDescriptor, "open files", "ulimit"),
        (libc::ENOMEM, OpenFailed, "os error 12", "dmesg"),
    ] {
        let obstacle = Obstacle::from_open_error(&device, &io::Error::from_raw_os_error(errno));
        assert_eq!(obstacle.kind(), kind);
        assert!(
            obstacle.cause().contains(cause) && obstacle.remedy().contains(remedy),
            "{obstacle}"
        );
    }
}

#[test]
fn opening_fails_with_name_cause_and_remedy() {
    let kernel = fixture("old-kernel");
    let [without_node, without_sva] = devices(&kernel).try_into().unwrap();
    let error = MappedQueue::open(&kernel, &without_sva).unwrap_err();
    let obstacle = diagnose(&kernel, &without_sva).unwrap();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(error.cause(), format!("hisi_zip-1: {}; {}", obstacle.cause(), obstacle.remedy()));

    let error = MappedQueue::open(&kernel, &without_node).unwrap_err();
    assert!(error.cause().contains("/dev/hisi_zip-0 is missing"), "{error}");
}

#[test]
fn the_reasons_for_no_device_are_told_apart() {
    assert_eq!(fixture("no-uacce").absence().kind(), NoUacce);
    assert_eq!(fixture("uacce-mode-0").absence().kind(), KernelOnly);

    let root = tempfile::tempdir().unwrap();
    let kernel = Kernel::new().with_sysfs_root(&root);
    fs::create_dir_all(root.path().join("class/uacce")).unwrap();
    assert_eq!(kernel.absence().kind(), DriverNotLoaded);
    let parameters = root.path().join("module/hisi_zip/parameters");
    fs::create_dir_all(&parameters).unwrap();
    fs::write(parameters.join("uacce_mode"), "1\n").unwrap();
    assert_eq!(kernel.absence().kind(), NotRegistered);
}
