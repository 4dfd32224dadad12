//! A thread's own node, which tells a lost call from a slow one.

use std::{
    collections::HashMap,
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use serde_bytes::ByteBuf;
use wd_rpc::{Call, Context, Endpoint, Error, ErrorKind, Message, Node, Request, Result};

use crate::{
    check::{SoakResult, require},
    testbed::{
        Testbed, points,
        service::{ECHO, NUMBERS_PER_CALLER},
    },
};

const PROBE_AFTER: Duration = Duration::from_millis(200);

pub struct Client {
    node: Node,
    pub context: Context,
    number: u64,
    /// For the URI of each long-lived server, the value of `Testbed::disconnects` when its connection last
    /// worked.
    last_connected_at: HashMap<String, u64>,
}

/// The fault counters at the start of a scenario.
#[derive(Clone, Copy)]
pub struct FaultSnapshot {
    disconnects: u64,
    losses: u64,
}

impl FaultSnapshot {
    pub fn now(testbed: &Testbed) -> Self {
        Self { disconnects: testbed.disconnects(), losses: points::firings(&points::DROP_CALL) }
    }
}

impl Client {
    pub fn new(testbed: &Testbed) -> SoakResult<Self> {
        static CALLERS: AtomicU64 = AtomicU64::new(0);
        let node = Self::node(testbed)?;
        let number = CALLERS.fetch_add(1, Relaxed) * NUMBERS_PER_CALLER;
        let last_connected_at =
            testbed.endpoints.iter().map(|it| (it.uri().to_string(), 0)).collect();
        Ok(Self { context: node.context(0), node, number, last_connected_at })
    }

    pub fn node(testbed: &Testbed) -> Result<Node> {
        Node::builder().network(&testbed.network).build()
    }

    pub fn replace_node(&mut self, node: Node) -> Node {
        self.context = node.context(0);
        mem::replace(&mut self.node, node)
    }

    pub fn echo<'a>(&'a mut self, endpoint: &'a Endpoint, bytes: &[u8]) -> Request<'a, ByteBuf> {
        self.number += 1;
        self.context.request(endpoint, ECHO, &(self.number, ByteBuf::from(bytes)))
    }

    /// The call's result, or `None` if a fault point has lost it. An endpoint answers in order, so a
    /// call is lost for certain once a later one is answered.
    pub fn wait<O: Message>(
        &mut self,
        mut call: Call<O>,
        endpoint: &Endpoint,
        snapshot: FaultSnapshot,
    ) -> SoakResult<Option<Result<O>>> {
        let mut is_overtaken = false;
        loop {
            if let Some(result) = call.wait_timeout(PROBE_AFTER) {
                return Ok(Some(result));
            }
            if is_overtaken {
                let has_fired = points::firings(&points::DROP_CALL) > snapshot.losses;
                return require(has_fired, "a call was lost, and no fault did it").map(|()| None);
            }
            is_overtaken = self.echo(endpoint, &[]).timeout(PROBE_AFTER * 5).call().is_ok();
        }
    }

    /// Records that the connection has worked throughout a scenario that began at `snapshot`.
    pub fn note_connected(&mut self, endpoint: &Endpoint, snapshot: FaultSnapshot) {
        if let Some(disconnects) = self.last_connected_at.get_mut(&endpoint.uri().to_string()) {
            *disconnects = snapshot.disconnects;
        }
    }

    /// Whether a fault may have broken the connection since it was last known to work.
    pub fn is_expected_disconnect(
        &self,
        testbed: &Testbed,
        endpoint: &Endpoint,
        error: &Error,
    ) -> bool {
        use ErrorKind::{Cancelled, Unavailable, Unreachable};
        let now = testbed.disconnects();
        matches!(error.kind(), Unreachable | Unavailable | Cancelled)
            && (now % 2 == 1
                || now
                    > self.last_connected_at.get(&endpoint.uri().to_string()).copied().unwrap_or(0))
    }
}
