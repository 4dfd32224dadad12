//! Inspects and steers servers by collective calls, as `wd ctl` does.
//!
//! Every [`Server`](crate::Server) answers a [`Controller`]. Steering one needs its
//! network's control key, if it has one, and faults also need [`Control::allow_faults`].

mod faults;
mod policy;
mod serving;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wd_core::{Error, ErrorKind, Result};
use wd_rpc::{Collective, Context, Group, Message, Rank, Tree};

pub use self::{
    faults::{FaultChange, FaultRule},
    policy::NamedPolicy,
    serving::Control,
};

/// A collective whose aggregate is a list of each member's output. A change to its types needs a
/// new version.
type ControlCall<I, O> = Collective<I, Vec<(Rank, O)>>;

const DESCRIBE: ControlCall<(), Description> = control_call(0);
const STATISTICS: ControlCall<(), Statistics> = control_call(1);
const POLICY: ControlCall<String, ()> = control_call(2);
const FAULTS: ControlCall<FaultChange, ()> = control_call(3);

const fn control_call<I, O>(index: u16) -> ControlCall<I, O> {
    Collective::new(0xfc, 1, index, |mut some, more| {
        some.extend(more);
        some
    })
}

/// What each member that was asked has said, or why it failed.
pub type Answers<T> = BTreeMap<Rank, Result<T>>;

/// A server's process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    /// Its machine's name.
    pub host: String,
    /// Its process id.
    pub pid: u32,
    /// The policy that a controller has last switched it to.
    pub policy: Option<String>,
    /// Whether fault injection is on.
    pub injects_faults: bool,
}

/// What a server has done since it started.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statistics {
    /// One for each driver that has a context open.
    pub drivers: Vec<DriverTotals>,
}

/// The [totals](wd_sched::Totals) of one driver.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DriverTotals {
    /// The driver's name.
    pub driver: String,
    /// Requests that it answered, with success or not.
    pub requests: u64,
    /// Those answered with an error.
    pub errors: u64,
    /// Bytes read by the successful ones.
    pub bytes_in: u64,
    /// Bytes written by them.
    pub bytes_out: u64,
    /// Requests that were meant for it and went elsewhere.
    pub fallbacks: u64,
    /// How often one of its queues broke.
    pub resets: u64,
}

/// Asks a group of servers. A call is an error only if nothing could be sent.
#[derive(Clone, Debug)]
pub struct Controller {
    context: Context,
    group: Group,
    only: Option<Vec<Rank>>,
}

impl Controller {
    /// Asks every member, within the timeout of `context`'s node.
    pub fn new(context: &Context, group: &Group) -> Self {
        Self { context: context.clone(), group: group.clone(), only: None }
    }

    /// Asks only these members.
    #[must_use]
    pub fn only(self, ranks: &[Rank]) -> Self {
        Self { only: Some(ranks.into()), ..self }
    }

    /// Who the members are.
    pub fn list(&self) -> Result<Answers<Description>> {
        self.call_members(DESCRIBE, &(), None)
    }

    /// What they have done.
    pub fn stats(&self) -> Result<Answers<Statistics>> {
        self.call_members(STATISTICS, &(), None)
    }

    /// Switches their policy. Requests in flight stay where they are. A member that lacks the
    /// policy's device, node or context refuses.
    pub fn set_policy(&self, policy: &NamedPolicy) -> Result<Answers<()>> {
        // Call each member directly, because a relay would not have the control key.
        self.call_members(POLICY, &policy.to_string(), Some(Tree::Flat))
    }

    /// Changes their fault injection, if they allow it.
    pub fn change_faults(&self, change: &FaultChange) -> Result<Answers<()>> {
        // Call each member directly, because one with injected faults would be an unreliable relay.
        self.call_members(FAULTS, change, Some(Tree::Flat))
    }

    fn call_members<I: Message, O: Message + Send>(
        &self,
        collective: ControlCall<I, O>,
        input: &I,
        tree: Option<Tree>,
    ) -> Result<Answers<O>> {
        let mut request = self.context.collective(&self.group, collective, input);
        // Each member acts on its own, so it does not matter who else it takes to be in the group.
        request = request.any_version();
        if let Some(ranks) = &self.only {
            request = request.only(ranks);
        }
        if let Some(tree) = tree {
            request = request.tree(tree);
        }
        let outcome = request.call()?;
        let mut outputs = BTreeMap::from_iter(outcome.aggregate.unwrap_or_default());
        let missing = || Error::new(ErrorKind::Corrupt, "a relay has left its answer out");
        let answered = outcome
            .answered
            .into_iter()
            .map(|rank| (rank, outputs.remove(&rank).ok_or_else(missing)));
        Ok(answered
            .chain(outcome.failed.into_iter().map(|(rank, error)| (rank, Err(error))))
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::encoded;

    #[test]
    fn version_1_never_changes() {
        let opcodes = [DESCRIBE.opcode(), STATISTICS.opcode(), POLICY.opcode(), FAULTS.opcode()];
        assert_eq!(encoded(&opcodes), [0xfc, 1, 0, 0xfc, 1, 1, 0xfc, 1, 2, 0xfc, 1, 3]);
        let (host, policy) = ("h".into(), Some("p".into()));
        let description = Description { host, pid: 9, policy, injects_faults: false };
        assert_eq!(encoded(&description), [1, b'h', 9, 1, 1, b'p', 0]);
        let (driver, [requests, errors, bytes_in, bytes_out, fallbacks, resets]) =
            ("e".into(), [2, 3, 4, 5, 6, 7]);
        let totals =
            DriverTotals { driver, requests, errors, bytes_in, bytes_out, fallbacks, resets };
        assert_eq!(encoded(&Statistics { drivers: vec![totals] }), [1, 1, b'e', 2, 3, 4, 5, 6, 7]);

        let mut rule = FaultRule::new("p");
        (rule.probability, rule.interval, rule.max_faults) = ((2, 3), 4, 5);
        (rule.err_code, rule.argument) = (-4, Some("a".into()));
        let changes =
            [FaultChange::On, FaultChange::Off, FaultChange::Clear, FaultChange::Set(rule)];
        assert_eq!(encoded(&changes), [0, 1, 2, 3, 1, b'p', 2, 3, 4, 5, 7, 1, 1, b'a']);
    }
}
