use std::{
    io::Write,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use wd_copy::{Destination, Engine, ErrorKind, Format, Network, Peer, Region, Source};

use crate::rig::*;

fn cuts(rng: &mut Rng, len: usize) -> Vec<usize> {
    let count = [0, 0, 3, 300][rng.usize(..4)];
    let mut cuts: Vec<_> = (0..count).map(|_| rng.usize(..=len)).chain([0, len]).collect();
    cuts.sort_unstable();
    cuts
}

/// Any mix of lengths, segments, memory and options, many at once and in both directions.
fn random_transfers((a, b): (Peer, Peer)) {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let start = |key| {
            let len = [0, 1, CHUNK, 8 * CHUNK, rng.usize(..30 * CHUNK)][rng.usize(..5)];
            let mut data = noise(rng.u64(..), len);
            data[..len / 2].fill(b'x');
            let kinds = [Arc::new(registered(&data)), Arc::new(data.clone().into())];
            let mixes = [0..=0, 0..=1, 1..=1][rng.usize(..3)].clone();
            let mut source = Source::new().checksums(rng.bool());
            for edges in cuts(&mut rng, len).windows(2) {
                source = source.segment(&kinds[rng.usize(mixes.clone())], edges[0]..edges[1]);
            }
            if let Some(&format) = Format::ALL.get(rng.usize(..12)) {
                source = source.compress(format, 1);
            }
            let mut whole = if rng.bool() { Region::new(len + 5).unwrap() } else { room(len + 5) };
            let mut regions: Vec<_> =
                cuts(&mut rng, len).iter().rev().map(|&at| whole.split_off(at)).collect();
            regions.reverse();
            let shape: Vec<_> = regions.iter().map(|region| region.len()).collect();
            let (from, to) = if rng.bool() { (&a, &b) } else { (&b, &a) };
            let (sent, received) = if rng.bool() {
                (from.send(key, source), to.receive(key, regions))
            } else {
                let received = to.receive(key, regions);
                (from.send(key, source), received)
            };
            (data, kinds, shape, sent, received)
        };
        let transfers: Vec<_> = (0..25).map(start).collect();
        for (data, mut kinds, shape, sent, received) in transfers.into_iter().rev() {
            let received = finish(received);
            let summary = received.result.unwrap();
            assert_eq!(
                (summary.bytes, summary.chunks),
                (data.len() as u64, data.len().div_ceil(CHUNK).max(1) as u64)
            );
            assert_eq!(finish(sent).result.unwrap(), summary, "seed {seed}");
            assert!(received.regions.iter().map(|region| region.len()).eq(shape), "seed {seed}");
            let landed: Vec<_> = received.regions.iter().map(|region| &**region).collect();
            assert!(landed.concat() == [&data[..], &[0; 5]].concat(), "seed {seed}");
            assert!(kinds.iter_mut().all(|region| Arc::get_mut(region).is_some()));
        }
    }
}

#[test]
fn every_kind_of_transfer_arrives_whole() {
    random_transfers(pair(small()));
}

#[test]
#[ignore = "needs libfabric"]
fn every_kind_of_transfer_arrives_whole_over_fabric() {
    for plaintext in [false, true] {
        random_transfers(pair_at(small().plaintext(plaintext), "tcp://127.0.0.1:0"));
        offered_pieces(pair_at(Network::builder().plaintext(plaintext), "tcp://127.0.0.1:0"));
    }
}

#[test]
fn every_kind_of_transfer_arrives_whole_when_encrypted() {
    random_transfers(pair(crate::wire_tap::Tap::default().on(small())));
}

/// Segments long enough to be offered where they are.
fn offered_pieces((a, b): (Peer, Peer)) {
    let data = noise(1, 12 << 20);
    let (region, cut) = (Arc::new(registered(&data)), 100_001);
    let source = Source::new().segment(&region, cut..data.len()).segment(&region, 7..cut);
    let sent = a.send(1, source);
    let received = finish(b.receive(1, room(data.len() - 7)));
    assert_eq!(finish(sent).result.unwrap(), received.result.unwrap());
    assert!(*received.regions[0] == [&data[cut..], &data[7..cut]].concat());
}

