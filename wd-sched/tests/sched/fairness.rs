//! One request's fate does not hang on what others do.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use wd_core::{
    Buffer, ErrorKind, Outcome, Request, Result,
    copy::{Copying, Task},
    driver::{Call, Capabilities, Compute, Device, DeviceClass, DeviceInfo, Queue, QueueDevice},
};
use wd_sched::{Engine, Fallback, Mode, Policy, Session, SessionOptions, Terms, policy::*};

use crate::toy::*;

const PATIENCE: Duration = Duration::from_secs(60);

struct Filler;

impl Capabilities<Copying> for Filler {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("filler", "filler-0", DeviceClass::Cpu)
    }

    fn accepts(&self, (): &(), _: Task) -> Option<std::ops::RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl Compute<Copying> for Filler {
    fn run(&self, call: Call<'_, Copying>) -> Result<Outcome<Copying>> {
        call.dst.fill(call.task.fill.unwrap());
        Ok(Outcome::new(0, call.dst.len()))
    }
}

fn filler() -> Device<Copying> {
    Device::Compute(std::sync::Arc::new(Filler))
}

fn fills(engine: &Engine) -> Session<Copying> {
    engine.session((), SessionOptions::default(), |_| Ok(Vec::new())).unwrap()
}

fn fill(len: usize) -> Request<Copying> {
    Request::new(Task::fill(7), Buffer::default(), Buffer::with_capacity(len))
}

#[test]
fn with_one_thread_a_caller_that_helps_runs_other_work_too() {
    static ROUNDS: AtomicUsize = AtomicUsize::new(0);
    fn slowly(call: Call<'_, Invert>) -> Result<Outcome<Invert>> {
        thread::sleep(Duration::from_micros(200));
        ROUNDS.fetch_add(1, Relaxed);
        invert(call)
    }
    let busy = session(Engine::builder().threads(1).driver(soft(slowly)).driver(filler()));
    let (mut other, is_over) = (fills(busy.engine()).channel(1).unwrap(), AtomicBool::new(false));
    let rounds = thread::scope(|scope| {
        scope.spawn(|| {
            let mut channel = busy.channel(8).unwrap();
            while !is_over.load(Relaxed) && ROUNDS.load(Relaxed) < 20_000 {
                while channel.submit(request(0)).is_ok() {}
                channel.wait(1, drop);
            }
        });
        while ROUNDS.load(Relaxed) < 100 {
            thread::yield_now();
        }
        for _ in 0..20 {
            other.submit(fill(8)).unwrap();
            assert_eq!(other.wait_timeout(1, PATIENCE, drop), 1);
        }
        is_over.store(true, Relaxed);
        ROUNDS.load(Relaxed)
    });
    assert!(rounds < 20_000, "the fills waited for the other thread to stop");
}

#[test]
fn one_lost_job_on_a_busy_queue_is_noticed() {
    let hard = Hard::new(8);
    let builder = Engine::builder().policy(Fixed(0)).hang_timeout(Duration::from_millis(50));
    let session = session(builder.driver(hard.device()).driver(soft(invert)));
    let mut victim = session.channel(1).unwrap();
    hard.script().loses_a_job = true;
    victim.submit(request(0)).unwrap();
    let (started, mut finished) = (Instant::now(), Vec::new());
    let mut busy = session.channel(1).unwrap();
    // Every reap finds something, so the queue never looks hung.
    while finished.is_empty() {
        assert!(started.elapsed() < Duration::from_secs(10));
        busy.submit(request(1)).unwrap();
        victim.poll(1, |done| finished.push(done));
        assert_right(&drain(&mut busy)[0]);
    }
    assert_right(&finished[0]);
    assert!(session.engine().stats().by_driver()[0].1.fallbacks[Fallback::Lost] >= 1);
}

#[test]
fn a_fill_is_as_large_as_its_destination() {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    struct Spy;
    impl Policy for Spy {
        fn choose(&self, request: &Placement, _: &Candidates) -> usize {
            SEEN.fetch_add(request.bytes, Relaxed);
            0
        }
    }
    let session =
        fills(&Engine::builder().policy(Spy).contexts(2).driver(filler()).build().unwrap());
    session.call(Task::fill(7), &[], &mut [0; 300]).unwrap();
    let mut channel = session.channel(1).unwrap();
    channel.submit(fill(5000)).unwrap();
    channel.wait(1, |done| assert_eq!(*done.dst, [7; 5000]));
    assert_eq!(SEEN.load(Relaxed), 5300);
}

