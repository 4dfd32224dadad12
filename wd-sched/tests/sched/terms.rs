//! Priorities, deadlines, cancellation and order.

use std::{
    sync::{Arc, Barrier},
    thread,
    time::{Duration, Instant},
};

use wd_core::ErrorKind;
use wd_sched::{Custody, Engine, Priority, SessionOptions, Terms, Verify, policy::Fixed};

use crate::toy::*;

fn paused(depth: usize) -> Hard {
    let hard = Hard::new(depth);
    hard.script().paused = true;
    hard
}

fn class(priority: Priority) -> Terms {
    Terms::new().priority(priority)
}

#[test]
fn classes_start_in_order_of_urgency() {
    let hard = paused(1);
    let mut channel = session_on(hard.device()).channel(8).unwrap();
    // All three begin to wait at the same moment, so none can be overdue.
    let first = channel.submit_with(request(0), Terms::new()).unwrap();
    for (tag, priority) in [(3, Priority::Background), (2, Priority::Normal), (1, Priority::High)] {
        channel.submit_with(request(tag), class(priority).after(first)).unwrap();
    }
    hard.script().paused = false;
    let mut order = Vec::new();
    while channel.wait(1, |done| order.push(done.tag)) > 0 {}
    assert_eq!(order[..2], [0, 1]);
    assert_eq!(order.len(), 4);
}

#[test]
fn background_work_leaves_a_queue_nearly_empty_for_urgent_work() {
    let hard = paused(64);
    let session = session_on(hard.device());
    let queued = || session.engine().stats().contexts.iter().map(|c| c.in_flight).sum::<usize>();
    let (mut background, mut urgent) = (session.channel(32).unwrap(), session.channel(1).unwrap());
    (0..32).for_each(|tag| {
        _ = background.submit_with(request(tag), class(Priority::Background)).unwrap()
    });
    assert_eq!(queued(), 2);
    urgent.submit_with(request(99), class(Priority::High)).unwrap();
    assert_eq!(queued(), 3);
    hard.script().paused = false;
    assert_eq!((drain(&mut urgent).len(), drain(&mut background).len()), (1, 32));
}

#[test]
fn endless_urgent_work_starves_no_class() {
    let hard = Hard::new(4);
    let (submitter, mut poller) = session_on(hard.device()).channel(32).unwrap().split();
    (0..16).for_each(|tag| _ = submitter.submit_with(request(tag), class(Priority::High)).unwrap());
    submitter.submit_with(request(100), class(Priority::Background)).unwrap();
    submitter.submit(request(101)).unwrap();
    let (mut others, start) = (0, Instant::now());
    while others < 2 {
        assert!(start.elapsed() < Duration::from_secs(60), "starved");
        poller.poll(32, |done| match done.tag {
            100.. => others += 1,
            tag => _ = submitter.submit_with(request(tag), class(Priority::High)).unwrap(),
        });
    }
}

#[test]
fn a_cancelled_request_returns_its_buffers_unless_a_device_has_them() {
    let hard = paused(1);
    let mut channel = session_on(hard.device()).channel(2).unwrap();
    let handles = [0, 1].map(|tag| channel.submit_with(request(tag), Terms::new()).unwrap());
    assert!(channel.cancel(handles[1]) && channel.cancel(handles[0]));
    assert!(!channel.cancel(handles[0]), "only once");
    let done = drain(&mut channel);
    assert!(
        done.iter().all(|done| done.result.as_ref().unwrap_err().kind() == ErrorKind::Cancelled)
    );
    assert_eq!(
        (done[0].custody, done[0].driver, done[0].src.len()),
        (Custody::Withheld, "hard", 0)
    );
    assert_eq!(
        (done[1].custody, done[1].driver, done[1].src.len()),
        (Custody::Returned, "none", 8)
    );
    hard.script().paused = false;
    (2..4).for_each(|tag| channel.submit(request(tag)).unwrap());
    assert!(
        drain(&mut channel).iter().inspect(|done| assert_right(done)).map(|done| done.tag).eq(2..4)
    );
}