#[test]
#[ignore = "needs the QEMU guest"]
fn every_kind_of_transfer_arrives_whole_on_verbs_in_guest() {
    for plaintext in [false, true] {
        random_transfers(pair_at(in_guest(small()).plaintext(plaintext), VERBS));
    }
}

#[test]
#[ignore = "needs the QEMU guest"]
fn transfers_fit_a_low_memlock_limit_on_verbs_in_guest() {
    use nix::{sys::resource, unistd};
    resource::setrlimit(resource::Resource::RLIMIT_MEMLOCK, 8 << 20, 8 << 20).unwrap();
    unistd::setuid(unistd::Uid::from_raw(65534)).unwrap();
    for plaintext in [false, true] {
        offered_pieces(pair_at(in_guest(Network::builder()).plaintext(plaintext), VERBS));
    }
    let (a, b) = pair_at(in_guest(Network::builder()).chunk_size(16 << 20), VERBS);
    fails(a.send(1, vec![1]), ErrorKind::Limit, "ulimit -l");
    assert!(a.failure().is_none() && b.failure().is_none());
}

#[test]
fn equal_keys_match_in_order_and_others_do_not_wait() {
    let (a, b) = pair(small());
    // Those that nobody receives must not use up the slots.
    let unmatched: Vec<_> = (0..20).map(|_| a.send(1, vec![9; CHUNK])).collect();
    let sent: Vec<_> = (0..5).map(|byte| a.send(2, vec![byte])).collect();
    for (byte, sent) in sent.into_iter().enumerate() {
        assert_eq!(*finish(b.receive(2, room(1))).regions[0], [byte as u8]);
        finish(sent).result.unwrap();
    }
    assert!(unmatched.into_iter().all(|mut sent| sent.poll().is_none()));
}

#[test]
fn a_pull_takes_any_part_of_what_is_exposed_and_nothing_else() {
    let ((a, b), data) = (pair(small()), noise(1, 9 * CHUNK));
    let region = Arc::new(registered(&data));
    let source = Source::new().segment(&region, 0..5000).segment(&region, 5000..data.len());
    let exposure = a.expose(5, source.checksums(true)).unwrap();
    assert_error(&a.expose(5, vec![]).unwrap_err(), ErrorKind::InvalidSetting, "another source");
    for range in [0..data.len(), 4999..20_000, 7..7] {
        let pulled = finish(b.pull(5, range.start as u64..range.end as u64, room(range.len())));
        assert!(pulled.result.is_ok() && *pulled.regions[0] == data[range]);
    }
    assert_eq!(
        finish(b.pull(5, 10.., room(data.len()))).result.unwrap().bytes,
        data.len() as u64 - 10
    );
    fails(b.pull(5, ..=data.len() as u64, room(1 << 20)), ErrorKind::InvalidSetting, "outside");
    drop(exposure);
    assert_eq!(
        fails(b.pull(5, .., room(1)), ErrorKind::InvalidSetting, "nothing is exposed").len(),
        1
    );
}

#[test]
fn a_feed_streams_with_or_without_a_length() {
    let (a, b) = pair(small().callback_workers(1));
    for (len, is_declared) in [(0, false), (20 * CHUNK, false), (20 * CHUNK, true), (50_001, false)]
    {
        let (data, got) = (noise(2, len), Arc::new(Mutex::new(Vec::new())));
        let (sink, total) = (got.clone(), is_declared.then_some(len as u64));
        let received = b.receive(
            1,
            Destination::stream(move |chunk| {
                assert_eq!(chunk.total(), total);
                Ok(sink.lock().unwrap().write_all(&chunk.bytes())?)
            }),
        );
        let (mut feed, middle) = (a.feed(1, data[..len / 4].to_vec().into(), total), len / 2);
        data[len / 4..middle].chunks(999).for_each(|piece| feed.write_all(piece).unwrap());
        feed.push(&Arc::new(registered(&data)), middle..len).unwrap();
        assert_eq!(finish(feed.finish()).result.unwrap().bytes, len as u64);
        finish(received).result.unwrap();
        assert!(*got.lock().unwrap() == data);
    }
}

