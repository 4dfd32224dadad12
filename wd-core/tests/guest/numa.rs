//! The topology, and where pages really lie. Node `n` has CPU `n` and 256 MiB.

use std::{collections::BTreeSet, fs, iter, ptr};

use wd_core::{Buffer, BufferPool, Topology};

use crate::{NODES, require_guest};

const PAGE: usize = 4096;
const MIB: usize = 1 << 20;

/// Asks the kernel. A page that was never faulted in shows as a negative number.
fn nodes_under(buffers: impl Iterator<Item = Buffer>) -> Vec<i32> {
    let mut buffers: Vec<_> = buffers.collect();
    let pages: Vec<_> = buffers
        .iter_mut()
        .flat_map(|buffer| buffer.room_mut().chunks(PAGE).map(<[u8]>::as_ptr))
        .collect();
    let mut nodes = vec![-1_i32; pages.len()];
    let (count, nowhere, found) = (pages.len(), ptr::null::<i32>(), nodes.as_mut_ptr());
    // SAFETY: both arrays have `count` items, and without target nodes nothing moves.
    let status =
        unsafe { libc::syscall(libc::SYS_move_pages, 0, count, pages.as_ptr(), nowhere, found, 0) };
    assert_eq!(status, 0);
    BTreeSet::from_iter(nodes).into_iter().collect()
}

fn nodes_of(pool: &BufferPool) -> Vec<i32> {
    nodes_under(iter::from_fn(|| pool.take()))
}

fn pool_on(node: u32, len: usize) -> BufferPool {
    BufferPool::builder(4 * PAGE, len / (4 * PAGE)).node(node).build().unwrap()
}

/// A pinned thread, so that a page that went to the caller's node is told from one that was bound.
fn pin_to(node: u32) {
    Topology::load().pin_thread_to(node).unwrap();
}

fn huge_pages_file(node: u32, name: &str) -> String {
    format!("/sys/devices/system/node/node{node}/hugepages/hugepages-2048kB/{name}")
}

fn free_huge_pages(node: u32) -> u32 {
    fs::read_to_string(huge_pages_file(node, "free_hugepages")).unwrap().trim().parse().unwrap()
}

/// Moves this process to a new cgroup.
fn enter_cgroup(name: &str, controller: &str, settings: &[(&str, &str)]) {
    let group = format!("/sys/fs/cgroup/{name}");
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", format!("+{controller}")).unwrap();
    fs::create_dir(&group).unwrap();
    for (setting, value) in settings {
        fs::write(format!("{group}/{controller}.{setting}"), value).unwrap();
    }
    fs::write(format!("{group}/cgroup.procs"), "0").unwrap();
}

#[test]
#[ignore = "needs the QEMU guest"]
fn topology_is_the_machines_in_guest() {
    require_guest();
    let topology = Topology::load();
    let nodes: Vec<_> =
        topology.nodes().iter().map(|node| (node.id, node.cpus.clone(), node.has_memory)).collect();
    assert_eq!(nodes, NODES.map(|id| (id, vec![id], true)));
    assert_eq!(
        NODES.map(|from| NODES.map(|to| topology.distance(from, to))),
        [[10, 12, 20, 22], [12, 10, 24, 26], [20, 24, 10, 14], [22, 26, 14, 10]]
    );
    for node in NODES {
        topology.pin_thread_to(node).unwrap();
        assert_eq!(topology.current_node(), node);
    }
}

#[cfg(feature = "hwloc")]
#[test]
#[ignore = "needs the QEMU guest"]
fn hwloc_agrees_with_sysfs_in_guest() {
    require_guest();
    assert_eq!(Topology::from_hwloc().unwrap(), Topology::load());

    // That leaves node 3 with only memory.
    fs::write("/sys/devices/system/cpu/cpu3/online", "0").unwrap();
    let (hwloc, sysfs) = (Topology::from_hwloc(), Topology::load());
    fs::write("/sys/devices/system/cpu/cpu3/online", "1").unwrap();
    assert_eq!(sysfs.nodes()[3].cpus, []);
    assert_eq!(hwloc.unwrap(), sysfs);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn pages_lie_on_the_node_asked_for_in_guest() {
    require_guest();
    pin_to(1);
    for node in NODES {
        for (len, huge) in [(16 * PAGE, false), (5 * MIB, true)] {
            let pool = pool_on(node, len);
            assert_eq!((pool.is_bound(), pool.has_huge_pages()), (true, huge));
            assert_eq!(nodes_of(&pool), [node as i32]);
        }
        let buffer = Buffer::on_node(3 * PAGE + 1, Some(node)).unwrap();
        assert_eq!(nodes_under(iter::once(buffer)), [node as i32]);
    }
    assert_eq!(nodes_under(iter::once(Buffer::on_node(PAGE, None).unwrap())), [1]);
}

#[test]
#[ignore = "needs the QEMU guest"]
fn reserved_huge_pages_serve_only_their_node_in_guest() {
    require_guest();
    // With transparent huge pages off, any huge page is a reserved one.
    // SAFETY: it changes a setting of this process.
    let status = unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64) };
    assert_eq!(status, 0);
    fs::write(huge_pages_file(2, "nr_hugepages"), "4").unwrap();

    let near = pool_on(2, 3 * MIB);
    assert!(near.is_bound() && near.has_huge_pages());
    assert_eq!((nodes_of(&near), free_huge_pages(2)), (vec![2], 2));

    let far = pool_on(3, 3 * MIB);
    assert!(far.is_bound() && !far.has_huge_pages());
    assert_eq!((nodes_of(&far), free_huge_pages(2)), (vec![3], 2));

    let last_buffer = near.take().unwrap();
    drop(near);
    assert_eq!(free_huge_pages(2), 2);
    drop(last_buffer);
    assert_eq!(free_huge_pages(2), 4);

    // Such a cgroup lets the mapping succeed, and answers the first touch with SIGBUS.
    enter_cgroup("no-huge-pages", "hugetlb", &[("2MB.max", "0")]);
    let denied = pool_on(2, 3 * MIB);
    assert!(denied.is_bound() && !denied.has_huge_pages());
    fs::write(huge_pages_file(2, "nr_hugepages"), "0").unwrap();
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_pool_too_large_for_its_node_spills_in_guest() {
    require_guest();
    let pool = pool_on(2, 300 * MIB);
    let nodes = nodes_of(&pool);
    assert!(!pool.is_bound());
    assert!(nodes.contains(&2) && nodes.len() > 1 && nodes[0] >= 0, "{nodes:?}");
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_cpuset_is_obeyed_in_guest() {
    require_guest();
    let loaded_before = Topology::load();
    enter_cgroup("confined", "cpuset", &[("cpus", "1-2"), ("mems", "1")]);
    for topology in [loaded_before, Topology::load()] {
        assert_eq!(topology.nodes().len(), 4);
        topology.pin_thread_to(2).unwrap();
        assert!(topology.pin_thread_to(3).unwrap_err().cause().contains("may use none"));
        assert_eq!(topology.current_node(), 2);
    }
    for (node, bound) in [(1, true), (3, false)] {
        let pool = pool_on(node, MIB);
        assert_eq!((pool.is_bound(), nodes_of(&pool)), (bound, vec![1]));
    }
}
