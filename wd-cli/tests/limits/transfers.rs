//! Copies, networks and transfers.

use std::{sync::Arc, thread, time::Duration};

use wd_copy::{
    Copier, CopierBuilder, Destination, Key, Network, NetworkBuilder, Peer, Region, Source,
};
use wd_core::{Result, link::Uri};

use crate::{
    caps::{Caps, SMALL},
    rig::*,
    sandbox::text,
};

fn pair(builder: NetworkBuilder) -> Result<(Peer, Peer)> {
    let network = builder.build()?;
    Ok(connect(&network, &mut network.listen(&new_uri())?))
}

fn works(builder: NetworkBuilder) -> Result<()> {
    transfer(&pair(builder)?, 300_000)
}

#[test]
fn copier() {
    SMALL.run(|| {
        let works = |builder: CopierBuilder, len| {
            let (src, mut dst) = (text(len), vec![0; len]);
            builder
                .engine(&engine().build()?)
                .build()?
                .copy_chunked(1, &src, &mut dst, |_| Ok(()))?;
            assert!(src == dst);
            Ok(())
        };
        bounded("chunk_size", &[1, usize::MAX], &[0], |n| {
            works(Copier::builder().chunk_size(n), 5000)
        });
        bounded("chunks_in_flight", &[1, usize::MAX], &[0], |n| {
            works(Copier::builder().chunk_size(64).chunks_in_flight(n), 300_000)
        });
    });
}

#[test]
fn chunks_and_windows() {
    Caps { mib: 1024, ..SMALL }.run(|| {
        let refused = [0, 4 * KIB - 1, 64 * MIB + 1, usize::MAX];
        bounded("4 KiB to 64 MiB", &[4 * KIB, 64 * MIB], &refused, |n| {
            works(Network::builder().chunk_size(n))
        });
        bounded("window", &[0, usize::MAX], &[], |n| works(Network::builder().window(n)));
    });
}

#[test]
fn callback_workers() {
    Caps { mib: 2560, ..SMALL }.run(|| {
        bounded("1024", &[1024], &[1025, usize::MAX], |n| {
            works(Network::builder().callback_workers(n))
        });
    });
}

#[test]
fn timeouts() {
    SMALL.run(|| {
        let (least, day) = (Duration::from_millis(10), Duration::from_secs(86_400));
        let refused = [Duration::ZERO, least - NANOSECOND, day + NANOSECOND, Duration::MAX];
        bounded("10 ms to a day", &[day], &refused, |time| {
            works(Network::builder().peer_timeout(time))
        });
        // On a loaded machine, no peer answers that soon.
        Network::builder().peer_timeout(least).build().unwrap();

        let (sender, receiver) = pair(Network::builder()).unwrap();
        for time in AGES {
            let room = Destination::from(Region::new(3).unwrap()).timeout(time).limit(u64::MAX);
            let mut received = receiver.receive(1, room);
            let _sent = sender.send(1, Source::from(vec![1, 2, 3]).timeout(time));
            assert_eq!(*received.wait_timeout(time).unwrap().regions[0], [1, 2, 3]);
        }
    });
}

#[test]
fn names_keys_and_purposes() {
    SMALL.run(|| {
        let network = Network::new().unwrap();
        bounded("100 bytes", &[100], &[101], |len| {
            let uri = format!("{:x<1$}", new_uri(), "shm://".len() + len);
            transfer(&connect(&network, &mut network.listen(&uri)?), 1)
        });
        bounded("300 bytes", &[300], &[301, 16 * MIB], |len| {
            format!("shm://{}", "x".repeat(len - 6)).parse::<Uri>().map(drop)
        });
        bounded("16 to 4096", &[16, 4096], &[0, 15, 4097], |len| {
            works(Network::builder().key(Key::new(&vec![7; len])?))
        });
        bounded("16 to 4096", &[], &["/dev/zero"], |path| Key::from_file(path).map(drop));

        let uri = new_uri();
        let mut listener = network.listen(&uri).unwrap();
        let accepted = thread::spawn(move || listener.accept_connection(AGES[1]));
        let mut opened = Vec::new();
        bounded("256 bytes", &[256], &[257], |len| {
            network.open(&uri, &vec![7; len]).map(|it| opened.push(it))
        });
        assert_eq!(accepted.join().unwrap().unwrap().unwrap().purpose(), [7; 256]);
    });
}

/// The kernel grants shared memory of any size, and kills some process when it is filled.
#[test]
fn a_region_larger_than_the_machine_is_refused() {
    SMALL.run(|| {
        bounded("this machine's memory", &[MIB], &[1 << 46, usize::MAX], |len| {
            Region::new(len).map(drop)
        })
    });
}

#[test]
fn a_declared_length_takes_no_memory() {
    SMALL.run(|| {
        let (sender, receiver) = pair(Network::builder()).unwrap();
        bounded("limit", &[], &[1001, u64::MAX], |len| {
            let _feed = sender.feed(len, Source::new(), Some(len));
            receiver
                .receive(len, Destination::stream(|_| Ok(())).limit(1000))
                .wait()
                .result
                .map(drop)
        });
    });
}

#[test]
fn unfinished_sends() {
    SMALL.run(|| {
        let (sender, receiver) = pair(Network::builder()).unwrap();
        let sends = Vec::from_iter((0..4096).map(|key| sender.send(key, vec![key as u8])));
        bounded("4096 sends", &[], &[4096], |key| {
            sender.send(key, vec![0]).wait().result.map(drop)
        });
        let rooms = (0..4096).map(|key| receiver.receive(key, Region::from(vec![0])));
        for (key, received) in Vec::from_iter(rooms).into_iter().enumerate() {
            assert_eq!(*received.wait().regions[0], [key as u8]);
        }
        assert!(sends.into_iter().all(|sent| sent.wait().result.is_ok()));
    });
}

#[test]
#[ignore = "needs 2048 file descriptors"]
fn more_segments_and_regions_than_are_fetched_in_place() {
    SMALL.run(|| {
        let (sender, receiver) = pair(Network::builder().chunk_size(4 * KIB)).unwrap();
        let plain = text(1100 * 64);
        let regions = Vec::from_iter(plain.chunks(64).map(|part| {
            let mut region = Region::new(part.len()).unwrap();
            region.copy_from_slice(part);
            Arc::new(region)
        }));
        // A chunk has 64 segments, and then 128.
        for len in [64, 32] {
            let segments =
                regions.iter().flat_map(|it| (0..64).step_by(len).map(move |at| (it, at)));
            let source =
                segments.fold(Source::new(), |all, (it, at)| all.segment(it, at..at + len));
            let _sent = sender.send(1, source);
            let received = receiver.receive(1, Region::from(vec![0; plain.len()])).wait();
            assert!(received.result.is_ok() && *received.regions[0] == plain);
        }
    });
}
