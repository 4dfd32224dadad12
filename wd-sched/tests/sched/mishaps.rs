//! Panics and stalls must harm no other request.
#![allow(unsafe_code)]

use std::{
    ops::RangeInclusive,
    os::fd::{AsRawFd, BorrowedFd},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use wd_core::{
    Result,
    driver::{Capabilities, Device, DeviceClass, DeviceInfo, Done, Job, Queue, QueueDevice},
};
use wd_sched::{
    Custody, Engine, Policy, Session, Terms, WaitMode,
    policy::{Candidates, Fixed, Placement},
};

use crate::toy::*;

const FOR_EVER: Duration = Duration::from_secs(20);
/// Lets another thread fall asleep.
const A_MOMENT: Duration = Duration::from_millis(30);

fn turns_readable(fd: BorrowedFd<'_>) -> bool {
    let fd = fd.as_raw_fd();
    let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, FOR_EVER.as_millis() as i32) == 1 }
}

/// Shows that the session's poller thread is at work.
fn assert_poller_serves(session: &Session<Invert>) {
    let (sender, receiver) = mpsc::channel();
    let channel = session.channel(1).unwrap();
    let submitter = channel.poll_in_background(move |done| _ = sender.send(done)).unwrap();
    submitter.submit_with(request(9), Terms::new().timeout(A_MOMENT)).unwrap();
    assert_eq!(receiver.recv_timeout(FOR_EVER).unwrap().tag, 9);
}

#[test]
fn a_descriptor_still_works_after_a_wait() {
    let session = session(Engine::builder().wait_mode(WaitMode::Sleep).driver(soft(invert)));
    let mut channel = session.channel(1).unwrap();
    channel.descriptor().unwrap();
    let (submitter, mut poller) = channel.split();
    thread::sleep(A_MOMENT);
    assert_eq!(poller.wait_timeout(1, A_MOMENT, drop), 0);
    submitter.submit(request(1)).unwrap();
    assert!(turns_readable(poller.descriptor().unwrap()));
    drop(submitter);
    assert_eq!((poller.wait(1, |done| assert_right(&done)), poller.wait(1, drop)), (1, 0));
}

#[test]
fn a_descriptor_stays_readable_after_a_callback_panics() {
    let (submitter, mut poller) = session_on(Hard::new(8).device()).channel(2).unwrap().split();
    poller.descriptor().unwrap();
    submitter.submit_batch(&mut vec![request(1), request(2)]);
    let panics = |_| {
        // The poller thread looks while the other completion is out of the table.
        submitter.submit_batch(&mut Vec::new());
        thread::sleep(A_MOMENT);
        panic!("in a callback");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| poller.wait(2, panics))).is_err());
    assert!(turns_readable(poller.descriptor().unwrap()));
}

#[test]
fn dropping_what_a_stalled_device_holds_does_not_stall_the_poller_thread() {
    let hard = Hard::new(8);
    hard.script().paused = true;
    let builder = || Engine::builder().hang_timeout(FOR_EVER * 2).driver(hard.device());

    let engine = builder().build().unwrap();
    let new_session =
        || engine.session::<Invert>((), Default::default(), |_| Ok(Vec::new())).unwrap();
    drop(new_session().submit(request(1), Terms::new()));
    thread::sleep(A_MOMENT);
    assert_poller_serves(&new_session());

    let session = session(builder());
    let mut channel = session.channel(1).unwrap();
    channel.descriptor().unwrap();
    channel.submit(request(1)).unwrap();
    drop(channel);
    thread::sleep(A_MOMENT);
    assert_poller_serves(&session);
    hard.script().paused = false;
}

/// Panics this many times on poller threads.
struct Touchy(AtomicUsize);

impl Policy for Touchy {
    fn choose(&self, _: &Placement, _: &Candidates) -> usize {
        let is_poller = thread::current().name() == Some("wd-poller");
        let count_down = |left: usize| left.checked_sub(1);
        assert!(!is_poller || self.0.fetch_update(Relaxed, Relaxed, count_down).is_err());
        0
    }
}

#[test]
fn a_poller_thread_outlives_a_policy_that_panics() {
    let builder = Engine::builder().policy(Touchy(3.into())).wait_mode(WaitMode::Sleep);
    let hard = Hard::new(8);
    hard.script().paused = true;
    let session = session(builder.driver(hard.device()).driver(soft(invert)));
    let mut channel = session.channel(2).unwrap();
    channel.descriptor().unwrap();
    let first = channel.submit_with(request(1), Terms::new()).unwrap();
    channel.submit_with(request(2), Terms::new().after(first)).unwrap();
    hard.script().paused = false;
    thread::sleep(A_MOMENT);
    assert_poller_serves(&session);
    assert!(turns_readable(channel.descriptor().unwrap()));
    assert_eq!(drain(&mut channel).iter().map(assert_right).count(), 2);
}

/// A queue device that finishes nothing, and panics in the named methods.
#[derive(Clone)]
struct Stuck(&'static [&'static str]);

impl Stuck {
    fn enter(&self, method: &str) {
        assert!(!self.0.contains(&method), "in {method}");
    }
}

impl Capabilities<Invert> for Stuck {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("stuck", "stuck-0", DeviceClass::Hardware)
    }
    fn accepts(&self, (): &(), (): ()) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl QueueDevice<Invert> for Stuck {
    fn open(&self, _: usize) -> Result<Box<dyn Queue<Invert>>> {
        Ok(Box::new(self.clone()))
    }
}

// SAFETY: it touches no job.
unsafe impl Queue<Invert> for Stuck {
    fn depth(&self) -> usize {
        8
    }
    unsafe fn submit(&mut self, _: &[Job<Invert>]) -> Result<()> {
        self.enter("submit");
        Ok(())
    }
    fn reap(&mut self, _: &mut [Done<Invert>]) -> Result<usize> {
        self.enter("reap");
        Ok(0)
    }
    fn withdraw(&mut self, _: u64) -> bool {
        true
    }
    fn arm(&mut self) -> Option<BorrowedFd<'_>> {
        None
    }
    fn quiesce(&mut self) -> bool {
        self.enter("quiesce");
        true
    }
}

#[test]
fn a_queue_that_panics_counts_as_broken() {
    for (methods, custody) in [
        (&["submit"][..], Custody::Returned),
        (&["reap"], Custody::Returned),
        (&["reap", "quiesce"], Custody::Replaced),
    ] {
        let stuck = Device::Queue(Arc::new(Stuck(methods)));
        let session =
            session(Engine::builder().policy(Fixed(0)).driver(stuck).driver(soft(invert)));
        for done in run(&session, 4) {
            assert_right(&done);
            assert_eq!((done.driver, done.custody), ("soft", custody));
        }
        assert_eq!(session.call((), &[1], &mut [0]).unwrap().produced, 1);
    }
}

#[test]
fn the_time_after_a_withdrawal_does_not_count_towards_a_hang() {
    let timeout = Duration::from_millis(500);
    let stuck = Device::Queue(Arc::new(Stuck(&[])));
    let mut channel =
        session(Engine::builder().hang_timeout(timeout).driver(stuck)).channel(1).unwrap();
    for pause in [timeout + A_MOMENT, Duration::ZERO] {
        let handle = channel.submit_with(request(1), Terms::new()).unwrap();
        assert!(channel.cancel(handle));
        assert_eq!(drain(&mut channel)[0].driver, "none");
        thread::sleep(pause);
    }
}
