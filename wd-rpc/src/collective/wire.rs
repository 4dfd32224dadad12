//! What a parent and its child say to each other.

use serde::{Deserialize, Serialize};
use wd_core::Error;

use crate::{BulkHandle, Rank};

/// What all the requests of one call have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) id: u128,
    /// Its name and version.
    pub(super) group: Option<(String, u64)>,
    pub(super) input: Vec<u8>,
    pub(super) payload_len: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) header: Header,
    /// For how much longer the call may be repeated.
    pub(super) milliseconds: u32,
    pub(super) payload: Option<BulkHandle>,
    /// The receiver and its subtree, depth first.
    pub(super) places: Vec<Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) rank: Rank,
    pub(super) uri: String,
    pub(super) tag: u8,
    pub(super) span: usize,
}

/// Every place of the order is either in the aggregate or among the failures.
#[derive(Serialize, Deserialize)]
pub(super) struct Report<O> {
    pub(super) aggregate: Option<O>,
    pub(super) failures: Vec<(usize, Failure)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) code: u8,
    pub(super) cause: String,
    /// Whether its parent found it dead.
    pub(super) is_dead: bool,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let cause = error.cause().chars().take(300).collect();
        Self { code: error.kind().code(), cause, is_dead: false }
    }
}