#[test]
fn a_feed_of_the_wrong_length_or_without_an_end_fails_on_both_sides() {
    let (a, b) = pair(small());
    for given in [2 * CHUNK - 1, 2 * CHUNK + 1] {
        let (mut feed, received) =
            (a.feed(1, Source::new(), Some(2 * CHUNK as u64)), b.receive(1, room(3 * CHUNK)));
        feed.write_all(&vec![0; given]).unwrap();
        fails(feed.finish(), ErrorKind::InvalidSetting, "were declared");
        fails(received, ErrorKind::InvalidSetting, "at the sender");
    }
    let received = b.receive(1, room(CHUNK));
    drop(a.feed(1, vec![1].into(), None));
    fails(received, ErrorKind::Cancelled, "at the sender");
}

#[test]
fn chunks_are_compressed_on_the_engine_only_where_that_pays() {
    let engine = Engine::builder().build().unwrap();
    let (a, b) = pair(small().engine(&engine));
    let requests = || {
        engine
            .stats()
            .contexts
            .iter()
            .filter(|it| it.operation.ends_with("compress"))
            .map(|it| it.totals.requests)
            .sum::<u64>()
    };
    let send = |data: Vec<u8>| {
        let received = b.receive(1, room(data.len()));
        let summary =
            finish(a.send(1, Source::from(data.clone()).compress(Format::Zstd, 1))).result;
        assert!(*finish(received).regions[0] == data);
        summary.unwrap()
    };
    assert!(send(vec![b'x'; 100 * CHUNK]).wire_bytes < 10_000);
    assert_eq!(requests(), 200);
    assert_eq!(send(noise(1, 100 * CHUNK)).wire_bytes, 100 * CHUNK as u64);
    assert!((201..250).contains(&requests()), "{}", requests());
    fails(
        a.send(1, Source::new().compress(Format::Gzip, 99)),
        ErrorKind::InvalidSetting,
        "level 99",
    );
}

#[test]
fn a_dropped_region_s_registration_ends() {
    let (a, b) = pair(small());
    // More than a link has room for, if they stayed.
    for number in 0..5000_u32 {
        let sent = a.send(1, registered(&number.to_le_bytes()));
        assert_eq!(*finish(b.receive(1, room(4))).regions[0], number.to_le_bytes());
        finish(sent).result.unwrap();
    }
    let maps = || std::fs::read_to_string("/proc/self/maps").unwrap().matches("wd-region").count();
    assert!(maps() < 1000);
}

#[test]
#[ignore = "moves 4 GiB"]
fn a_transfer_of_over_4_gib() {
    let ((a, b), len) = (pair(Network::builder()), 65 << 20);
    let region = Arc::new(registered(&noise(1, len)));
    let source = (0..64).fold(Source::new(), |source, _| source.segment(&region, 0..len));
    let sent = a.send(1, source);
    let received = b.receive(1, Region::new(64 * len).unwrap()).wait();
    assert_eq!(sent.wait().result.unwrap().bytes, 64 * len as u64);
    assert!(received.regions[0].chunks(len).all(|part| *part == **region));
}

#[test]
#[ignore = "needs 2048 file descriptors"]
fn regions_beyond_the_registered_ones_go_through_the_slots() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let (a, b) = pair(small());
    let regions: Vec<_> = (0..1030).map(|number| Arc::new(registered(&[number as u8]))).collect();
    for region in &regions {
        let sent = a.send(1, region.clone());
        assert_eq!(*finish(b.receive(1, room(1))).regions[0], ***region);
        finish(sent).result.unwrap();
    }
}