#[test]
fn dropping_a_channel_runs_nothing_that_has_not_begun() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    fn slowly(call: Call<'_, Invert>) -> Result<Outcome<Invert>> {
        RUNS.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_millis(50));
        invert(call)
    }
    let mut channel = session_on(soft(slowly)).channel(200).unwrap();
    (0..200).for_each(|tag| channel.submit(request(tag)).unwrap());
    drop(channel);
    assert!(RUNS.load(Relaxed) < 100);
}

#[test]
fn a_handle_of_another_channel_is_refused() {
    let session = session_on(Hard::new(8).device());
    let [mut one, mut other] = [(); 2].map(|()| session.channel(2).unwrap());
    let foreign = one.submit_with(request(0), Terms::new()).unwrap();
    other.submit(request(1)).unwrap();
    other.submit_with(request(2), Terms::new().after(foreign)).unwrap();
    assert!(!other.cancel(foreign));
    let finished = drain(&mut other);
    assert_right(&finished[0]);
    assert_eq!(finished[1].result.as_ref().unwrap_err().kind(), ErrorKind::InvalidSetting);
    assert_eq!(*finished[1].src, 2_u64.to_le_bytes());
}

#[test]
fn a_misspelt_type_of_work_is_refused() {
    let with_quota = |name| {
        let builder = Engine::builder().driver(soft(invert)).contexts_on(0, Mode::Sync, name, 1);
        builder.build().unwrap().session::<Invert>(
            (),
            SessionOptions::default(),
            |_| Ok(Vec::new()),
        )
    };
    assert!(with_quota("compress").is_ok());
    let error = with_quota("compres").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
    assert!(
        error.cause().contains("\"compres\"") && error.cause().contains("decompress"),
        "{error}"
    );
}

/// A poll that waited for the driver would never return, since the brake is on this thread.
#[test]
fn polling_waits_neither_for_a_queue_to_close_nor_for_one_to_open() {
    for contexts in [None, Some(1)] {
        let hard = Hard::new(8);
        let builder = Engine::builder().driver(hard.device());
        let session = session(contexts.into_iter().fold(builder, |it, count| it.contexts(count)));
        let (mut channel, brake) = (session.channel(1).unwrap(), hard.script().brake.clone());
        let poll_for_a_while = |channel: &mut wd_sched::Channel<Invert>| {
            let _braking = brake.lock().unwrap();
            for _ in 0..50 {
                assert_eq!(channel.poll(1, drop), 0);
                thread::sleep(Duration::from_millis(1));
            }
        };
        hard.script().misdeed = Some(Misdeed::FailsOnce);
        channel.submit(request(0)).unwrap();
        poll_for_a_while(&mut channel);
        while hard.script().free_queues < 1000 - contexts.unwrap_or(0) {
            thread::yield_now();
        }
        poll_for_a_while(&mut channel);
        assert_right(&drain(&mut channel)[0]);
    }
}

#[test]
fn a_panic_in_a_driver_is_an_error_of_a_sync_call_too() {
    let session = session_on(soft(|_| panic!("a driver bug")));
    for _ in 0..3 {
        let error = session.call((), &[1], &mut [0]).unwrap_err();
        assert_eq!((error.kind(), error.cause()), (ErrorKind::Unavailable, "the driver panicked"));
    }
}

#[test]
fn a_device_that_one_operation_has_retired_serves_no_other() {
    struct SameChip;
    impl Capabilities<Copying> for SameChip {
        fn info(&self) -> DeviceInfo {
            DeviceInfo::new("copier", "hard-0", DeviceClass::Hardware)
        }

        fn accepts(&self, (): &(), _: Task) -> Option<std::ops::RangeInclusive<usize>> {
            Some(0..=usize::MAX)
        }
    }
    impl QueueDevice<Copying> for SameChip {
        fn open(&self, _: usize) -> Result<Box<dyn Queue<Copying>>> {
            OPENS.fetch_add(1, Relaxed);
            Err(wd_core::Error::no_free_queue("it is full"))
        }
    }
    static OPENS: AtomicUsize = AtomicUsize::new(0);
    let (hard, copier) = (Hard::new(8), Device::Queue(std::sync::Arc::new(SameChip)));
    let builder = Engine::builder().policy(Fixed(0)).quarantine_limit(1).driver(hard.device());
    let session = session(builder.driver(soft(invert)).driver(copier).driver(filler()));
    let fills = fills(session.engine());
    hard.script().misdeed = Some(Misdeed::ReapFails);
    hard.script().lets_go = false;
    assert_right(&run(&session, 1)[0]);
    fills.call(Task::fill(7), &[], &mut [0; 8]).unwrap();
    assert_eq!(OPENS.load(Relaxed), 0);
}

