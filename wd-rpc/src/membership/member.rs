//! A group's members as programs see them, from inside or outside.

use std::{fmt, sync::mpsc, time::Duration};

use wd_core::{Error, ErrorKind, Result, link::Uri};

use super::{
    MAX_SEEDS_AT_ONCE,
    address::is_wildcard,
    wire::{LIST, Status, Update},
};
use crate::{Context, Endpoint};

/// A member of a group, as one of its members sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Where the others reach it.
    pub uri: Uri,
    /// What is known of it.
    pub state: MemberState,
}

/// What is known of a [`Member`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemberState {
    /// It answers.
    Alive,
    /// It has missed a probe, and has some seconds to object.
    Suspect,
    /// It did not object. It is alive again as soon as it answers.
    Dead,
    /// It has left. Only [`on_change`](super::MembershipBuilder::on_change) reports this: lists
    /// leave such a member out.
    Left,
}

impl Member {
    pub(super) fn new(uri: &str, status: Status) -> Option<Self> {
        let state = match status {
            Status::Alive => MemberState::Alive,
            Status::Suspect => MemberState::Suspect,
            Status::Dead => MemberState::Dead,
            Status::Left => MemberState::Left,
        };
        Some(Self { uri: uri.parse().ok()?, state })
    }

    /// Whether it is alive or only suspect, and so worth calling.
    pub fn is_live(&self) -> bool {
        matches!(self.state, MemberState::Alive | MemberState::Suspect)
    }
}

impl fmt::Display for MemberState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Alive => "alive",
            Self::Suspect => "suspect",
            Self::Dead => "dead",
            Self::Left => "left",
        })
    }
}

/// Those that have not left, each once, in the order of their URIs.
pub(super) fn sorted(mut updates: Vec<Update<String>>) -> Vec<Member> {
    updates.sort_by(|a, b| (&a.member, b.record).cmp(&(&b.member, a.record)));
    updates.dedup_by(|a, b| a.member == b.member);
    let members = updates.iter().filter_map(|it| Member::new(&it.member, it.record.status));
    members.filter(|member| member.state != MemberState::Left).collect()
}

impl Context {
    /// The group of the [member](super::Membership) at `endpoint`, as that one sees it, in the order
    /// of the URIs. The caller need not be a member. `timeout` holds for each 512 members.
    pub fn members(&self, endpoint: &Endpoint, timeout: Duration) -> Result<Vec<Member>> {
        let mut updates = self.fetch_list(endpoint, timeout)?;
        // A member that listens on all interfaces has no name until another has called it.
        if is_wildcard(&updates[0].member) {
            updates[0].member = endpoint.uri().to_string();
        }
        Ok(sorted(updates))
    }

    /// Like [`members`](Self::members), from the first of `seeds` that answers, which it returns too.
    /// It asks 64 at a time, and starts the [background thread](Self::run_in_background).
    pub fn members_from_any(
        &self,
        seeds: &[Endpoint],
        timeout: Duration,
    ) -> Result<(Endpoint, Vec<Member>)> {
        self.run_in_background()?;
        let mut failures = Vec::new();
        for seeds in seeds.chunks(MAX_SEEDS_AT_ONCE) {
            let (sender, answers) = mpsc::channel();
            for seed in seeds {
                // The page past the end is empty, and only shows who answers.
                let request = self.request(seed, LIST, &u32::MAX).timeout(timeout);
                let (sender, seed) = (sender.clone(), seed.clone());
                request.then(move |page| drop(sender.send((seed, page))))?;
            }
            drop(sender);
            for (seed, page) in answers {
                match page.and_then(|_| self.members(&seed, timeout)) {
                    Ok(members) => return Ok((seed, members)),
                    Err(error) => failures.push(error.about(seed.uri())),
                }
            }
        }
        let causes = Vec::from_iter(failures.iter().take(8).map(Error::cause)).join("; ");
        let message = format!("no member of the group answers: {causes}");
        Err(Error::with_message(ErrorKind::Unreachable, message))
    }

    /// The list is never empty.
    pub(super) fn fetch_list(
        &self,
        endpoint: &Endpoint,
        timeout: Duration,
    ) -> Result<Vec<Update<String>>> {
        let (mut updates, mut next) = (Vec::new(), Some(0));
        while let Some(offset) = next {
            let page = self.request(endpoint, LIST, &offset).timeout(timeout).call()?;
            next = page.check(offset).map_err(|error| error.about(endpoint.uri()))?;
            updates.extend(page.updates);
        }
        Ok(updates)
    }
}
