//! Copies with a callback for each chunk, and lists of segments.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use fastrand::Rng;
use wd_core::{Error, ErrorKind};

use crate::{KIB, MIB, is_all, noise, on_threads, wait_until, watched};

/// Lengths that add up to `len`, with empty ones among them.
fn partition(rng: &mut Rng, mut len: usize) -> Vec<usize> {
    let mut lengths = Vec::new();
    while len > 0 {
        let length = [0, 1, rng.usize(..=len), len.min(64 * KIB)][rng.usize(..4)];
        lengths.push(length);
        len -= length;
    }
    lengths
}

#[test]
fn chunks_of_any_segments_come_in_order_with_their_bytes() {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let len = [0, rng.usize(..300), rng.usize(..MIB), 512 * KIB][rng.usize(..4)];
        let size = [len / 100 + 1, rng.usize(1..=len + 1).max(len / 100), 64 * KIB, usize::MAX];
        let (size, window) = (size[rng.usize(..4)], [1, 3, usize::MAX][rng.usize(..3)]);
        let copier = on_threads(rng.usize(1..5)).chunk_size(size).chunks_in_flight(window);
        let (copier, bytes, spare) = (copier.build().unwrap(), noise(seed, len), rng.usize(..3));
        let mut rest = &bytes[..];
        let src = partition(&mut rng, len).into_iter().map(|len| rest.split_off(..len).unwrap());
        let src: Vec<_> = src.collect();
        let mut rooms: Vec<_> =
            partition(&mut rng, len + spare).into_iter().map(|len| vec![0; len]).collect();
        let mut dst: Vec<_> = rooms.iter_mut().map(Vec::as_mut_slice).collect();
        let expected = [bytes.clone(), vec![0; spare]].concat();

        let (mut seen, mut chunks, count) = (Vec::new(), 0, len.div_ceil(size).max(1) as u64);
        let copied = copier.copy_segments_chunked(seed, &src, &mut dst, |chunk| {
            assert_eq!(
                (chunk.request(), chunk.index(), chunk.total()),
                (seed, chunks, Some(len as u64))
            );
            assert_eq!((chunk.offset(), chunk.is_last()), (seen.len() as u64, chunks + 1 == count));
            assert_eq!(chunk.len(), size.min(len - seen.len()));
            chunk.parts().for_each(|part| seen.extend_from_slice(part));
            chunks += 1;
            Ok(())
        });
        assert!(copied.is_ok() && chunks == count && seen == bytes, "seed {seed}");
        assert!(dst.concat() == expected, "seed {seed}");

        dst.iter_mut().for_each(|segment| segment.fill(0));
        copier.copy_segments(&src, &mut dst).unwrap();
        assert!(dst.concat() == expected, "seed {seed}");
    }
}

#[test]
fn workers_copy_ahead_of_the_callback_as_far_as_allowed() {
    for threads in [1, 4] {
        let (src, mut dst) = (noise(1, MIB), vec![0; MIB]);
        let (caller, first) = (thread::current().id(), src.as_ptr().addr());
        let begun = Arc::new(AtomicUsize::new(0));
        let counter = begun.clone();
        let copier = watched(threads, move |call| {
            assert!(call.src.as_ptr().addr() != first || thread::current().id() == caller);
            counter.fetch_add(1, SeqCst);
        });
        let copier = copier.chunk_size(64 * KIB).chunks_in_flight(3).build().unwrap();
        let copied = copier.copy_chunked(0, &src, &mut dst, |chunk| {
            let allowed = (chunk.index() as usize + 1 + 3).min(16);
            wait_until(|| begun.load(SeqCst) >= allowed);
            thread::sleep(Duration::from_millis(1));
            assert_eq!(begun.load(SeqCst), allowed);
            Ok(())
        });
        assert!(copied.is_ok() && dst == src);
    }
}

#[test]
fn a_callbacks_error_stops_the_copy() {
    let copier = on_threads(3).chunk_size(64 * KIB).chunks_in_flight(2).build().unwrap();
    let (src, mut dst, mut calls) = (noise(2, MIB), vec![0; MIB], 0);
    let copied = copier.copy_chunked(0, &src, &mut dst, |chunk| {
        calls += 1;
        if chunk.index() == 4 { Err(Error::new(ErrorKind::Limit, "enough").into()) } else { Ok(()) }
    });
    assert_eq!((copied.unwrap_err().cause(), calls), ("enough", 5));
    assert!(dst[..5 * 64 * KIB] == src[..5 * 64 * KIB] && is_all(&dst[7 * 64 * KIB..], 0));
    let error = copier.copy_chunked(0, &src, &mut dst, |_| Err("no disk".into())).unwrap_err();
    assert_eq!((error.kind(), error.cause()), (ErrorKind::Callback, "no disk"));
}

#[test]
fn a_callbacks_panic_waits_for_the_workers() {
    let (caller, counts) = (thread::current().id(), Arc::new([0, 0].map(AtomicUsize::new)));
    let ([begun, ended], shared) = (&*counts, counts.clone());
    let copier = watched(3, move |_| {
        if thread::current().id() != caller {
            shared[0].fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(30));
            shared[1].fetch_add(1, SeqCst);
        }
    });
    let copier = copier.chunk_size(64 * KIB).build().unwrap();
    let (src, mut dst) = (noise(3, MIB), vec![0; MIB]);
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        copier.copy_chunked(0, &src, &mut dst, |_| {
            wait_until(|| begun.load(SeqCst) > 0);
            // Unlike `panic!`, this spends no time on a message.
            std::panic::resume_unwind(Box::new(()))
        })
    }));
    let at_return = ended.load(SeqCst);
    thread::sleep(Duration::from_millis(50));
    assert!(panicked.is_err());
    assert_eq!(begun.load(SeqCst), at_return);
    copier.copy(&src, &mut dst).unwrap();
    assert!(dst == src);
}

#[test]
fn a_callback_may_copy_too() {
    let copier = on_threads(2).chunk_size(4 * MIB).build().unwrap();
    let (src, mut staged, mut dst) = (noise(4, 9 * MIB), vec![0; 9 * MIB], vec![0; 9 * MIB]);
    let copied = copier.copy_chunked(0, &src, &mut staged, |chunk| {
        let parts: Vec<_> = chunk.parts().collect();
        Ok(copier.copy_segments(&parts, &mut [&mut dst[chunk.offset() as usize..]])?)
    });
    assert!(copied.is_ok() && dst == src);
}
