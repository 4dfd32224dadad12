//! `wd send` and `wd recv`.

mod failures;
mod holes;
mod networks;
mod outputs;
mod resuming;
mod successes;

use std::fs;

use crate::{
    running::{Running, wait_until},
    sandbox::{Sandbox, WD, text},
};

const KEY: &str = "a secret that is long enough";
/// What `begin` lets through: several chunks of 4 KiB.
const START: usize = 64 << 10;

fn shm() -> String {
    format!("shm://cli-test-{:x}", fastrand::u64(..))
}

fn start(dir: &Sandbox, args: &str) -> Running {
    // Tests in a background job would pass on an ignored SIGINT.
    Running::start(dir.command("env", "--default-signal").arg(WD).args(args.split_whitespace()))
}

/// A receiver that listens, and its address.
fn listen(dir: &Sandbox, uri: &str, args: &str) -> (Running, String) {
    let mut receiver = start(dir, &format!("recv -v {uri} {args}"));
    let uri = receiver.address();
    (receiver, uri)
}

/// A sender and a receiver in mid-transfer to `out`. The sender's stdin is open, and silent.
fn begin(dir: &Sandbox, uri: &str, sender_args: &str, receiver_args: &str) -> (Running, Running) {
    let (receiver, uri) = listen(dir, uri, &format!("-o out {receiver_args}"));
    let mut sender = start(dir, &format!("send - {uri} --chunk-size 4K {sender_args}"));
    sender.give(&text(START));
    wait_for_data(dir);
    (sender, receiver)
}

fn wait_for_data(dir: &Sandbox) {
    let has_data = |name: &String| {
        name.starts_with(".wd-") && fs::metadata(dir.path(name)).is_ok_and(|file| file.len() > 0)
    };
    wait_until("data arrived", || dir.names().iter().any(has_data));
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn statistic(stderr: &str, name: &str) -> usize {
    let mut pairs = stderr.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.find(|&(key, _)| key == name).expect(stderr).1.parse().unwrap()
}

/// Sends `in` to `out`, and gives the statistics, on which both sides must agree.
#[track_caller]
fn send_in(dir: &Sandbox, uri: &str, sender_args: &str) -> String {
    let (receiver, uri) = listen(dir, uri, "-o out -f --stats");
    let sender = start(dir, &format!("send in {uri} --stats {sender_args}")).finish();
    let stats = sender.stderr();
    sender.exits(0, "");
    receiver.finish().exits(0, stats.lines().next().unwrap());
    stats
}

/// Sends `data` from a file, and checks what arrives. Gives the sender's stderr.
#[track_caller]
fn transfer(uri: &str, data: &[u8], sender_args: &str) -> String {
    let dir = Sandbox::new();
    dir.write("in", data);
    let (receiver, uri) = listen(&dir, uri, "-o out");
    let sender = start(&dir, &format!("send in {uri} {sender_args}")).finish();
    let stderr = sender.stderr();
    sender.exits(0, "");
    // The sender's success alone vouches for the file.
    assert!(dir.read("out") == data, "{} bytes with {sender_args:?}", data.len());
    receiver.finish().succeeds();
    assert_eq!(dir.names(), ["in", "out"]);
    stderr
}
