#![allow(unsafe_code)]

use std::{fs::File, thread};

use wd_core::uacce::{Description, Kernel, Region, System};

#[test]
fn removals_on_many_threads_do_not_mix() {
    let remove_often = || {
        let dev = tempfile::tempdir().unwrap();
        let mut device = Description::default();
        device.name = "hisi_zip-0".into();
        let node = File::create_new(dev.path().join(&device.name)).unwrap();
        let mut queue = Kernel::new().with_dev_root(&dev).open(&device).unwrap();
        for _ in 0..200 {
            node.set_len(64).unwrap();
            let mut mapping = queue.map(Region::Mmio, 64).unwrap();
            mapping.refresh().unwrap();
            node.set_len(0).unwrap();
            // SAFETY: the byte is within the mapping.
            assert_eq!(unsafe { mapping.memory().cast::<u8>().read_volatile() }, 0);
            mapping.refresh().unwrap_err();
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(remove_often);
        }
    });
}
