//! Ten times the usual size, in each direction.

use std::thread;

use wd_comp::{Codec, Format, Preference, policy::RoundRobin};
use wd_copy::Network;
use wd_driver_sim::Model;
use wd_remote::Server;
use wd_rpc::{Node, Region, Tree};

use crate::{
    caps::Caps,
    rig::*,
    rpc::{MEASURE, client_of, group_of},
    sandbox::{Sandbox, text},
};

const PEERS: usize = 16;

const fn caps(mib: usize) -> Caps {
    Caps { mib, cpu_seconds: 120 }
}

/// Runs `script` beside a file of 200 MiB times the scale, under a cap of a tenth of the larger.
fn with_file(script: &str) {
    caps(200).tenfold(|scale| {
        let dir = Sandbox::new();
        dir.write("part", text(2 * MIB + 1));
        let make = format!("for _ in $(seq {}); do cat part; done", 100 * scale);
        dir.sh(&format!("{make} >file; {script}; {make} | cmp - file")).succeeds();
    });
}

fn file_both_ways(format: &str) {
    with_file(&format!(
        r#""$WD" compress -1 -p2 --format {format} file; "$WD" decompress -p2 file.*"#
    ));
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_file_in_gzip() {
    file_both_ways("gzip");
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_file_in_zstd() {
    file_both_ways("zstd");
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_file_in_lz4() {
    file_both_ways("lz4");
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_file_sent() {
    let uri = new_uri();
    with_file(&format!(
        r#"mv file source; timeout 600 "$WD" recv {uri} -o file --timeout 600 &
        "$WD" send source {uri} --wait 60 --timeout 600; wait $!"#
    ));
}

fn one_request(codec: &Codec, mib: usize) {
    let plain = text(MIB).repeat(mib);
    assert!(codec.decompress(&codec.compress(&plain).unwrap()).unwrap() == plain);
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_request_on_the_cpu() {
    caps(1536).tenfold(|scale| {
        for format in [Format::Gzip, Format::Zstd, Format::Lz4] {
            one_request(&codec(format).level(1).build().unwrap(), 40 * scale);
        }
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_request_on_a_device() {
    caps(2048).tenfold(|scale| {
        let engine = simulated(Model::new()).unwrap().hang_timeout(AGES[0]).build().unwrap();
        let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
        one_request(&gzip.engine(&engine).build().unwrap(), 20 * scale);
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn channel_depth() {
    caps(256).tenfold(|scale| {
        let engine = simulated(Model::new()).unwrap().hang_timeout(AGES[0]).build().unwrap();
        for preference in [Preference::CpuOnly, Preference::RequireHardware] {
            let gzip = Codec::builder(Format::Gzip).preference(preference).engine(&engine);
            let depth = 2048 * scale;
            fill_and_drain(&mut gzip.build().unwrap().channel(depth).unwrap(), depth);
        }
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn contexts() {
    caps(2048).tenfold(|scale| {
        // Each mode and each direction has that many.
        let (contexts, device) = (16 * scale, Model::new().queues(1024).depth(64));
        let engine = simulated(device).unwrap().contexts(contexts).policy(RoundRobin);
        let engine = engine.hang_timeout(AGES[0]).build().unwrap();
        let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
        let mut channel = gzip.engine(&engine).build().unwrap().channel(32 * contexts).unwrap();
        fill_and_drain(&mut channel, 32 * contexts);
        let stats = engine.stats();
        let simulated = Vec::from_iter(stats.contexts.iter().filter(|it| it.device.is_simulated));
        assert_eq!(simulated.len(), 4 * contexts);
        assert_eq!(simulated.iter().filter(|it| it.totals.requests > 0).count(), contexts);
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn peers_of_one_listener() {
    caps(8192).tenfold(|scale| {
        let network = Network::builder().peer_timeout(std::time::Duration::from_secs(600));
        let network = network.build().unwrap();
        let mut listener = network.listen(&new_uri()).unwrap();
        let pairs = Vec::from_iter((0..PEERS * scale).map(|_| connect(&network, &mut listener)));
        thread::scope(|scope| {
            for pair in &pairs {
                scope.spawn(|| transfer(pair, MIB).unwrap());
            }
        });
    });
}

/// They all call at the same moment.
#[test]
#[ignore = "takes long, or much memory"]
fn clients_of_one_server() {
    caps(16_384).tenfold(|scale| {
        let server =
            Server::builder(&engine().build().unwrap()).listen(&new_uri()).build().unwrap();
        let (plain, start) = (text(MIB / 4), std::sync::Barrier::new(PEERS * scale));
        thread::scope(|scope| {
            for _ in 0..PEERS * scale {
                scope.spawn(|| {
                    start.wait();
                    let gzip = client_of(&server).unwrap();
                    assert!(gzip.decompress(&gzip.compress(&plain).unwrap()).unwrap() == plain);
                });
            }
        });
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn members_of_one_group() {
    caps(16_384).tenfold(|scale| {
        let (group, members) = group_of(PEERS * scale);
        let client = Node::builder().build().unwrap().context(0);
        for tree in [Tree::Flat, Tree::Knomial(4)] {
            let request = client.collective(&group, MEASURE, &()).tree(tree);
            let outcome = request.payload(Region::from(text(64 * KIB))).call().unwrap();
            assert_eq!(outcome.aggregate, Some(members.len() * 64 * KIB), "{:?}", outcome.failed);
        }
    });
}
