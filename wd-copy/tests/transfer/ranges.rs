//! Pulling a list of ranges into a list of places.

use std::sync::Arc;

use fastrand::Rng;
use wd_copy::{Destination, ErrorKind, PagePool, Peer, Region, Source};

use crate::rig::*;

fn pulls_random_ranges((a, b): (Peer, Peer)) {
    let (mut rng, data) = (Rng::with_seed(5), noise(1, 50 * CHUNK));
    let (pool, tail) =
        (PagePool::new(registered(&data[..9 * CHUNK]), 1000).unwrap(), Arc::new(registered(&data)));
    let source = (9..50).fold(Source::from(&pool), |source, index| {
        source.segment(&tail, index * CHUNK..(index + 1) * CHUNK)
    });
    let _exposures =
        [a.expose(0, source.clone()).unwrap(), a.expose(1, source.checksums(true)).unwrap()];
    for (count, longest) in [
        (0, 1),
        (1, 9 * CHUNK),
        (3, 9),
        (3, 9),
        (4, 9),
        (40, 3 * CHUNK),
        (512, 99),
        (513, 99),
        (3000, 9),
    ] {
        let (mut pairs, mut end) = (Vec::new(), 0);
        for _ in 0..count {
            let (len, to) = (rng.usize(..longest), end + rng.usize(..3));
            let from = rng.usize(..=data.len() - len);
            end = to + len;
            pairs.push((from..from + len, to..end));
        }
        if count % 2 == 0 {
            rng.shuffle(&mut pairs);
        }
        let mut expected = vec![0; end + 5];
        pairs
            .iter()
            .for_each(|(from, to)| expected[to.clone()].copy_from_slice(&data[from.clone()]));
        for key in [0, 1] {
            let ranges = pairs.iter().map(|(from, _)| from.start as u64..from.end as u64);
            let places = Destination::scattered(
                Region::from_owner(vec![0; end + 5]),
                pairs.iter().map(|(_, to)| to.clone()),
            );
            let mut finished = finish(b.pull_ranges(key, ranges, places));
            finished.result.unwrap();
            assert!(
                finished.regions.remove(0).into_owner::<Vec<u8>>().unwrap() == expected,
                "{count} ranges"
            );
        }
    }
}

#[test]
fn each_range_lands_in_its_place_and_the_rest_is_left_alone() {
    pulls_random_ranges(pair(small()));
    pulls_random_ranges(pair(crate::wire_tap::Tap::default().on(small())));
}

#[test]
#[ignore = "needs libfabric"]
fn each_range_lands_in_its_place_over_fabric() {
    pulls_random_ranges(pair_at(small().plaintext(true), "tcp://127.0.0.1:0"));
}

#[test]
fn bad_ranges_and_places_are_refused_with_the_region() {
    let (a, b) = pair(small());
    let _exposure = a.expose(1, vec![1; 100]).unwrap();
    for (ranges, places, kind, cause) in [
        (vec![0..1, 99..101], vec![0..1, 1..9], ErrorKind::InvalidSetting, "99..101 lies outside"),
        (vec![0..1, 1..2], vec![4..6, 0..5], ErrorKind::InvalidSetting, "0..5 and 4..6 overlap"),
        (vec![0..1, 1..2], vec![0..1, 9..11], ErrorKind::InvalidSetting, "9..11 lies outside"),
        (vec![0..2, 2..4], vec![0..1, 5..7], ErrorKind::OutputFull, "holds 3"),
        (vec![0..0; 65537], vec![], ErrorKind::Limit, "65536"),
    ] {
        let regions =
            fails(b.pull_ranges(1, ranges, Destination::scattered(room(10), places)), kind, cause);
        assert!(regions.len() == 1 && *regions[0] == [0; 10]);
    }
    assert_eq!(
        finish(b.pull_ranges(1, vec![7..8; 65536], room(65536))).result.unwrap().bytes,
        65536
    );
}
