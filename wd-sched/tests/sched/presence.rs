//! Devices that come and go.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use wd_core::{
    Error, ErrorKind, Result,
    driver::{Capabilities, Device, DeviceClass, DeviceInfo, Presence, Queue, QueueDevice},
};
use wd_sched::{Engine, EngineBuilder, Session, policy};

use crate::toy::*;

const AWAY: Presence = Presence::Absent(Error::new(ErrorKind::Unavailable, "it is on holiday"));

struct Place {
    device: Hard,
    occupant: Mutex<(String, Presence)>,
}

impl Place {
    fn set(&self, name: &str, presence: Presence) {
        *self.occupant.lock().unwrap() = (name.into(), presence);
    }
}

impl Capabilities<Invert> for Place {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("place", &self.occupant.lock().unwrap().0, DeviceClass::Remote)
    }
    fn accepts(&self, (): &(), (): ()) -> Option<RangeInclusive<usize>> {
        Some(0..=usize::MAX)
    }
}

impl QueueDevice<Invert> for Place {
    fn open(&self, lane: usize) -> Result<Box<dyn Queue<Invert>>> {
        self.device.open(lane)
    }
    fn presence(&self) -> Option<Presence> {
        Some(self.occupant.lock().unwrap().1.clone())
    }
}

/// Eight places, of which only the third is taken.
fn places(builder: EngineBuilder) -> (Vec<Arc<Place>>, Session<Invert>) {
    let place = |index| {
        let presence = if index == 2 { Presence::Present(0) } else { Presence::Vacant };
        Arc::new(Place { device: Hard::new(64), occupant: (format!("{index}"), presence).into() })
    };
    let places = Vec::from_iter((0..8).map(place));
    let devices = places.iter().map(|place| Device::Queue(place.clone()));
    let session = session(devices.fold(builder, EngineBuilder::driver));
    (places, session)
}

fn requests(session: &Session<Invert>) -> Vec<(String, u64)> {
    let stats = session.engine().stats();
    stats.by_server().into_iter().map(|(name, totals)| (name.into(), totals.requests)).collect()
}

#[track_caller]
fn until(mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < Duration::from_secs(30), "waited in vain");
    }
}

#[test]
fn an_open_channel_gives_a_newcomer_its_share() {
    let (places, session) = places(Engine::builder().policy(policy::RoundRobin));
    let mut channel = session.channel(8).unwrap();
    let mut run = || {
        assert_eq!(channel.submit_batch(&mut (0..8).map(request).collect()), 8);
        drain(&mut channel).iter().for_each(assert_right);
    };
    run();
    assert_eq!(requests(&session), [("2".into(), 8)]);
    assert_eq!(places[0].device.script().opens, 0);

    places[6].set("new", Presence::Present(1));
    until(|| {
        run();
        requests(&session).get(1).is_some_and(|(name, count)| name == "new" && *count > 0)
    });
    let before = requests(&session);
    run();
    assert_eq!(requests(&session), Vec::from_iter(before.into_iter().map(|(it, n)| (it, n + 4))));
    assert_eq!(session.engine().stats().by_driver()[0].1.fallbacks.total(), 0);

    session.engine().set_policy(policy::OnDevice::new("new"));
    let before = requests(&session)[1].1;
    run();
    assert_eq!(requests(&session)[1].1, before + 8);
}

#[test]
fn an_absence_is_named_and_a_return_ends_the_rest_after_a_hang() {
    // After a hang it would rest for four times five hang timeouts.
    let (places, session) = places(Engine::builder().hang_timeout(Duration::from_millis(100)));
    let call = || session.call((), &[1], &mut [0]);
    places[2].device.script().paused = true;
    assert!(call().unwrap_err().cause().contains("stopped answering"));
    places[2].device.script().paused = false;

    places[2].set("2", AWAY);
    until(|| call().is_err_and(|error| error.cause().contains("holiday")));
    let text = session.engine().stats().to_text();
    assert!(text.contains("\nserver=2 requests=0 ") && text.contains(" up=false\n"), "{text}");
    assert!(text.ends_with("unusable: it is on holiday\n"), "{text}");

    places[2].set("2", Presence::Present(1));
    until(|| !call().is_err_and(|error| error.cause().contains("holiday")));
    call().unwrap();
}

#[test]
fn a_request_outlasts_all_servers_but_one() {
    let place = |index| {
        let occupant = (format!("{index}"), Presence::Present(0)).into();
        Arc::new(Place { device: Hard::new(64), occupant })
    };
    let places = Vec::from_iter((0..8).map(place));
    let devices = places.iter().map(|place| Device::Queue(place.clone()));
    let builder = Engine::builder().policy(policy::OnDevice::new("0"));
    let session = session(devices.fold(builder, EngineBuilder::driver));
    places[..7].iter().for_each(|place| place.device.script().misdeed = Some(Misdeed::Vanishes));
    session.call((), &[1], &mut [0]).unwrap();
    assert!(session.engine().stats().by_driver()[0].1.fallbacks.total() >= 7);
}

#[test]
fn a_server_s_error_is_not_final_because_it_has_gone_since() {
    let (places, session) = places(Engine::builder().policy(policy::OnDevice::new("2")));
    places[6].set("6", Presence::Present(1));
    until(|| run(&session, 1).len() < requests(&session).len());
    session.engine().set_policy(policy::OnDevice::new("6"));
    run(&session, 1).iter().for_each(assert_right);
    session.engine().set_policy(policy::OnDevice::new("2"));

    places[2].device.script().misdeed = Some(Misdeed::IsUnavailable);
    let mut late = session.channel(1).unwrap();
    late.submit(request(0)).unwrap();
    // This channel reaps the other's error too, and leaves it in that one's mailbox.
    run(&session, 1).iter().for_each(assert_right);
    places[2].device.script().misdeed = Some(Misdeed::Vanishes);
    run(&session, 1).iter().for_each(assert_right);
    assert_right(&drain(&mut late)[0]);
}
