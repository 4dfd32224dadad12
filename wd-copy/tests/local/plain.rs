//! Whole copies and fills on the CPU.

use std::{
    mem,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    thread,
};

use wd_copy::{Copier, Request, Task};
use wd_core::wait::lock::Mutex;
use wd_core::{Buffer, ErrorKind, Topology};
use wd_sched::{Engine, Preference};

use crate::{KIB, MIB, is_all, noise, on_threads, wait_until, watched};

#[test]
fn any_length_and_alignment_is_written_and_nothing_more() {
    let (mut rng, src) = (fastrand::Rng::with_seed(1), noise(1, 18 * MIB));
    let edges = [0, 1, 4 * MIB - 1, 4 * MIB, 16 * MIB - 1, 16 * MIB, 17 * MIB + 1];
    let random: Vec<_> = (0..46).map(|shift| rng.usize(..1 << (shift / 2))).collect();
    let copiers = [1, 2, 5].map(|threads| on_threads(threads).build().unwrap());
    for (len, copier) in edges.into_iter().chain(random).zip(copiers.iter().cycle()) {
        let (from, to, byte) = (rng.usize(..200), rng.usize(..200), rng.u8(1..));
        let mut dst = vec![0; to + len + 100];
        copier.copy(&src[from..][..len], &mut dst[to..]).unwrap();
        assert!(dst[to..][..len] == src[from..][..len], "{len} bytes");
        copier.fill(&mut dst[to..][..len], byte).unwrap();
        assert!(is_all(&dst[to..][..len], byte), "{len} bytes");
        assert!(is_all(&dst[..to], 0) && is_all(&dst[to + len..], 0), "{len} bytes");
    }
}

#[test]
fn a_short_destination_is_refused_untouched() {
    let copier = Copier::new().unwrap();
    for len in [1, 5 * MIB] {
        let (src, mut dst) = (vec![1; len], vec![0; len - 1]);
        let mut request = Request::new(Task::COPY, src.clone(), dst.clone());
        for result in [
            copier.copy(&src, &mut dst),
            copier.copy_segments(&[&src], &mut [&mut dst]),
            copier.copy_chunked(0, &src, &mut dst, |_| panic!("a chunk landed")),
            copier.run(&mut request).map(drop),
        ] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::OutputFull);
        }
        assert!(is_all(&dst, 0) && request.dst.is_empty());
    }
}

#[test]
fn bad_settings_are_named() {
    for (builder, name) in [
        (Copier::builder().chunk_size(0), "chunk_size"),
        (Copier::builder().chunks_in_flight(0), "chunks_in_flight"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidSetting && error.cause().contains(name));
    }
    let engine = Engine::builder().builtin_drivers(false).driver(wd_copy::drivers::CpuCopy);
    let builder = Copier::builder().engine(&engine.build().unwrap());
    assert!(builder.preference(Preference::RequireHardware).build().is_err());
}

#[test]
fn small_copies_stay_here_and_large_ones_are_shared_and_cold() {
    let (caller, calls) = (thread::current().id(), Arc::new(Mutex::new(Vec::new())));
    let seen = calls.clone();
    let copier = watched(2, move |call| {
        seen.lock().push((thread::current().id() == caller, call.task.is_cold));
        if call.task.is_cold {
            wait_until(|| seen.lock().contains(&(false, true)));
        }
    });
    let (copier, src, mut dst) = (copier.build().unwrap(), noise(2, 16 * MIB), vec![0; 16 * MIB]);
    copier.copy(&src[..2 * MIB], &mut dst).unwrap();
    assert_eq!(mem::take(&mut *calls.lock()), [(true, false)]);
    copier.copy(&src, &mut dst).unwrap();
    assert!(calls.lock().contains(&(true, true)) && calls.lock().contains(&(false, true)));
    assert!(dst == src);
}

