use std::{
    collections::HashSet,
    pin::Pin,
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    task::{Context, Waker},
    thread,
    time::Duration,
};

use futures_executor::block_on;
use wd_copy::{Destination, ErrorKind, Transfer};

use crate::rig::*;

#[test]
fn notices_come_in_order_and_never_overlap_however_one_waits() {
    for (workers, way) in
        [0, 3].into_iter().flat_map(|workers| (0..3).map(move |way| (workers, way)))
    {
        let ((a, b), data) = (pair(small().callback_workers(workers)), noise(1, 40 * CHUNK + 1));
        let (seen, threads) =
            (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(HashSet::new())));
        let (log, names, is_inside, expected) =
            (seen.clone(), threads.clone(), AtomicBool::new(false), data.clone());
        let sent = a.send(77, data.clone());
        let mut received = b.receive(
            77,
            Destination::from(room(data.len())).on_chunk(move |chunk| {
                assert!(!is_inside.swap(true, SeqCst));
                assert!(*chunk.bytes() == expected[chunk.offset() as usize..][..chunk.len()]);
                log.lock().unwrap().push((chunk.request(), chunk.index(), chunk.is_last()));
                names.lock().unwrap().insert(thread::current().id());
                thread::yield_now();
                is_inside.store(false, SeqCst);
                Ok(())
            }),
        );
        match way {
            0 => drop(received.wait().result.unwrap()),
            1 => drop(block_on(received).result.unwrap()),
            _ => until(|| {
                received.poll().is_some_and(|finished| finished.result.unwrap().chunks == 41)
            }),
        }
        block_on(sent).result.unwrap();
        assert!(seen.lock().unwrap().iter().copied().eq((0..41).map(|index| (
            77,
            index,
            index == 40
        ))));
        let threads = threads.lock().unwrap();
        assert_eq!(threads.contains(&thread::current().id()), workers == 0);
        assert!(threads.len() <= workers.max(1));
    }
}

#[test]
fn a_callback_s_error_or_panic_fails_both_sides() {
    for (workers, index, cause) in
        [(0, 2, "disk full"), (2, 9, "disk full"), (0, 0, "panicked"), (1, 3, "panicked")]
    {
        let (a, b) = pair(small().callback_workers(workers));
        let sent = a.send(1, noise(1, 10 * CHUNK));
        let (calls, called) = mpsc::channel();
        let received = b.receive(
            1,
            Destination::from(room(10 * CHUNK)).on_chunk(move |chunk| {
                calls.send(()).unwrap();
                match cause {
                    _ if chunk.index() < index => Ok(()),
                    "panicked" => panic!("on purpose"),
                    _ => Err("disk full\nforged line".into()),
                }
            }),
        );
        assert_eq!(fails(received, ErrorKind::Callback, cause)[0].len(), 10 * CHUNK);
        let error = finish(sent).result.unwrap_err();
        assert_error(&error, ErrorKind::Callback, cause);
        assert!(error.cause().starts_with("at the receiver: ") && !error.cause().contains('\n'));
        assert_eq!(called.iter().count() as u64, index + 1);
        round_trip(&a, &b);
    }
}

#[test]
fn chunks_arrive_during_a_callback_as_far_as_the_credits_allow() {
    let (a, b) = pair(small().callback_workers(2));
    let (release, released) = mpsc::channel::<()>();
    let received = b.receive(1, Destination::stream(move |_| Ok(_ = released.recv())));
    let sent = a.send(1, noise(1, 100 * CHUNK));
    until(|| received.bytes_done() == 4 * CHUNK as u64);
    round_trip(&a, &b);
    assert_eq!([received.bytes_done(), sent.bytes_done()], [4 * CHUNK as u64; 2]);
    drop(release);
    assert_eq!(finish(sent).result.unwrap(), finish(received).result.unwrap());
}

#[test]
fn workers_serve_several_transfers_at_once() {
    let ((a, b), meeting) = (pair(small().callback_workers(3)), Arc::new(Barrier::new(3)));
    let transfers = [meeting.clone(), meeting.clone(), meeting].map(|meeting| {
        [a.send(1, vec![1]), b.receive(1, Destination::stream(move |_| Ok(_ = meeting.wait())))]
    });
    assert!(transfers.into_iter().flatten().all(|transfer| finish(transfer).result.is_ok()));
}

