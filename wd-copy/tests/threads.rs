//! Alone in its process, because it counts that process's threads.

use std::{fs, process, thread, time::Duration};

use wd_copy::{Network, Region};

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn threads_do_not_grow_with_the_number_of_peers() {
    let (network, uri) = (
        Network::builder().link_threads(2).build().unwrap(),
        format!("shm://threads-{}", process::id()),
    );
    let (mut listener, before) = (network.listen(&uri).unwrap(), threads());
    let callers =
        thread::spawn(move || Vec::from_iter((0..100).map(|_| network.connect(&uri).unwrap())));
    let accepted = Vec::from_iter((0..100).map(|_| listener.accept().unwrap()));
    let pairs = Vec::from_iter(callers.join().unwrap().into_iter().zip(accepted));
    let transfers = pairs
        .iter()
        .flat_map(|(a, b)| [a.send(1, vec![7; 999]), b.receive(1, Region::from(vec![0; 999]))]);
    assert!(Vec::from_iter(transfers).into_iter().all(|transfer| transfer.wait().result.is_ok()));
    let settles_at = |count| {
        (0..6000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            threads() == count
        })
    };
    assert!(settles_at(before + 2), "{} threads, from {before}", threads());
    drop(pairs);
    assert!(settles_at(before));
}