#[test]
fn a_driver_that_panics_on_a_worker_fails_the_copy_alone() {
    let (caller, has_panicked) = (thread::current().id(), AtomicBool::new(false));
    let copier = watched(2, move |_| {
        if thread::current().id() == caller {
            wait_until(|| has_panicked.load(SeqCst));
        } else if !has_panicked.swap(true, SeqCst) {
            panic!("a faulty driver");
        }
    });
    let (copier, src, mut dst) = (copier.build().unwrap(), noise(3, 4 * MIB), vec![0; 4 * MIB]);
    assert_eq!(copier.copy(&src, &mut dst).unwrap_err().cause(), "the driver panicked");
    copier.copy(&src, &mut dst).unwrap();
    assert!(dst == src);
}

#[test]
fn a_fill_that_stops_short_is_an_error() {
    let copier = watched(2, |call| call.dst = &mut mem::take(&mut call.dst)[1..]).build().unwrap();
    for len in [10, 4 * MIB] {
        assert_eq!(copier.fill(&mut vec![0; len], 1).unwrap_err().kind(), ErrorKind::Unavailable);
    }
}

#[test]
fn threads_share_a_copier_on_one_node_or_many() {
    for fixture in ["single-node", "kunpeng-2s-4n"] {
        let root = format!("{}/../sysfs-fixtures/{fixture}", env!("CARGO_MANIFEST_DIR"));
        let engine = Engine::builder().threads(3).topology(Topology::from_sysfs(root).unwrap());
        let copier = &Copier::builder().engine(&engine.build().unwrap()).build().unwrap();
        thread::scope(|scope| {
            for seed in 0..4 {
                scope.spawn(move || {
                    let (src, mut dst) = (noise(seed, 5 * MIB), vec![0; 5 * MIB]);
                    copier.copy(&src, &mut dst).unwrap();
                    assert!(dst == src);
                });
            }
        });
    }
}

#[test]
fn owned_requests_run_by_call_channel_and_future() {
    let copier = on_threads(2).build().unwrap();
    for len in [0, 100 * KIB, 4 * MIB + 1] {
        let src = noise(4, len);
        let copy = || Request::new(Task::COPY, src.clone(), Buffer::with_capacity(len + 9));
        let fill = || Request::new(Task::fill(5), Buffer::default(), Buffer::with_capacity(len));
        for (request, expected) in [(&copy as &dyn Fn() -> _, &src), (&fill, &vec![5; len])] {
            let mut called = request();
            assert_eq!(copier.run(&mut called).unwrap(), len);
            assert!(*called.dst == **expected);

            let mut channel = copier.channel(1).unwrap();
            channel.submit(request()).unwrap();
            assert_eq!(channel.wait(1, |done| assert!(*done.dst == **expected)), 1);

            let mut pending = pin!(copier.submit(request()));
            let done = loop {
                match pending.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(done) => break done,
                    Poll::Pending => thread::yield_now(),
                }
            };
            assert!(done.result.is_ok() && done.driver == "cpu" && *done.dst == **expected);
        }
    }
}

#[test]
#[ignore = "needs over 4 GiB of memory"]
fn a_copy_and_a_fill_over_4_gib() {
    const LEN: usize = (4 << 30) + 3 * MIB + 5;
    // Pages that are only read take no memory.
    let (copier, mut src, mut dst) = (Copier::new().unwrap(), vec![0; LEN], vec![0; LEN]);
    for place in (0..LEN).rev().step_by(64 * MIB + 1) {
        src[place] = (place % 251) as u8 + 1;
    }
    copier.fill(&mut dst, 0xff).unwrap();
    assert!(is_all(&dst, 0xff));
    copier.copy(&src, &mut dst).unwrap();
    assert!(dst == src);

    copier.fill(&mut dst, 0xff).unwrap();
    let mut end = 0;
    let copied = copier.copy_chunked(0, &src, &mut dst, |chunk| {
        assert_eq!(chunk.offset(), end as u64);
        end += chunk.len();
        assert_eq!(chunk.is_last(), end == LEN);
        Ok(())
    });
    assert!(copied.is_ok() && end == LEN && dst == src);
}
