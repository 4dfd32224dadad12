use std::{
    io::Write,
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP, SIGTERM};

use super::{KEY, failures, noise, resuming, start, transfer, wait_for_data};
use crate::{
    namespaces::{Lan, Namespace},
    running::Running,
    sandbox::{LARGE, Sandbox, text},
};

const LOOPBACK: &str = "tcp://127.0.0.1:0";
const RDM: [&str; 2] = ["udp://127.0.0.1:0", "tcp;ofi_rxm+rdm://127.0.0.1:0"];

#[test]
#[ignore = "needs libfabric"]
fn files_arrive_over_fabric() {
    let data = text(2 * LARGE);
    for (len, args) in [(0, ""), (4097, ""), (data.len(), ""), (LARGE, "--compress lz4")] {
        assert_eq!(transfer(LOOPBACK, &data[..len], args), "");
    }
}

#[test]
#[ignore = "needs libfabric"]
fn a_lost_fabric_peer_fails_the_other_side() {
    for signal in [SIGKILL, SIGSTOP] {
        failures::lose_the_sender(LOOPBACK, signal);
        failures::lose_the_receiver(LOOPBACK, signal);
    }
    failures::interrupt_the_receiver(LOOPBACK, SIGTERM);
}

#[test]
#[ignore = "needs libfabric"]
fn a_file_is_resumed_after_a_kill_over_each_fabric() {
    resuming::interrupt_and_resume(LOOPBACK, false, SIGKILL);
    for uri in RDM {
        resuming::interrupt_and_resume(uri, false, SIGKILL);
        resuming::interrupt_and_resume(uri, true, SIGKILL);
    }
}

#[test]
#[ignore = "needs libfabric"]
fn a_server_takes_calls_and_transfers_over_an_rdm_fabric() {
    for uri in RDM {
        let (dir, data) = (Sandbox::new(), text(2 * LARGE));
        dir.write("in", &data);
        let mut server = start(&dir, &format!("serve {uri}"));
        let uri = server.address();
        // With `hardware`, nothing but the server can do the work.
        dir.wd(&format!("compress in --remote {uri} --engine hardware")).succeeds();
        assert!(dir.wd("decompress -c in.gz").succeeds() == data);
        assert!(dir.wd(&format!("ctl list {uri}")).prints().contains(&uri));
        server.signal(SIGTERM);
        server.finish().exits(0, "");
    }
}

#[test]
#[ignore = "needs libfabric"]
fn a_wrong_key_fails_at_once_over_fabric() {
    failures::refuse_callers_and_go_on(LOOPBACK);
    failures::refuse_callers_and_go_on(RDM[0]);
}

#[test]
#[ignore = "needs libfabric"]
fn a_fabric_port_that_was_zero_is_told() {
    let dir = Sandbox::new();
    let uri = start(&dir, &format!("recv {LOOPBACK} -o out")).address();
    assert!(uri.starts_with("tcp://127.0.0.1:") && uri != LOOPBACK, "{uri}");
}

#[test]
#[ignore = "needs libfabric, iproute2 and user namespaces"]
fn listening_on_all_fabric_addresses_needs_a_key() {
    let (dir, host) = (Sandbox::new(), Namespace::loopback_only());
    let mut command = host.wd(&dir, "recv tcp://0.0.0.0:0 -o out");
    Running::start(&mut command).finish().exits(1, "--key-file");
    assert_eq!(dir.names(), [""; 0]);
    dir.write_key("key", KEY);
    Running::start(command.args(["--key-file", "key"])).address();
}

#[test]
#[ignore = "needs libfabric, iproute2 and user namespaces"]
fn a_fabric_sender_waits_for_its_receiver() {
    let (dir, host, uri) = (Sandbox::new(), Namespace::loopback_only(), "tcp://127.0.0.1:7000");
    let start = |args: String| Running::start(&mut host.wd(&dir, &args));
    dir.write("in", "early");
    let sender = start(format!("send in {uri} --wait 60"));
    start(format!("send in {uri} --wait 0.5")).finish().exits(1, "Connection refused");
    start(format!("recv {uri} -o out")).finish().succeeds();
    sender.finish().succeeds();
    assert_eq!(dir.read("out"), b"early");
}

/// Host 1 sends `source` to host 0.
fn across(lan: &Lan, dir: &Sandbox, scheme: &str, source: &str) -> (Running, Running) {
    dir.write_key("key", KEY);
    let start = |host: usize, args: String| {
        Running::start(lan.hosts[host].wd(dir, &args).args(["--key-file", "key"]))
    };
    let mut receiver = start(0, format!("recv {scheme}://{}:0 -o out", Lan::address(0)));
    (start(1, format!("send {source} {}", receiver.address())), receiver)
}

#[test]
#[ignore = "run by .ci/network/run"]
fn a_file_survives_packet_loss_in_namespaces() {
    let (dir, lan, mut data) = (Sandbox::new(), Lan::new(2), vec![0; 8 * LARGE]);
    fastrand::Rng::with_seed(7).fill(&mut data);
    dir.write("in", &data);
    lan.hosts.iter().for_each(|host| host.lose_packets(3));
    let (sender, receiver) = across(&lan, &dir, "tcp", "in");
    sender.finish().succeeds();
    receiver.finish().succeeds();
    assert!(dir.read("out") == data);
    let lost: Vec<_> = lan.hosts.iter().map(Namespace::lost_packets).collect();
    println!("packets lost at the receiver and at the sender: {lost:?}");
    assert!(lost[0] > 100 && lost[1] > 0, "{lost:?}");
}

#[test]
#[ignore = "run by .ci/network/run"]
fn udp_on_all_addresses_survives_packet_loss_in_namespaces() {
    let (dir, lan, data) = (Sandbox::new(), Lan::new(2), noise(2 * LARGE));
    dir.write("in", &data);
    dir.write_key("key", KEY);
    lan.hosts.iter().for_each(|host| host.lose_packets(1));
    let start = |host: usize, args: &str| {
        Running::start(lan.hosts[host].wd(&dir, args).args([
            "--key-file",
            "key",
            "--timeout",
            "30",
        ]))
    };
    let receiver = start(0, "recv udp://0.0.0.0:7000 -o out");
    start(1, &format!("send in udp://{}:7000 --wait 30", Lan::address(0))).finish().succeeds();
    receiver.finish().succeeds();
    assert!(dir.read("out") == data && lan.hosts[0].lost_packets() > 0);
}

#[test]
#[ignore = "run by .ci/network/run"]
fn a_cut_link_fails_both_sides_in_namespaces() {
    let (dir, lan) = (Sandbox::new(), Lan::new(2));
    let (mut sender, receiver) = across(&lan, &dir, "tcp", "-");
    let mut stdin = sender.child().stdin.take().unwrap();
    // More than can pass before the cut; the sender's end stops it.
    thread::spawn(move || (0..1 << 10).try_for_each(|_| stdin.write_all(&[7; 1 << 20])));
    wait_for_data(&dir);
    lan.cut(1);
    let cut = Instant::now();
    sender.finish().exits(1, "has not answered");
    receiver.finish().exits(1, "has not answered");
    println!("both sides had ended {:?} after the cut", cut.elapsed());
    assert!(cut.elapsed() < Duration::from_secs(10));
    assert_eq!(dir.names(), ["key"]);
}
