//! Placement on a real kernel with four NUMA nodes. `.ci/full guest` runs these in QEMU, where node
//! n has CPU n, and the distances are 0-1 12, 0-2 20, 0-3 22, 1-2 24, 1-3 26 and 2-3 14.

use std::{fs, sync::mpsc, time::Duration};

use wd_comp::{
    Buffer, Codec, Engine, EngineBuilder, Format, Request, drivers::Zip, policy::NumaAffine,
};
use wd_core::Topology;
use wd_driver_sim::{Model, Sim};

const PAGE: [u8; 4096] = [7; 4096];
const REQUESTS: u64 = 8;
/// Emulation on a busy host is slow.
const PATIENCE: Duration = Duration::from_secs(120);
/// Every node, with a return to one that was left.
const TOUR: [u32; 5] = [3, 0, 2, 1, 3];

fn move_to(node: u32) {
    let topology = Topology::load();
    assert_eq!(topology.nodes().len(), 4, "this test runs only under `.ci/full guest`");
    topology.pin_thread_to(node).unwrap();
}

fn gzip_on(engine: EngineBuilder) -> Codec {
    let engine = engine.hang_timeout(PATIENCE).build().unwrap();
    Codec::builder(Format::Gzip).engine(&engine).build().unwrap()
}

fn request() -> Request {
    Request::compress(PAGE.to_vec(), Buffer::with_capacity(8192))
}

/// Visits each node with one engine, and asserts which node's device ran what `compress` returns.
fn assert_nearest_serves(compressor: impl Fn(&Codec) -> Box<dyn FnMut() -> Vec<u8>>) {
    for (devices, nearest) in [
        (&[0, 1, 2, 3][..], [0, 1, 2, 3]),
        (&[1, 2], [1, 1, 2, 2]),
        (&[0, 3], [0, 0, 3, 3]),
        (&[3, 2], [2, 2, 2, 3]),
    ] {
        let add = |sim: wd_driver_sim::SimBuilder, &node| sim.device(Model::new().node(node));
        let sim = devices.iter().fold(Sim::builder(), add).build().unwrap();
        let gzip = gzip_on(Engine::builder().policy(NumaAffine).driver(Zip::on(sim.clone())));
        let mut compress = compressor(&gzip);
        let served_on = |node: u32| -> u64 {
            let contexts = gzip.engine().stats().contexts.into_iter();
            let ours = contexts.filter(|it| it.operation == "compress");
            ours.filter(|it| it.device.node == Some(node)).map(|it| it.totals.requests).sum()
        };
        for node in TOUR {
            move_to(node);
            let expected = nearest[node as usize];
            let before = served_on(expected);
            (0..REQUESTS).for_each(|_| assert_eq!(gzip.decompress(&compress()).unwrap(), PAGE));
            assert_eq!(served_on(expected) - before, REQUESTS, "from {node}, among {devices:?}");
        }
        assert_eq!(sim.violations(), [""; 0]);
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn sync_calls_follow_their_thread_to_the_nearest_device_in_guest() {
    assert_nearest_serves(|gzip| {
        let gzip = gzip.clone();
        Box::new(move || gzip.compress(&PAGE).unwrap())
    });
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_channel_follows_its_thread_to_the_nearest_device_in_guest() {
    assert_nearest_serves(|gzip| {
        let mut channel = gzip.channel(1).unwrap();
        Box::new(move || {
            let mut packed = Vec::new();
            channel.submit(request()).unwrap();
            channel.wait(1, |done| packed = done.dst.to_vec());
            packed
        })
    });
}

#[test]
#[ignore = "needs the QEMU guest"]
fn the_nearest_poller_serves_and_is_pinned_in_guest() {
    let gzip = gzip_on(Engine::builder().pollers(1, 1).pollers(2, 1));
    // A thread inherits its starter's CPUs, so each poller is started from another node.
    for node in TOUR {
        move_to(node);
        let (report, reports) = mpsc::channel();
        let submitter = gzip.channel(1).unwrap().poll_in_background(move |_| {
            report.send(fs::read_to_string("/proc/thread-self/status").unwrap()).unwrap();
        });
        submitter.unwrap().submit(request()).unwrap();
        let status = reports.recv_timeout(PATIENCE).unwrap();
        let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t"));
        assert_eq!(cpus, Some(["1", "1", "2", "2"][node as usize]), "from node {node}");
    }
}
