//! Tests on a real kernel with four NUMA nodes and uacce. `.ci/full guest` runs them in QEMU.
#![allow(unsafe_code)]

mod numa;
mod uacce;

const NODES: [u32; 4] = [0, 1, 2, 3];

/// These tests change the machine's settings, so they refuse to start anywhere else.
fn require_guest() {
    let marker = std::path::Path::new("/sys/module/wd_test_device");
    assert!(marker.exists(), "this test runs only under `.ci/full guest`");
}