#[test]
fn a_future_can_be_waited_for_like_any_other_handle() {
    let hard = Hard::new(8);
    let session = session_on(hard.device());
    hard.script().paused = true;
    let [mut kept, cancelled] = [0, 1].map(|tag| session.submit(request(tag), Terms::new()));
    assert!(kept.wait_timeout(Duration::from_millis(5)).is_none());
    assert!(cancelled.cancel());
    assert_eq!(cancelled.wait().result.unwrap_err().kind(), ErrorKind::Cancelled);
    hard.script().paused = false;
    assert_right(&kept.wait_timeout(PATIENCE).unwrap());
    assert!(!kept.cancel());
    assert_eq!(kept.wait().result.unwrap_err().kind(), ErrorKind::InvalidSetting);
}

/// As above, the brake is on this thread.
#[test]
fn a_future_and_a_shared_channel_do_not_wait_for_a_queue_to_open() {
    let hard = Hard::new(8);
    let (session, brake) = (session_on(hard.device()), hard.script().brake.clone());
    let (submitter, mut poller) = session.channel(1).unwrap().split();
    let braking = brake.lock().unwrap();
    let future = session.submit(request(0), Terms::new());
    submitter.submit(request(1)).unwrap();
    drop(braking);
    assert_right(&future.wait());
    assert_eq!(poller.wait(1, |done| assert_right(&done)), 1);
}

#[test]
fn dropping_a_channel_runs_no_job_of_another() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static RUNS_ON_DROPPER: AtomicUsize = AtomicUsize::new(0);
    let dropper = thread::current().id();
    let slowly = soft(move |call| {
        HAS_BEGUN.store(true, Relaxed);
        RUNS_ON_DROPPER.fetch_add((thread::current().id() == dropper).into(), Relaxed);
        thread::sleep(Duration::from_millis(100));
        invert(call)
    });
    let session = session(Engine::builder().threads(1).driver(slowly));
    let [mut dropped, mut other] = [(); 2].map(|()| session.channel(1).unwrap());
    dropped.submit(request(0)).unwrap();
    while !HAS_BEGUN.load(Relaxed) {
        thread::yield_now();
    }
    other.submit(request(1)).unwrap();
    drop(dropped);
    assert_eq!(RUNS_ON_DROPPER.load(Relaxed), 0);
    assert_right(&drain(&mut other)[0]);
}

#[test]
fn a_poller_outlives_a_panic_in_a_callback_s_destructor() {
    struct Panics(std::sync::mpsc::Sender<()>);
    impl Drop for Panics {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
            panic!("a bug in a destructor");
        }
    }
    let (session, (sender, dropped)) = (session_on(soft(invert)), std::sync::mpsc::channel());
    let panics = Panics(sender);
    let callback = move |_| _ = std::hint::black_box(&panics);
    drop(session.channel(1).unwrap().poll_in_background(callback).unwrap());
    dropped.recv_timeout(PATIENCE).unwrap();
    assert_right(&session.submit(request(0), Terms::new()).wait_timeout(PATIENCE).unwrap());
}

#[test]
fn a_channel_that_is_dropped_after_its_policy_panicked_keeps_no_place() {
    struct PanicsLater(AtomicUsize);
    impl Policy for PanicsLater {
        fn choose(&self, _: &Placement, _: &Candidates) -> usize {
            assert!(self.0.fetch_add(1, Relaxed) < 2, "a bug in a policy");
            0
        }
    }
    let engine = Engine::builder().policy(PanicsLater(0.into())).driver(Hard::new(8).device());
    let session = session(engine.driver(soft(invert)));
    let mut channel = session.channel(3).unwrap();
    let submit = move || channel.submit_batch(&mut (0..3).map(request).collect());
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(submit)).unwrap_err();
    assert!(session.engine().stats().contexts.iter().all(|context| context.in_flight == 0));
}
