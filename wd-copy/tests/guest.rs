//! Placement on a real kernel. `.ci/full guest` runs these in QEMU, where node n has CPU n, and the
//! distances are 0-1 12, 0-2 20, 0-3 22, 1-2 24, 1-3 26 and 2-3 14.

use std::fs;

use wd_copy::Copier;
use wd_core::{Buffer, Topology};
use wd_sched::Engine;

const LEN: usize = 8 << 20;

/// The CPUs of each worker that a new engine starts for a copy to `node`.
fn workers_for(node: u32) -> Vec<String> {
    assert_eq!(Topology::load().nodes().len(), 4, "this test runs only under `.ci/full guest`");
    let engine = Engine::builder().threads(4).build().unwrap();
    let copier = Copier::builder().engine(&engine).build().unwrap();
    let (src, mut dst) = (vec![7; LEN], Buffer::on_node(LEN, Some(node)).unwrap());
    // The pause lets the worker start.
    let pause = || std::thread::sleep(std::time::Duration::from_millis(200));
    let copied = copier.copy_chunked(0, &src, dst.room_mut(), |_| {
        pause();
        Ok(())
    });
    assert!(copied.is_ok() && dst.room_mut() == src);
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    tasks
        .filter_map(|task| fs::read_to_string(task.unwrap().path().join("status")).ok())
        .filter(|status| status.starts_with("Name:\twd-worker"))
        .filter_map(|status| {
            status.lines().find_map(|line| Some(line.strip_prefix("Cpus_allowed_list:\t")?.into()))
        })
        .collect()
}

#[test]
#[ignore = "needs the QEMU guest"]
fn workers_run_on_the_destinations_node_in_guest() {
    for node in [3, 0, 2, 1] {
        assert_eq!(workers_for(node), [node.to_string()]);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn workers_keep_to_the_cpuset_in_guest() {
    let marker = std::path::Path::new("/sys/module/wd_test_device");
    assert!(marker.exists(), "this test runs only under `.ci/full guest`");
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset").unwrap();
    fs::create_dir("/sys/fs/cgroup/copying").unwrap();
    fs::write("/sys/fs/cgroup/copying/cpuset.cpus", "1-2").unwrap();
    fs::write("/sys/fs/cgroup/copying/cgroup.procs", "0").unwrap();
    assert_eq!([0, 1, 2, 3].map(workers_for), [["1"], ["1"], ["2"], ["2"]]);
}
