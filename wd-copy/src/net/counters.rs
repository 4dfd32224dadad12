//! What a network's connections have carried.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use wd_core::{ForkCheck, wait::lock::Mutex};

/// The totals of all of a network's connections, past and present. Bytes are counted before encryption.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LinkCounters {
    /// Connections that have been made or accepted.
    pub connections_opened: u64,
    /// Those that are still open.
    pub connections_open: u64,
    /// Callers that a listener has not admitted.
    pub failed_handshakes: u64,
    /// Messages, such as calls and replies.
    pub messages_sent: u64,
    /// As above.
    pub messages_received: u64,
    /// Of messages, and of the chunks that peers were offered.
    pub bytes_sent: u64,
    /// Of messages, and of the chunks that were announced by peers.
    pub bytes_received: u64,
}

#[derive(Default)]
pub(super) struct Meters(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// The traffic in here is that of closed connections.
    totals: LinkCounters,
    open: HashMap<u64, Arc<Traffic>>,
}

/// Only its connection writes it, so counting needs no locked instruction.
#[derive(Default)]
struct Traffic {
    sent: [AtomicU64; 2],
    received: [AtomicU64; 2],
}

/// One connection's share.
#[derive(Default)]
pub(crate) struct Meter {
    traffic: Arc<Traffic>,
    id: u64,
    registry: Arc<Mutex<Registry>>,
    fork: ForkCheck,
}

impl Meters {
    pub(super) fn open(&self) -> Meter {
        let (mut registry, traffic) = (self.0.lock(), Arc::<Traffic>::default());
        registry.totals.connections_opened += 1;
        let id = registry.totals.connections_opened;
        registry.open.insert(id, traffic.clone());
        Meter { traffic, id, registry: self.0.clone(), fork: ForkCheck::new() }
    }

    pub(super) fn note_failed_handshake(&self) {
        self.0.lock().totals.failed_handshakes += 1;
    }

    pub(super) fn read(&self) -> LinkCounters {
        let registry = self.0.lock();
        let mut totals =
            LinkCounters { connections_open: registry.open.len() as u64, ..registry.totals };
        registry.open.values().for_each(|traffic| traffic.add_to(&mut totals));
        totals
    }
}

impl Traffic {
    fn add_to(&self, totals: &mut LinkCounters) {
        totals.messages_sent += self.sent[0].load(Relaxed);
        totals.bytes_sent += self.sent[1].load(Relaxed);
        totals.messages_received += self.received[0].load(Relaxed);
        totals.bytes_received += self.received[1].load(Relaxed);
    }
}

impl Meter {
    #[inline]
    pub(crate) fn add_sent(&self, messages: u64, bytes: u64) {
        add(&self.traffic.sent, [messages, bytes]);
    }

    #[inline]
    pub(crate) fn add_received(&self, messages: u64, bytes: u64) {
        add(&self.traffic.received, [messages, bytes]);
    }
}

#[inline]
fn add(counts: &[AtomicU64; 2], amounts: [u64; 2]) {
    for (count, amount) in counts.iter().zip(amounts) {
        count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // The parent may have held the lock.
        if !self.fork.is_forked_child() {
            let registry = &mut *self.registry.lock();
            registry.open.remove(&self.id);
            self.traffic.add_to(&mut registry.totals);
        }
    }
}
