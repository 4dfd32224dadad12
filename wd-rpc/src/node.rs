//! A process's part in RPC: its handlers, its address and its contexts.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use wd_copy::Network;
use wd_core::wait::lock::Mutex;
use wd_core::{ForkCheck, Result, link::Uri};

use crate::{
    Context, Message, NodeBuilder, Procedure, Reply,
    accepting::AcceptThread,
    builder::Settings,
    bulk::BulkPeers,
    collective::Collectives,
    context,
    handlers::{Handlers, VERSIONS},
};

/// Handlers, an address if it listens, and [`Context`]s. Clones share them. It shuts down when its last
/// clone and context are gone. A forked child cannot use it.
#[derive(Clone)]
pub struct Node(Arc<NodeOwner>);

/// Shuts the node down when it is dropped. The node's own threads do not hold one, or it would
/// never be dropped.
pub(crate) struct NodeOwner {
    common: Arc<NodeShared>,
    contexts: Vec<Arc<context::Shared>>,
    accepting: Mutex<Option<AcceptThread>>,
    fork: ForkCheck,
}

/// What a node's contexts share.
pub(crate) struct NodeShared {
    pub(crate) settings: Settings,
    pub(crate) network: Network,
    pub(crate) uri: Option<Uri>,
    pub(crate) handlers: Handlers,
    pub(crate) peers: BulkPeers,
    pub(crate) collectives: Collectives,
    pub(crate) is_draining: AtomicBool,
}

impl Node {
    /// Starts from the defaults, whatever the environment says.
    pub fn builder() -> NodeBuilder {
        NodeBuilder::new()
    }

    pub(crate) fn start(settings: Settings, network: Network, uri: Option<&str>) -> Result<Self> {
        let listener = uri.map(|uri| network.listen(uri)).transpose()?;
        let (handlers, peers, collectives, is_draining) = Default::default();
        let (uri, tags) = (listener.as_ref().map(|listener| listener.uri()), 0..settings.contexts);
        let common = Arc::new(NodeShared {
            settings,
            network,
            uri,
            handlers,
            peers,
            collectives,
            is_draining,
        });
        common.handlers.add(VERSIONS, |base, reply| {
            let versions = reply.context().common().handlers.versions(base);
            reply.send(&versions);
        })?;
        let contexts = tags.map(|tag| context::Shared::new(common.clone(), tag as u8));
        let contexts = contexts.collect::<Result<Vec<_>>>()?;
        let accepting = listener
            .map(|listener| AcceptThread::start(listener, common.clone(), contexts.clone()));
        let accepting = Mutex::new(accepting.transpose()?);
        Ok(Self(Arc::new(NodeOwner { common, contexts, accepting, fork: ForkCheck::new() })))
    }

    /// The address at which it listens, with the real port if it was asked for port 0.
    pub fn uri(&self) -> Option<&Uri> {
        self.0.common.uri.as_ref()
    }

    /// The context with this tag.
    ///
    /// # Panics
    /// If it was built with fewer [contexts](NodeBuilder::contexts).
    pub fn context(&self, tag: u8) -> Context {
        Context::new(self.0.contexts[usize::from(tag)].clone(), Some(self.0.clone()))
    }

    /// All its contexts, in order of their tags.
    pub fn contexts(&self) -> impl ExactSizeIterator<Item = Context> {
        self.0.contexts.iter().map(|shared| Context::new(shared.clone(), Some(self.0.clone())))
    }

    /// How many connections for calls it serves, without those of its group's other
    /// [members](crate::Membership).
    pub fn clients(&self) -> usize {
        self.contexts().map(|context| context.count_clients()).sum()
    }

    /// Its network.
    pub fn network(&self) -> &Network {
        &self.0.common.network
    }

    /// Serves `procedure` on every context. The handler runs on a thread that drives the context. It
    /// may keep the [`Reply`], and answer later from any thread.
    ///
    /// A handler that holds this node or one of its contexts keeps it running until
    /// [`shut_down`](Self::shut_down); [`Reply::context`] does not.
    ///
    /// # Errors
    /// The opcode has a handler already.
    pub fn register<I: Message, O: Message>(
        &self,
        procedure: Procedure<I, O>,
        handler: impl Fn(I, Reply<O>) + Send + Sync + 'static,
    ) -> Result<()> {
        self.0.common.handlers.add(procedure, handler)
    }

    /// Stops listening, and refuses further calls as unreachable. Those that have been accepted go on:
    /// [`Context::flush`] waits for them.
    pub fn drain(&self) {
        self.0.drain();
    }

    /// Closes every connection. Its unfinished calls fail as cancelled, and their callbacks run now.
    pub fn shut_down(&self) {
        self.0.shut_down();
    }
}

impl NodeOwner {
    fn drain(&self) {
        self.common.is_draining.store(true, Relaxed);
        let accepting = self.accepting.lock().take();
        accepting.into_iter().for_each(AcceptThread::stop);
    }

    fn shut_down(&self) {
        self.drain();
        self.contexts.iter().for_each(|context| context.close());
        self.common.handlers.clear();
        self.common.peers.clear();
    }
}

impl Drop for NodeOwner {
    fn drop(&mut self) {
        if !self.fork.is_forked_child() {
            self.shut_down();
        } else {
            std::mem::forget((self.contexts.clone(), self.accepting.get_mut().take()));
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.uri()).field(&self.0.common.settings).finish()
    }
}
