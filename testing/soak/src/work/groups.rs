//! Small groups that form, and lose a member by a crash or by its leaving.

use std::{
    thread,
    time::{Duration, Instant},
};

use wd_rpc::{MemberState, Membership};

use super::SoakWorker;
use crate::{
    check::{SoakResult, require},
    testbed::{LONG_TIMEOUT, new_shm_uri, service},
};

const PERIOD: Duration = Duration::from_millis(100);

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let (uris, mut members) = ([(); 3].map(|()| new_shm_uri()), Vec::new());
    for uri in &uris {
        let node = service::start(&worker.testbed.network, uri)?;
        let membership = Membership::builder().period(PERIOD).start(&node)?;
        membership.seek([&uris[0]])?;
        members.push((membership, node));
    }
    members.iter().try_for_each(|(membership, _)| until_alive_are(membership, &uris))?;
    let (last, node) = members.pop().ok_or("there are three")?;
    if worker.rng.bool() {
        last.leave();
    }
    drop((last, node));
    members.iter().try_for_each(|(membership, _)| until_alive_are(membership, &uris[..2]))?;
    worker.stats.pass(0);
    Ok(())
}

/// Waits until the member holds exactly these to be alive, and suspects nobody.
fn until_alive_are(membership: &Membership, uris: &[String]) -> SoakResult {
    let start = Instant::now();
    loop {
        let mut known = membership.members();
        known.retain(|member| member.state != MemberState::Dead);
        let is_right = |member: &wd_rpc::Member| {
            member.state == MemberState::Alive && uris.contains(&member.uri.to_string())
        };
        if known.len() == uris.len() && known.iter().all(is_right) {
            return Ok(());
        }
        require(start.elapsed() < LONG_TIMEOUT, "a group did not agree on its members")?;
        thread::sleep(PERIOD / 2);
    }
}