#[test]
fn memory_stays_lent_while_a_callback_runs() {
    let (a, b) = pair(small().callback_workers(1));
    let ((release, released), (enter, entered)) = (mpsc::channel::<()>(), mpsc::channel());
    let mut received = b.receive(
        1,
        Destination::from(room(9 * CHUNK)).on_chunk(move |_| {
            enter.send(())?;
            Ok(_ = released.recv())
        }),
    );
    let sent = a.send(1, noise(1, 9 * CHUNK));
    entered.recv().unwrap();
    sent.cancel();
    fails(sent, ErrorKind::Cancelled, "");
    b.close();
    assert!(received.wait_timeout(Duration::from_millis(20)).is_none());
    drop(release);
    assert_eq!(fails(received, ErrorKind::Cancelled, "at the sender")[0].len(), 9 * CHUNK);
}

#[test]
fn a_thread_may_wait_for_its_send_before_its_receive() {
    for is_in_background in [false, true] {
        let ((a, b), data, (log, seen)) = (pair(small()), noise(1, 30 * CHUNK), mpsc::channel());
        let destination = Destination::stream(move |chunk| Ok(log.send(chunk.bytes().to_vec())?));
        let received =
            b.receive(1, if is_in_background { destination.in_background() } else { destination });
        finish(a.send(1, data.clone())).result.unwrap();
        finish(received).result.unwrap();
        assert!(seen.iter().flatten().eq(data));
    }
}

#[test]
fn a_task_that_awaits_keeps_its_callbacks_when_it_comes_late() {
    let ((a, b), home) = (pair(small()), thread::current().id());
    let mut received = b.receive(
        1,
        Destination::stream(move |_| {
            (thread::current().id() == home).then_some(()).ok_or("elsewhere".into())
        }),
    );
    assert!(Pin::new(&mut received).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let sent = a.send(1, vec![1]);
    thread::sleep(Duration::from_millis(350));
    assert_eq!(block_on(received).result.unwrap(), finish(sent).result.unwrap());
}

#[test]
fn a_task_that_has_polled_a_receive_may_go_on_to_await_the_send() {
    let (a, b) = pair(small());
    let mut received = b.receive(1, Destination::stream(|_| Ok(())));
    assert!(Pin::new(&mut received).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let sent = finish(a.send(1, vec![1; 1 << 20])).result.unwrap();
    assert_eq!(block_on(received).result.unwrap(), sent);
}

#[test]
fn more_callbacks_than_workers_may_wait_for_other_callbacks() {
    const COUNT: u64 = 40;
    let (a, b) = pair(small());
    let (mut transfers, waiting) = (Vec::new(), Arc::new(AtomicU64::new(0)));
    for key in 0..COUNT {
        let (b_too, waiting) = (b.clone(), waiting.clone());
        let request = Destination::from(room(1)).in_background().on_chunk(move |_| {
            let reply = b_too.send(COUNT + key, vec![2]);
            waiting.fetch_add(1, SeqCst);
            Ok(finish(reply).result.map(drop)?)
        });
        transfers.extend([b.receive(key, request), a.send(key, vec![1])]);
    }
    until(|| waiting.load(SeqCst) == COUNT);
    for key in 0..COUNT {
        let reply = Destination::from(room(1)).in_background().on_chunk(|_| Ok(()));
        transfers.push(a.receive(COUNT + key, reply));
    }
    for transfer in transfers {
        assert_eq!(finish(transfer).result.unwrap().bytes, 1);
    }
}

#[test]
fn a_callback_that_waits_for_its_own_transfer_gets_it_back() {
    let (a, b) = pair(small());
    let ((give, own), (report, outcome)) = (mpsc::channel::<Transfer>(), mpsc::channel());
    let destination = Destination::from(room(1)).in_background();
    let received =
        b.receive(1, destination.on_chunk(move |_| Ok(report.send(own.recv()?.wait())?)));
    received.canceller().check_may_wait().unwrap();
    give.send(received).unwrap();
    finish(a.send(1, vec![7])).result.unwrap();
    let refused = outcome.recv().unwrap();
    assert_error(&refused.result.unwrap_err(), ErrorKind::InvalidSetting, "its own transfer");
    assert_eq!(*refused.withheld.unwrap().wait().regions[0], [7]);
}
