use std::{
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use wd_copy::{
    Error, ErrorKind, Finished, Key, Listener, Network, NetworkBuilder, Peer, Region, Transfer,
    link::{Event, Link},
};

pub const CHUNK: usize = 4096;

/// An interface of the guest that `.ci/full verbs` boots.
pub const VERBS: &str = "verbs://192.0.2.1:0";

/// For a slow machine, and an address that is not loopback.
pub fn in_guest(network: NetworkBuilder) -> NetworkBuilder {
    network.key(Key::new(&[1; 16]).unwrap()).peer_timeout(Duration::from_secs(60))
}

/// The next message that `listener` sends on `link`, which it must not admit.
pub fn exchange(listener: &mut Listener, link: &mut dyn Link) -> Vec<u8> {
    let mut answer = Vec::new();
    until(|| {
        assert!(listener.accept_connection(Duration::ZERO).unwrap().is_none());
        let mut keep = |event: Event<'_>| {
            if let Event::Message(bytes) = event {
                answer = bytes.to_vec();
            }
        };
        link.poll(&mut keep).unwrap();
        !answer.is_empty()
    });
    answer
}

pub fn new_uri() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("shm://test-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed))
}

pub fn small() -> NetworkBuilder {
    Network::builder().chunk_size(CHUNK).window(4 * CHUNK)
}

pub fn pair(network: NetworkBuilder) -> (Peer, Peer) {
    pair_at(network, &new_uri())
}

pub fn pair_at(network: NetworkBuilder, uri: &str) -> (Peer, Peer) {
    pair_between([network.clone(), network], uri)
}

pub fn pair_between(networks: [NetworkBuilder; 2], uri: &str) -> (Peer, Peer) {
    let [network, other] = networks.map(|network| network.build().unwrap());
    let mut listener = other.listen(uri).unwrap();
    let uri = listener.uri().to_string();
    let caller = thread::spawn(move || network.connect(&uri).unwrap());
    let accepted = listener.accept().unwrap();
    (caller.join().unwrap(), accepted)
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn registered(bytes: &[u8]) -> Region {
    let mut region = Region::new(bytes.len()).unwrap();
    region.copy_from_slice(bytes);
    region
}

pub fn room(len: usize) -> Region {
    vec![0; len].into()
}

/// Fails where `wait` would hang.
#[track_caller]
pub fn finish(mut transfer: Transfer) -> Finished {
    transfer.wait_timeout(Duration::from_secs(60)).expect("it finishes")
}

#[track_caller]
pub fn fails(transfer: Transfer, kind: ErrorKind, cause: &str) -> Vec<Region> {
    let Finished { result, regions, is_memory_lost, .. } = finish(transfer);
    assert_error(&result.unwrap_err(), kind, cause);
    assert!(!is_memory_lost);
    regions
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, cause: &str) {
    assert!(error.kind() == kind && error.cause().contains(cause), "{error:?}");
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Shows that the connection still works, and that all earlier messages have arrived.
#[track_caller]
pub fn round_trip(a: &Peer, b: &Peer) {
    let sent = a.send(u64::MAX, noise(1, 3 * CHUNK));
    assert!(*finish(b.receive(u64::MAX, room(3 * CHUNK))).regions[0] == noise(1, 3 * CHUNK));
    finish(sent).result.unwrap();
}