#[test]
fn cpu_work_that_has_not_begun_is_taken_back() {
    let gate = Arc::new(Barrier::new(2));
    let worker = gate.clone();
    let device = soft(move |call| {
        assert_eq!(call.src[0], 0, "the cancelled request ran");
        worker.wait();
        worker.wait();
        invert(call)
    });
    let mut channel = session(Engine::builder().threads(1).driver(device)).channel(2).unwrap();
    channel.submit(request(0)).unwrap();
    gate.wait();
    let second = channel.submit_with(request(1), Terms::new()).unwrap();
    assert!(channel.cancel(second));
    gate.wait();
    let done = drain(&mut channel);
    assert_right(&done[0]);
    assert_eq!((done[1].custody, done[1].src.len()), (Custody::Returned, 8));
}

#[test]
fn a_deadline_ends_a_request_wherever_it_is() {
    let hard = paused(1);
    let mut channel = session_on(hard.device()).channel(4).unwrap();
    channel.submit_with(request(0), Terms::new().deadline(Instant::now())).unwrap();
    assert_eq!(hard.script().doorbells, 0, "a late request does not start");
    for tag in [1, 2] {
        channel
            .submit_with(request(tag), Terms::new().timeout(Duration::from_millis(200 / tag)))
            .unwrap();
    }
    let done = drain(&mut channel);
    assert!(
        done.iter().all(|done| done.result.as_ref().unwrap_err().kind() == ErrorKind::TimedOut)
    );
    let custody: Vec<_> = done.iter().map(|done| done.custody).collect();
    assert_eq!(custody, [Custody::Returned, Custody::Withheld, Custody::Returned]);
    hard.script().paused = false;
    channel.submit_with(request(3), Terms::new().timeout(Duration::MAX)).unwrap();
    assert_right(&drain(&mut channel)[0]);
}

#[test]
fn a_follower_starts_only_after_its_predecessor() {
    let hard = paused(8);
    let mut channel = session_on(hard.device()).channel(500).unwrap();
    let first = channel.submit_with(request(0), Terms::new()).unwrap();
    let last = (1..500).fold(first, |earlier, tag| {
        channel.submit_with(request(tag), Terms::new().after(earlier)).unwrap()
    });
    assert_eq!(hard.script().doorbells, 1);
    hard.script().paused = false;
    let mut order = Vec::new();
    while channel.wait(8, |done| order.push(done.tag)) > 0 {}
    assert!(order.into_iter().eq(0..500));
    channel.submit_with(request(7), Terms::new().after(last)).unwrap();
    assert_right(&drain(&mut channel)[0]);
}

#[test]
fn another_channels_handle_names_nothing() {
    let hard = paused(8);
    let session = session_on(hard.device());
    let mut channels = [0, 1].map(|_| session.channel(1).unwrap());
    let handles =
        channels.each_mut().map(|channel| channel.submit_with(request(0), Terms::new()).unwrap());
    assert!(!channels[0].cancel(handles[1]));
    hard.script().paused = false;
}

#[test]
fn a_request_that_was_done_in_time_succeeds_however_late_it_is_polled() {
    for verify in [Verify::Never, Verify::Always] {
        let (hard, mut options) = (Hard::new(8), SessionOptions::default());
        options.verify = verify;
        let engine = Engine::builder().policy(Fixed(0)).driver(hard.device()).driver(soft(invert));
        let session = engine.build().unwrap().session((), options, |_| Ok(Vec::new())).unwrap();
        let mut channel = session.channel(2).unwrap();
        let deadline = Instant::now() + Duration::from_millis(300);
        channel.submit_with(request(0), Terms::new().deadline(deadline)).unwrap();
        thread::sleep(deadline.saturating_duration_since(Instant::now()));
        channel.submit_with(request(1), Terms::new().timeout(Duration::from_secs(60))).unwrap();
        let finished = drain(&mut channel);
        assert_eq!(finished.len(), 2);
        finished.iter().for_each(assert_right);
    }
}

#[test]
fn a_wrong_result_that_is_polled_late_times_out_with_its_buffers() {
    let hard = Hard::new(8);
    hard.script().misdeed = Some(Misdeed::FlipsABit);
    let engine = Engine::builder().policy(Fixed(0)).driver(hard.device()).driver(soft(invert));
    let session = engine.build().unwrap().session((), Default::default(), |_| Ok(Vec::new()));
    let mut channel = session.unwrap().channel(1).unwrap();
    let deadline = Instant::now() + Duration::from_millis(300);
    channel.submit_with(request(5), Terms::new().deadline(deadline)).unwrap();
    thread::sleep(deadline.saturating_duration_since(Instant::now()));
    let done = drain(&mut channel).remove(0);
    assert_eq!(done.result.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!((done.custody, done.src[0]), (Custody::Returned, 5));
}
