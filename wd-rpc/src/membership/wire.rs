//! The messages between members. A change to any type needs a new version.

use serde::{Deserialize, Serialize};
use wd_core::{Error, ErrorKind, Result, link::Uri};

use crate::Procedure;

pub(crate) const BASE: u8 = 0xfe;

type UriGossip = Gossip<String>;

/// Exchanges gossip. Like the next two, it begins with the URI that the caller has called.
pub(super) const PING: Procedure<(String, UriGossip), UriGossip> = Procedure::new(BASE, 1, 0);
/// Has the callee ping a third member, and say whether that answered.
pub(super) const PING_FOR: Procedure<(String, UriGossip, String), (UriGossip, bool)> =
    Procedure::new(BASE, 1, 1);
/// Has the callee ping the caller's URI, which makes that a member. It answers with its own.
pub(super) const JOIN: Procedure<(String, String), String> = Procedure::new(BASE, 1, 2);
/// Lists the members from an offset. The callee is the first.
pub(super) const LIST: Procedure<u32, Page> = Procedure::new(BASE, 1, 3);

pub(super) const MAX_MEMBERS: usize = 16_384;
pub(super) const UPDATES_PER_MESSAGE: usize = 8;
/// The longest URI with its record.
pub(super) const MAX_UPDATE_LEN: usize = 320;
pub(super) const MAX_PAGE_LEN: usize = 512;

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Status {
    Alive,
    Suspect,
    Dead,
    Left,
}

/// Of two records of one member, the greater holds. Only that member raises its incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) incarnation: u64,
    pub(super) status: Status,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Update<A> {
    pub(super) member: A,
    pub(super) record: Record,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Gossip<A> {
    pub(super) sender: Update<A>,
    /// How many others the sender holds to be alive or suspect.
    pub(super) live_count: u32,
    /// An array, so that decoding a longer list stops at once.
    pub(super) updates: [Option<Update<A>>; UPDATES_PER_MESSAGE],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    pub(super) updates: Vec<Update<String>>,
    pub(super) has_more: bool,
}

impl Record {
    pub(super) fn is_live(self) -> bool {
        self.status <= Status::Suspect
    }

    pub(super) fn with(self, status: Status) -> Self {
        Self { status, ..self }
    }
}

impl Gossip<String> {
    pub(super) fn check(&self) -> Result<()> {
        let mut updates = self.updates.iter().flatten().chain([&self.sender]);
        updates.try_for_each(|update| check_uri(&update.member))
    }
}

impl Page {
    /// Returns the offset of the next page, if there is one.
    pub(super) fn check(&self, offset: u32) -> Result<Option<u32>> {
        let (len, end) = (self.updates.len(), offset as usize + self.updates.len());
        if len > MAX_PAGE_LEN || end > MAX_MEMBERS || (len == 0 && (self.has_more || offset == 0)) {
            return Err(Error::new(ErrorKind::Corrupt, "the list of members is malformed"));
        }
        self.updates.iter().try_for_each(|update| check_uri(&update.member))?;
        Ok(self.has_more.then_some(end as u32))
    }
}

/// Members are compared as text, so a URI must be in its one tidy form.
pub(super) fn check_uri(text: &str) -> Result<()> {
    if text.len() < MAX_UPDATE_LEN && text.parse::<Uri>().is_ok_and(|uri| uri.to_string() == text) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Corrupt, "the gossip names a member by a malformed URI"))
}
