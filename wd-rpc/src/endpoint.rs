//! Where a call goes.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use wd_core::{Result, link::Uri};

/// One context of a node that listens. Clones are cheap.
#[derive(Clone)]
pub struct Endpoint {
    node: Arc<Address>,
    tag: u8,
}

struct Address {
    uri: Uri,
    is_dead: AtomicBool,
}

impl Endpoint {
    /// Context 0 of the node at `uri`. Nothing is connected until the first call.
    pub fn new(uri: &str) -> Result<Self> {
        Ok(Self { node: Arc::new(Address { uri: uri.parse()?, is_dead: false.into() }), tag: 0 })
    }

    /// Another context of the same node.
    #[must_use]
    pub fn with_tag(&self, tag: u8) -> Self {
        Self { node: self.node.clone(), tag }
    }

    /// The node's address.
    pub fn uri(&self) -> &Uri {
        &self.node.uri
    }

    /// The context's number.
    pub fn tag(&self) -> u8 {
        self.tag
    }

    /// Whether its link has failed or a call to it has timed out, with no answer since. Clones share
    /// this, whatever their tag. Calls to it are still tried.
    pub fn is_dead(&self) -> bool {
        self.node.is_dead.load(Relaxed)
    }

    pub(crate) fn set_dead(&self, is_dead: bool) {
        if self.is_dead() != is_dead {
            self.node.is_dead.store(is_dead, Relaxed);
            log::info!(target: "grp", "{} is {}", self.uri(), if is_dead { "dead" } else { "back" });
        }
    }
}

impl PartialEq for Endpoint {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.tag == other.tag && (Arc::ptr_eq(&self.node, &other.node) || self.uri() == other.uri())
    }
}

impl Eq for Endpoint {}

impl Hash for Endpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.uri(), self.tag).hash(state);
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint({}, tag {})", self.uri(), self.tag)
    }
}
