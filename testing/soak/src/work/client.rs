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
    check::{Checked, require},
    world::{
        World, points,
        service::{ECHO, NUMBERS_PER_CALLER},
    },
};

const SUSPICIOUS: Duration = Duration::from_millis(200);

pub struct Client {
    node: Node,
    pub context: Context,
    number: u64,
    /// By the URI of each lasting server, `World::breaks` when its connection last worked.
    sound_at: HashMap<String, u64>,
}

/// The faults so far, as a scene begins.
#[derive(Clone, Copy)]
pub struct Mark {
    breaks: u64,
    losses: u64,
}

impl Mark {
    pub fn now(world: &World) -> Self {
        Self { breaks: world.breaks(), losses: points::firings(&points::LOSING) }
    }
}

impl Client {
    pub fn new(world: &World) -> Checked<Self> {
        static CALLERS: AtomicU64 = AtomicU64::new(0);
        let node = Self::node(world)?;
        let number = CALLERS.fetch_add(1, Relaxed) * NUMBERS_PER_CALLER;
        let sound_at = world.endpoints.iter().map(|it| (it.uri().to_string(), 0)).collect();
        Ok(Self { context: node.context(0), node, number, sound_at })
    }

    pub fn node(world: &World) -> Result<Node> {
        Node::builder().network(&world.network).build()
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
        mark: Mark,
    ) -> Checked<Option<Result<O>>> {
        let mut is_overtaken = false;
        loop {
            if let Some(result) = call.wait_timeout(SUSPICIOUS) {
                return Ok(Some(result));
            }
            if is_overtaken {
                let has_fired = points::firings(&points::LOSING) > mark.losses;
                return require(has_fired, "a call was lost, and no fault did it").map(|()| None);
            }
            is_overtaken = self.echo(endpoint, &[]).timeout(SUSPICIOUS * 5).call().is_ok();
        }
    }

    /// Notes that a whole scene, begun at `mark`, has met no broken connection.
    pub fn found_sound(&mut self, endpoint: &Endpoint, mark: Mark) {
        if let Some(breaks) = self.sound_at.get_mut(&endpoint.uri().to_string()) {
            *breaks = mark.breaks;
        }
    }

    /// Whether a fault may have broken the connection since it was last known to work.
    pub fn is_break(&self, world: &World, endpoint: &Endpoint, error: &Error) -> bool {
        use ErrorKind::{Cancelled, Unavailable, Unreachable};
        let now = world.breaks();
        matches!(error.kind(), Unreachable | Unavailable | Cancelled)
            && (now % 2 == 1
                || now > self.sound_at.get(&endpoint.uri().to_string()).copied().unwrap_or(0))
    }
}
