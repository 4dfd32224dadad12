//! Whatever a peer sends, in the handshake or after it, every transfer ends and returns its memory.
#![no_main]

use std::{
    sync::{Arc, LazyLock, Mutex, mpsc},
    thread,
    time::Duration,
};

use libfuzzer_sys::fuzz_target;
use wd_copy::{
    Destination, Network, Peer, Region, Source,
    link::{Access, Link, MAX_MESSAGE, Memory, Transport},
};
use wd_driver_shm::Shm;

const CHUNK: usize = 4096;
const TIMEOUT: Duration = Duration::from_secs(20);
const BYE: &[u8] = &[9];

static SERVER: LazyLock<(Network, String, Mutex<mpsc::Receiver<Peer>>)> = LazyLock::new(|| {
    let network = Network::builder().chunk_size(CHUNK).window(4 * CHUNK).build().unwrap();
    let (uri, (peers, accepted)) = (format!("shm://fuzz-{}", std::process::id()), mpsc::channel());
    let mut listener = network.listen(&uri).unwrap();
    thread::spawn(move || while peers.send(listener.accept().unwrap()).is_ok() {});
    (network, uri, Mutex::new(accepted))
});

/// Each message follows its length, in one byte.
fn send_messages(link: &mut dyn Link, mut input: &[u8]) {
    while let Some((&len, rest)) = input.split_first() {
        let message;
        (message, input) = rest.split_at(rest.len().min(len.into()));
        if (1..=MAX_MESSAGE).contains(&message.len()) {
            let _ = link.send(message);
        }
    }
    let _ = link.send(BYE).and_then(|_| link.flush());
}

fuzz_target!(|input: &[u8]| {
    let (network, uri, accepted) = &*SERVER;
    let input = &input[..input.len().min(2000)];
    let mut raw_link = Shm::new().connect(&uri.parse().unwrap(), TIMEOUT).unwrap();
    let first = input.first().map_or(0, |&len| usize::from(len) + 1).min(input.len());
    if first > 1 {
        let _ = raw_link.send(&input[1..first]).and_then(|_| raw_link.flush());
    }

    let mut link = network.open(uri, &[]).unwrap();
    let peer = accepted.lock().unwrap().recv_timeout(TIMEOUT).unwrap();
    link.plaintext_link()
        .unwrap()
        .register(&Arc::new(Memory::new(4 * CHUNK).unwrap()), Access::Offered)
        .unwrap();
    let mut source = Arc::new(Region::from(vec![7; 3 * CHUNK]));
    let exposure = peer.expose(0, source.clone()).unwrap();
    let rooms = || vec![Region::from(vec![0; 100]), Region::from(vec![0; 2 * CHUNK])];
    let transfers = [
        (peer.send(0, Source::from(source.clone()).checksums(true)), 0),
        (peer.receive(0, rooms()), 2),
        (peer.receive(1, Destination::stream(|_| Ok(())).limit(1 << 20)), 0),
        (peer.pull(2, .., rooms()), 2),
    ];
    send_messages(link.plaintext_link().unwrap(), input);
    assert!(!peer.wait_for_end().cause().contains("panicked"));
    for (mut transfer, regions) in transfers {
        assert_eq!(transfer.wait_timeout(TIMEOUT).expect("it ends").regions.len(), regions);
    }
    drop(exposure);
    assert!(Arc::get_mut(&mut source).is_some());
});
