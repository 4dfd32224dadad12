//! The kernel's side of uacce, on sysfs fixtures and on files that stand for device nodes.

mod discovery;
mod obstacles;
mod removal;

use std::path::Path;

use wd_core::uacce::{Description, Kernel, System};

fn fixture(name: &str) -> Kernel {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sysfs-fixtures").join(name);
    assert!(root.is_dir(), "{root:?} is missing");
    Kernel::new().with_sysfs_root(&root).with_dev_root(root.join("dev"))
}

fn devices(kernel: &Kernel) -> Vec<Description> {
    kernel.devices().into_iter().map(Result::unwrap).collect()
}
