//! `Topology` on made-up sysfs trees and on this machine.

use std::{fs, thread};

use nix::{sched::sched_getaffinity, unistd::Pid};
use tempfile::TempDir;
use wd_core::{ErrorKind, Topology};

/// Node 1 is absent, node 2 has only CPUs and node 8 only memory.
const UNEVEN: &[(&str, &str)] = &[
    ("node/online", "0,2,8\n"),
    ("node/has_memory", "0,8\n"),
    ("node/node0/cpulist", "0-1,4\n"),
    ("node/node0/distance", "10 12 30\n"),
    ("node/node2/cpulist", "2-3\n"),
    ("node/node2/distance", "13 10 40\n"),
    ("node/node8/cpulist", "\n"),
    ("node/node8/distance", "31 41 10\n"),
];

fn tree(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in files {
        let path = root.path().join("devices/system").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn load(files: &[(&str, &str)]) -> Topology {
    Topology::from_sysfs(tree(files)).unwrap()
}

fn summary(topology: &Topology) -> Vec<(u32, Vec<u32>, bool)> {
    topology.nodes().iter().map(|node| (node.id, node.cpus.clone(), node.has_memory)).collect()
}

fn allowed_cpus() -> Vec<u32> {
    let set = sched_getaffinity(Pid::from_raw(0)).unwrap();
    (0..1024).filter(|&cpu| set.is_set(cpu as usize).unwrap()).collect()
}

#[test]
fn reads_gaps_and_nodes_without_cpus_or_memory() {
    let topology = load(UNEVEN);
    let expected = [(0, vec![0, 1, 4], true), (2, vec![2, 3], false), (8, vec![], true)];
    assert_eq!(summary(&topology), expected);
    let nodes = [3, 4, 5, u32::MAX].map(|cpu| topology.node_of_cpu(cpu));
    assert_eq!(nodes, [Some(2), Some(0), None, None]);
}

#[test]
fn distances_go_by_position_and_keep_their_direction() {
    let topology = load(UNEVEN);
    let pairs = [(0, 2), (2, 0), (2, 8), (8, 2), (8, 8), (0, 1), (1, 0), (1, 1)];
    let distances = pairs.map(|(from, to)| topology.distance(from, to));
    assert_eq!(distances, [12, 13, 40, 41, 10, 255, 255, 10]);
}

#[test]
fn a_machine_without_numa_is_one_node() {
    assert_eq!(summary(&load(&[("cpu/online", "0-2\n")])), [(0, vec![0, 1, 2], true)]);
    assert_eq!(summary(&load(&[])), [(0, allowed_cpus(), true)]);
}

#[test]
fn missing_files_get_the_kernels_defaults() {
    let topology = load(&[("node/node10/cpulist", "1"), ("node/node9/cpulist", "0")]);
    assert_eq!(summary(&topology), [(9, vec![0], true), (10, vec![1], true)]);
    assert_eq!((topology.distance(9, 9), topology.distance(9, 10)), (10, 20));
}

#[test]
fn edited_files_read_like_clean_ones() {
    let edits = [
        ("node/online", "\u{feff}8, 0 ,2\r\n"),
        ("node/node0/cpulist", "4,0 - 1,1\n\0"),
        ("node/node0/distance", " 10\t12  30\r\n"),
    ];
    assert_eq!(load(&[UNEVEN, &edits].concat()), load(UNEVEN));
}

#[test]
fn a_malformed_file_is_named() {
    for (name, text) in [
        ("node/online", "0-4000"),
        ("node/has_memory", "all\x1b"),
        ("node/node0/cpulist", "3-1"),
        ("node/node0/cpulist", "0-4294967295"),
        ("node/node0/cpulist", "0,,1"),
        ("node/node2/distance", "13 10"),
        ("node/node2/distance", "13 10 -1"),
    ] {
        let error = Topology::from_sysfs(tree(&[UNEVEN, &[(name, text)]].concat())).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.cause().contains(name), "{error}");
        assert!(error.cause().contains(&format!("{text:?}")), "{error}");
    }
}

#[test]
fn a_pinned_thread_finds_itself_on_that_node_and_can_move_on() {
    // Each of a few real CPUs becomes a node, numbered 1, 3 and 5.
    let cpus: Vec<_> = allowed_cpus().into_iter().zip([1, 3, 5]).collect();
    let files: Vec<_> =
        cpus.iter().map(|(cpu, id)| (format!("node/node{id}/cpulist"), cpu.to_string())).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    let root = tree(&files);
    let visit = move || {
        for (cpu, node) in cpus {
            // From the second round on, a pinned thread loads it.
            let topology = Topology::from_sysfs(&root).unwrap();
            topology.pin_thread_to(node).unwrap();
            assert_eq!((allowed_cpus(), topology.current_node()), (vec![cpu], node));
        }
    };
    thread::spawn(visit).join().unwrap();
}

#[test]
fn a_refused_pinning_says_why_and_changes_nothing() {
    let topology = load(&[("node/online", "1-2"), ("node/node2/cpulist", "1023,60000")]);
    let before = allowed_cpus();
    for (node, why) in [(0, "no such node"), (1, "no CPUs"), (2, "may use none")] {
        let error = topology.pin_thread_to(node).unwrap_err();
        assert!(error.cause().contains(why), "{error}");
    }
    assert_eq!(allowed_cpus(), before);
    assert_eq!(topology.current_node(), 2, "an unknown CPU goes to the first node with CPUs");
}

#[test]
fn every_cpu_of_this_machine_has_a_node() {
    let topology = Topology::from_sysfs("/sys").unwrap();
    assert!(allowed_cpus().into_iter().all(|cpu| topology.node_of_cpu(cpu).is_some()));
}

#[cfg(feature = "hwloc")]
#[test]
fn hwloc_agrees_with_sysfs() {
    assert_eq!(Topology::from_hwloc().unwrap(), Topology::from_sysfs("/sys").unwrap());
}
