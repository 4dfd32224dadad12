//! Memory that the program already has.
#![allow(unsafe_code)]

use std::{
    ptr,
    sync::{Arc, mpsc},
    time::Duration,
};

use wd_copy::{
    Buffer, BufferPool, Destination, ErrorKind, PagePool, Peer, Region, Source, Transfer,
};

use crate::rig::*;

fn moves_between_owners((a, b): (Peer, Peer)) {
    let (data, pool) =
        (noise(1, 9 * CHUNK + 1), BufferPool::builder(10 * CHUNK, 2).build().unwrap());
    let shared: Arc<[u8]> = data.clone().into();
    let mapping = memmap2::MmapMut::map_anon(data.len()).unwrap();
    let (address, sent) =
        (mapping.as_ptr(), a.send(1, Source::from_owner(shared.clone()).checksums(true)));
    let region = finish(b.receive(1, Region::from_owner(mapping))).regions.remove(0);
    finish(sent).result.unwrap();
    assert_eq!(Arc::strong_count(&shared), 1);
    let mapping =
        region.into_owner::<Vec<u8>>().unwrap_err().into_owner::<memmap2::MmapMut>().unwrap();
    assert!(mapping.as_ptr() == address && *mapping == *data);

    let mut buffer = pool.take().unwrap();
    buffer.set_len(data.len());
    buffer.copy_from_slice(&data);
    let sent = a.send(2, buffer);
    let mut received = finish(b.receive(2, pool.take().unwrap()));
    assert_eq!((finish(sent).result.unwrap().bytes, pool.available()), (data.len() as u64, 1));
    assert!(received.regions.remove(0).into_owner::<Buffer>().unwrap().starts_with(&data));
    assert_eq!(pool.available(), 2);
}

#[test]
fn any_owner_of_bytes_is_sent_from_and_received_into() {
    moves_between_owners(pair(small()));
}

#[test]
#[ignore = "needs libfabric"]
fn any_owner_of_bytes_will_do_over_fabric() {
    moves_between_owners(pair_at(small(), "tcp://127.0.0.1:0"));
    moves_between_owners(pair_at(small().plaintext(true), "tcp://127.0.0.1:0"));
}

#[test]
fn an_owner_stays_while_any_part_of_its_region_does() {
    let mut first = Region::from_owner([7; 16]);
    let rest = first.split_off(4);
    let mut first = first.into_owner::<[u8; 16]>().unwrap_err();
    first.join(rest).unwrap();
    assert_eq!(first.into_owner::<[u8; 16]>().unwrap(), [7; 16]);
}

#[test]
fn a_raw_range_is_released_once_and_its_callback_may_use_the_peer() {
    let ((a, b), (release, released)) = (pair(small()), mpsc::channel());
    let (data, mut room) = (noise(1, 5 * CHUNK), vec![0; 5 * CHUNK]);
    let (peer, from, to) = (a.clone(), release.clone(), release);
    // SAFETY: both vectors are left alone until their callbacks have been heard.
    let (source, region) = unsafe {
        (
            Source::from_raw(data.as_ptr(), data.len(), move || {
                from.send(("source", peer.failure().is_none())).unwrap()
            }),
            Region::from_raw(room.as_mut_ptr(), room.len(), move || {
                to.send(("region", true)).unwrap()
            }),
        )
    };
    let sent = a.send(1, source);
    assert!(released.try_recv().is_err());
    let received = finish(b.receive(1, region));
    finish(sent).result.unwrap();
    assert!(released.try_iter().eq([("source", true)]));
    drop(received);
    assert!(released.iter().eq([("region", true)]) && room == data);
    // SAFETY: it has no bytes.
    assert!(unsafe { Region::from_raw(ptr::null_mut(), 0, || ()) }.is_empty());
}

#[test]
fn a_store_rewrites_the_pages_that_no_transfer_reads() {
    let ((a, b), pool) =
        (pair(small()), PagePool::new(Region::new(40 * CHUNK).unwrap(), 10 * CHUNK).unwrap());
    let (_exposure, page) = (a.expose(1, &pool).unwrap(), 10 * CHUNK as u64);
    pool.take(0..4).unwrap().fill(1);
    let (release, released) = mpsc::channel::<()>();
    let slow = b.pull(
        1,
        ..page,
        Destination::from(room(10 * CHUNK)).on_chunk(move |_| Ok(_ = released.recv())),
    );
    until(|| slow.bytes_done() > 0);
    assert_error(&pool.take(0..2).unwrap_err(), ErrorKind::Unavailable, "page 0");

    let mut taken = pool.take(1..2).unwrap();
    taken.fill(2);
    fails(
        b.pull(1, page..page + 1, room(1)),
        ErrorKind::Unavailable,
        "page 1 of the pool is being rewritten",
    );
    drop(taken);
    assert_eq!(*finish(b.pull(1, 2 * page - 1..2 * page + 1, room(2))).regions[0], [2, 1]);

    drop(release);
    assert!(*finish(slow).regions[0] == [1; 10 * CHUNK]);
    until(|| pool.take(0..4).is_ok());
    assert_error(&pool.take(3..5).unwrap_err(), ErrorKind::InvalidSetting, "outside");
}

