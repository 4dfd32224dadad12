//! The messages between a parent and its child in a collective call.

use serde::{Deserialize, Serialize};
use wd_core::Error;

use crate::{BulkHandle, Rank};

/// What all the requests of one call have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) id: u128,
    /// The group's name and version.
    pub(super) group: Option<(String, u64)>,
    pub(super) input: Vec<u8>,
    pub(super) payload_len: Option<usize>,
}

/// The format version of a request and its report. The opcode's version belongs to the program, so
/// it cannot serve for this. A member that does not know the layout runs nothing, and fails the
/// request as corrupt.
#[derive(Serialize, Deserialize)]
pub(super) enum Layout {
    First,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RelayRequest {
    pub(super) layout: Layout,
    pub(super) header: Header,
    /// For how much longer the call may be repeated.
    pub(super) milliseconds: u32,
    pub(super) payload: Option<BulkHandle>,
    /// The receiver and its subtree, depth first.
    pub(super) nodes: Vec<TreeNode>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TreeNode {
    pub(super) rank: Rank,
    pub(super) uri: String,
    pub(super) tag: u8,
    pub(super) span: usize,
}

/// Every node of the request is either in the aggregate or among the failures.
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
        // Leave out the prefix that names the peer, because the caller adds its own.
        let cause = if error.is_from_peer() { error.reason() } else { error.cause() };
        let cause = cause.chars().take(300).collect();
        Self { code: error.kind().code(), cause, is_dead: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{decode, encode};

    #[test]
    fn the_first_layout_never_changes() {
        let (group, input) = (Some(("g".into(), 2)), vec![200]);
        let header = Header { id: 300, group, input, payload_len: Some(5) };
        let nodes = vec![TreeNode { rank: 8, uri: "u".into(), tag: 9, span: 1 }];
        let payload = Some(BulkHandle { key: 7 });
        let request =
            RelayRequest { layout: Layout::First, header, milliseconds: 6, payload, nodes };
        let mut bytes = [0, 0xac, 2, 1, 1, b'g', 2, 1, 200, 1, 5, 6, 1, 7, 1, 8, 1, b'u', 9, 1];
        assert_eq!(encode(&request, 99).unwrap()[..], bytes);
        assert!(decode::<RelayRequest>(&bytes).is_ok());
        bytes[0] = 1;
        assert!(decode::<RelayRequest>(&bytes).is_err());

        let failure = Failure { code: 7, cause: "x".into(), is_dead: true };
        let report = Report { aggregate: Some(4_u8), failures: vec![(3, failure)] };
        assert_eq!(encode(&report, 99).unwrap()[..], [1, 4, 1, 3, 7, 1, b'x', 1]);
    }
}
