//! Whole channels and sync calls: slot tables, job tables and mailboxes, on a queue that two owners share.

use std::time::Duration;

use wd_core::{Buffer, ErrorKind, Request, driver::DeviceClass};

use super::{
    check,
    device::{Condition, Echo, ModelDevice},
    spawn,
};
use crate::{
    Completion, Custody, Engine, Preference, Session, SessionOptions, Terms, Verify, WaitMode,
};

/// A device, and a session that falls back on a second one. No step depends on real time: the
/// device never counts as hung, and is retired when it breaks.
fn machine(condition: Condition) -> (ModelDevice, Session<Echo>) {
    let device = ModelDevice::new(DeviceClass::Hardware, condition);
    let engine = Engine::builder()
        .driver(device.device())
        .driver(ModelDevice::new(DeviceClass::Cpu, Condition::Working).device())
        .threads(1)
        .wait_mode(WaitMode::Sleep)
        .hang_timeout(Duration::from_secs(86_400))
        .quarantine_limit(1);
    let options = SessionOptions {
        preference: Preference::PreferHardware,
        verify: Verify::Never,
        ..Default::default()
    };
    (device, engine.build().unwrap().session((), options, |_| Ok(Vec::new())).unwrap())
}

fn request(tag: u8) -> Request<Echo> {
    Request::new((), vec![tag], Buffer::with_capacity(1)).tag(tag.into())
}

fn assert_right(done: &Completion<Echo>) {
    assert!(
        done.result.is_ok() && *done.src == [done.tag as u8] && *done.dst == *done.src,
        "{done:?}"
    );
}

/// Runs one request on a channel of its own. Returns its completion, and whether it was cancelled.
fn own_one(session: &Session<Echo>, tag: u8, cancels: bool) -> (Completion<Echo>, bool) {
    let (mut channel, mut all) = (session.channel(1).unwrap(), Vec::new());
    let is_cancelled = if cancels {
        let handle = channel.submit_with(request(tag), Terms::new()).unwrap();
        channel.cancel(handle)
    } else {
        channel.submit(request(tag)).unwrap();
        false
    };
    while channel.wait(2, |done| all.push(done)) > 0 {}
    let [done] = <[_; 1]>::try_from(all).expect("exactly one completion");
    assert_eq!(done.tag, u64::from(tag));
    (done, is_cancelled)
}

fn two_channels(outcome: Condition, second_cancels: bool) {
    let (device, session) = machine(Condition::Paused);
    let owners = [(1, false), (2, second_cancels)].map(|(tag, cancels)| {
        let session = session.clone();
        spawn(move || own_one(&session, tag, cancels))
    });
    device.turn(outcome);
    let endings = owners.map(|owner| owner.join().unwrap());
    device.write_late();
    for (mut done, is_cancelled) in endings {
        if is_cancelled {
            assert_eq!(done.result.unwrap_err().kind(), ErrorKind::Cancelled);
            assert_eq!(done.custody == Custody::Withheld, done.src.is_empty());
            assert!(!done.dst.room_mut().contains(&0xee));
        } else {
            assert_right(&done);
        }
    }
    assert!(session.shared.pool.queues.iter().all(|queue| queue.context.in_flight() == 0));
}

#[test]
fn two_channels_share_a_queue() {
    check(3, || two_channels(Condition::Working, false));
}

#[test]
fn a_cancel_races_with_the_device_and_another_reaper() {
    check(3, || two_channels(Condition::Working, true));
}

#[test]
fn a_queue_breaks_under_a_waiter_and_a_cancel() {
    check(3, || two_channels(Condition::Broken, true));
}

#[test]
fn two_sync_calls_share_a_queue() {
    for outcome in [Condition::Working, Condition::Broken] {
        check(2, move || {
            let (device, session) = machine(Condition::Paused);
            let callers = [1, 2].map(|tag| {
                let (session, mut request) = (session.clone(), request(tag));
                spawn(move || session.run(&mut request).map(|_| request).unwrap())
            });
            device.turn(outcome);
            let requests = callers.map(|caller| caller.join().unwrap());
            device.write_late();
            assert!(requests.iter().all(|request| *request.dst == [request.tag as u8]));
        });
    }
}

#[test]
fn one_slot_passes_between_a_submitter_and_a_poller() {
    check(3, || {
        let (submitter, mut poller) = machine(Condition::Working).1.channel(1).unwrap().split();
        let feeder = spawn(move || {
            let accepted = (1..=2).filter(|&tag| submitter.submit(request(tag)).is_ok());
            accepted.map(u64::from).collect::<Vec<_>>()
        });
        let mut all = Vec::new();
        while poller.wait(1, |done| all.push(done)) > 0 {}
        all.iter().for_each(assert_right);
        assert!(all.iter().map(|done| done.tag).eq(feeder.join().unwrap()));
    });
}
