//! The procedures that a node serves.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    mem,
    sync::{Arc, atomic::AtomicBool},
};

use wd_core::wait::lock::RwLock;
use wd_core::{Error, ErrorKind, Result};

use crate::{Message, Opcode, Procedure, Reply, frame, reply::PendingReply};

/// The built-in procedure that lists the served versions of a protocol base.
pub(crate) const VERSIONS: Procedure<u8, Vec<u8>> = Procedure::new(0xff, 1, 0);

type HandlerFn = dyn Fn(&[u8], PendingReply) + Send + Sync;

pub(crate) struct Handler {
    pub(crate) run: Box<HandlerFn>,
    /// Whether its last run was quick. If so, earlier replies are not flushed before it runs, and
    /// share a flush with its reply.
    pub(crate) is_quick: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Handlers(RwLock<BTreeMap<Opcode, Arc<Handler>>>);

impl Handlers {
    pub(crate) fn add<I: Message, O: Message>(
        &self,
        procedure: Procedure<I, O>,
        handler: impl Fn(I, Reply<O>) + Send + Sync + 'static,
    ) -> Result<()> {
        let run = move |body: &[u8], pending: PendingReply| match frame::decode(body) {
            Ok(input) => handler(input, Reply::new(pending)),
            Err(error) => pending.send(Err(error)),
        };
        let mut all = self.0.write();
        let Entry::Vacant(entry) = all.entry(procedure.opcode()) else {
            let message = format!("the opcode {} has a handler already", procedure.opcode());
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        };
        entry.insert(Arc::new(Handler { run: Box::new(run), is_quick: false.into() }));
        Ok(())
    }

    #[inline]
    pub(crate) fn get(&self, opcode: Opcode) -> Option<Arc<Handler>> {
        self.0.read().get(&opcode).cloned()
    }

    pub(crate) fn versions(&self, base: u8) -> Vec<u8> {
        let all = self.0.read();
        let mut versions: Vec<_> =
            all.keys().filter(|opcode| opcode.base == base).map(|opcode| opcode.version).collect();
        versions.dedup();
        versions
    }

    pub(crate) fn clear(&self) {
        // They are dropped with no lock held.
        let _handlers = mem::take(&mut *self.0.write());
    }
}