#[test]
fn no_pull_ever_sees_a_page_half_written() {
    let ((a, b), pool) =
        (pair(small()), PagePool::new(Region::new(12 * CHUNK).unwrap(), 3 * CHUNK).unwrap());
    let (_exposure, mut rng) = (a.expose(1, &pool).unwrap(), fastrand::Rng::with_seed(1));
    let mut successes = 0;
    for round in 0..300 {
        let (start, page) = (rng.u64(..4) * 3 * CHUNK as u64, rng.usize(..4));
        let pulled = b.pull(1, start..start + 3 * CHUNK as u64, room(3 * CHUNK));
        for _ in 0..5 {
            pool.take(page..page + 1).into_iter().for_each(|mut page| page.fill(round as u8));
        }
        let pulled = finish(pulled);
        successes += usize::from(pulled.result.is_ok());
        assert!(pulled.regions[0].iter().all(|&byte| byte == pulled.regions[0][0]));
    }
    assert!(successes > 150);
}

#[test]
fn withdrawing_a_source_waits_for_its_pulls() {
    let ((a, b), shared) = (pair(small()), Arc::<[u8]>::from(noise(1, 20 * CHUNK)));
    let exposure = a.expose(1, Source::from_owner(shared.clone())).unwrap();
    // Nobody runs its callback at first, so it is still under way.
    let pulled = b.pull(1, .., Destination::stream(|_| Ok(())));
    until(|| pulled.bytes_done() > 0);
    exposure.withdraw();
    assert_eq!((Arc::strong_count(&shared), pulled.bytes_done()), (1, 20 * CHUNK as u64));
    finish(pulled).result.unwrap();
}

/// A pull that stays under way until the sender is dropped.
fn held_pull(peer: &Peer) -> (Transfer, mpsc::Sender<()>) {
    let (release, held) = mpsc::channel();
    let destination = Destination::stream(move |_| {
        let _ = held.recv();
        Ok(())
    });
    let pulled = peer.pull(1, .., destination.in_background());
    until(|| pulled.bytes_done() > 0);
    (pulled, release)
}

#[test]
fn a_withdrawal_that_is_repeated_spares_the_key_s_next_source() {
    let (a, b) = pair(small());
    let mut exposure = a.expose(1, noise(1, 20 * CHUNK)).unwrap();
    let (pulled, release) = held_pull(&b);
    assert!(!exposure.withdraw_timeout(Duration::from_millis(10)));
    let _next = a.expose(1, vec![7]).unwrap();
    drop(release);
    until(|| exposure.withdraw_timeout(Duration::ZERO));
    drop(exposure);
    finish(pulled).result.unwrap();
    assert_eq!(*finish(b.pull(1, .., room(1))).regions[0], [7]);
}

#[test]
fn shutting_down_gives_exposed_memory_back() {
    for has_transfer in [false, true] {
        let ((a, b), shared) = (pair(small()), Arc::<[u8]>::from(noise(1, 20 * CHUNK)));
        let exposure = a.expose(1, Source::from_owner(shared.clone())).unwrap();
        let (pulled, release) = held_pull(&b);
        let unmatched = has_transfer.then(|| a.receive(2, room(1)));
        a.shut_down([exposure]);
        assert_eq!(Arc::strong_count(&shared), 1);
        drop(release);
        assert!(finish(pulled).result.is_err());
        unmatched.map(|received| fails(received, ErrorKind::Cancelled, "closed"));
    }
}

#[test]
fn appended_sources_arrive_end_to_end() {
    let (a, b) = pair(small());
    let pool = wd_copy::PagePool::new(vec![3; 5], 4).unwrap();
    let taken = pool.take(1..2).unwrap();
    assert!(Source::new().append(&pool).is_err());
    drop(taken);
    let source = Source::from_owner([1, 1]).append(vec![2]).and_then(|it| it.append(&pool));
    let _sent = a.send(1, source.unwrap());
    assert_eq!(*finish(b.receive(1, room(8))).regions[0], [1, 1, 2, 3, 3, 3, 3, 3]);
}
