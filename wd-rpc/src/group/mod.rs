//! Groups: nodes that are known by rank.

mod attach;
mod ownership;
mod snapshot;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Arc, Weak},
};

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result};

pub use self::{attach::Listing, snapshot::Snapshot};
use crate::Endpoint;

/// A member's number within its group. Ranks need not be consecutive.
pub type Rank = u32;

const MAX_NAME_LEN: usize = 63;

/// A named set of nodes, as this process knows it. Clones share it. Changes are not sent to the members:
/// each process makes them for itself.
#[derive(Clone)]
pub struct Group(Arc<Shared>);

struct Shared {
    name: String,
    mapping: Option<ParentMapping>,
    state: Mutex<State>,
}

/// Where a subgroup's members come from.
struct ParentMapping {
    parent: Group,
    parent_ranks: Vec<Rank>,
    own_ranks: HashMap<Rank, Rank>,
}

#[derive(Default)]
struct State {
    version: u64,
    members: BTreeMap<Rank, Endpoint>,
    /// Made on demand, so that a series of changes does not copy the members each time.
    snapshot: Option<Arc<Snapshot>>,
    subgroups: Vec<Weak<Shared>>,
}

impl Group {
    /// An empty group of version 0.
    ///
    /// # Errors
    /// The name is not 1 to 63 printable ASCII characters, or has a quote, a backslash or a semicolon.
    pub fn new(name: &str) -> Result<Self> {
        Self::with(name, None, State::default())
    }

    fn with(name: &str, mapping: Option<ParentMapping>, state: State) -> Result<Self> {
        check_name(name)?;
        Ok(Self(Arc::new(Shared { name: name.into(), mapping, state: Mutex::new(state) })))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A number that rises by one with each member that is added or removed.
    pub fn version(&self) -> u64 {
        self.0.state.lock().version
    }

    /// Sets the version, so that processes that reached the same members in different ways agree.
    pub fn set_version(&self, version: u64) {
        let mut state = self.0.state.lock();
        (state.version, state.snapshot) = (version, None);
    }

    /// Adds the node at `uri`.
    ///
    /// # Errors
    /// The rank is taken, the URI is bad, or this is a subgroup, whose members are its parent's.
    pub fn add(&self, rank: Rank, uri: &str) -> Result<()> {
        if self.0.mapping.is_some() {
            return Err(self.invalid("a subgroup cannot grow; make a new one"));
        }
        let endpoint = Endpoint::new(uri)?;
        let mut state = self.0.state.lock();
        if state.members.contains_key(&rank) {
            return Err(self.invalid(format_args!("rank {rank} is a member already")));
        }
        log::debug!(target: "grp", "{}: rank {rank} is {}", self.name(), endpoint.uri());
        state.members.insert(rank, endpoint);
        state.bump_version();
        Ok(())
    }

    /// Removes a member, from the subgroups too. The others keep their ranks.
    ///
    /// # Errors
    /// There is no such member.
    pub fn remove(&self, rank: Rank) -> Result<()> {
        let mut state = self.0.state.lock();
        state.members.remove(&rank).ok_or_else(|| self.no_member(rank))?;
        state.bump_version();
        log::debug!(target: "grp", "{}: rank {rank} is removed", self.name());
        for subgroup in state.subgroups.iter().filter_map(Weak::upgrade).map(Self) {
            if let Some(rank) = subgroup.rank_from_parent(rank) {
                // It can only fail if another thread has just done the same.
                let _ = subgroup.remove(rank);
            }
        }
        Ok(())
    }

    /// The members' ranks, in rising order.
    pub fn ranks(&self) -> Vec<Rank> {
        self.snapshot().ranks().to_vec()
    }

    /// A member's context 0. It is always a clone of the same endpoint, so calls to it keep
    /// [`dead_ranks`](Self::dead_ranks) up to date.
    pub fn endpoint(&self, rank: Rank) -> Option<Endpoint> {
        self.0.state.lock().members.get(&rank).cloned()
    }

    /// The members that are [dead](Endpoint::is_dead), in rising order. They stay members.
    pub fn dead_ranks(&self) -> Vec<Rank> {
        let snapshot = self.snapshot();
        snapshot.members().filter(|(_, member)| member.is_dead()).map(|(rank, _)| rank).collect()
    }

    /// The version and the members as they are now. Only the first one after a change is a copy.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        let State { version, members, snapshot, .. } = &mut *self.0.state.lock();
        snapshot.get_or_insert_with(|| Arc::new(Snapshot::new(*version, members))).clone()
    }

    /// A group of some members, numbered from 0 in the order given. Its version starts as their number.
    ///
    /// # Errors
    /// The name is bad, or a rank is repeated or no member's.
    pub fn subgroup(&self, name: &str, ranks: &[Rank]) -> Result<Self> {
        let mut state = self.0.state.lock();
        let (mut members, mut own_ranks) = (BTreeMap::new(), HashMap::new());
        for (own, &rank) in (0..).zip(ranks) {
            let endpoint = state.members.get(&rank).ok_or_else(|| self.no_member(rank))?;
            if own_ranks.insert(rank, own).is_some() {
                return Err(self.invalid(format_args!("rank {rank} is given twice")));
            }
            members.insert(own, endpoint.clone());
        }
        let mapping = ParentMapping { parent: self.clone(), parent_ranks: ranks.into(), own_ranks };
        let own_state = State { version: ranks.len() as u64, members, ..State::default() };
        let subgroup = Self::with(name, Some(mapping), own_state)?;
        state.subgroups.retain(|subgroup| subgroup.strong_count() > 0);
        state.subgroups.push(Arc::downgrade(&subgroup.0));
        Ok(subgroup)
    }

    /// The group that this is a subgroup of.
    pub fn parent(&self) -> Option<&Self> {
        self.0.mapping.as_ref().map(|mapping| &mapping.parent)
    }

    /// The parent's rank for a member of this subgroup.
    pub fn rank_in_parent(&self, rank: Rank) -> Option<Rank> {
        self.endpoint(rank)?;
        self.0.mapping.as_ref()?.parent_ranks.get(rank as usize).copied()
    }

    /// This subgroup's rank for a member of its parent.
    pub fn rank_from_parent(&self, parent_rank: Rank) -> Option<Rank> {
        let rank = *self.0.mapping.as_ref()?.own_ranks.get(&parent_rank)?;
        self.endpoint(rank).map(|_| rank)
    }

    fn no_member(&self, rank: Rank) -> Error {
        self.invalid(format_args!("rank {rank} is not a member"))
    }

    fn invalid(&self, why: impl fmt::Display) -> Error {
        Error::with_message(ErrorKind::InvalidSetting, format!("group {}: {why}", self.name()))
    }
}

impl State {
    fn bump_version(&mut self) {
        (self.version, self.snapshot) = (self.version.wrapping_add(1), None);
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |byte| matches!(byte, b' '..=b'~') && !b"'\"`\\;".contains(&byte);
    if (1..=MAX_NAME_LEN).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    let message = format!(
        "{:?} is no group name: use 1 to {MAX_NAME_LEN} printable ASCII characters, without quotes, \
         backslashes or semicolons",
        name.chars().take(MAX_NAME_LEN + 1).collect::<String>()
    );
    Err(Error::with_message(ErrorKind::InvalidSetting, message))
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.state.lock();
        write!(f, "Group({}, version {}, size {})", self.name(), state.version, state.members.len())
    }
}
