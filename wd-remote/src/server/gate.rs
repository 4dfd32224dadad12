//! Shares a bounded resource between clients: the one that has been served the fewest bytes goes next.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use futures_channel::oneshot;
use parking_lot::Mutex;
use wd_core::{Error, ErrorKind, Result};

/// What a request costs beside its bytes.
const OVERHEAD: u128 = 4096;
/// With this many waiting, only clients that have none waiting may add one.
const CROWD: usize = 8192;

pub(super) struct Gate {
    capacity: usize,
    per_client: usize,
    queue: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Only those that hold or await a pass.
    clients: HashMap<u128, Client>,
    held: usize,
    waiting: usize,
    /// What the last client to be let in had been served. Nobody counts as further behind, so being
    /// idle earns nothing.
    clock: u128,
}

#[derive(Default)]
struct Client {
    waiting: VecDeque<Waiter>,
    held: usize,
    served: u128,
}

struct Waiter {
    amount: usize,
    bytes: usize,
    turn: oneshot::Sender<Pass>,
}

/// A part of the resource, until it is dropped.
pub(super) struct Pass {
    gate: Arc<Gate>,
    client: u128,
    amount: usize,
}

impl Gate {
    pub(super) fn new(capacity: usize, per_client: usize, queue: usize) -> Arc<Self> {
        Arc::new(Self { capacity, per_client, queue, state: Mutex::default() })
    }

    /// Waits for `amount`, which is at least 1 and within both bounds, to work on `bytes`.
    pub(super) async fn enter(
        self: &Arc<Self>,
        client: u128,
        amount: usize,
        bytes: usize,
    ) -> Result<Pass> {
        let (turn, pass) = oneshot::channel();
        self.enqueue(client, Waiter { amount, bytes, turn })?;
        self.admit();
        Ok(pass.await.expect("a waiter leaves only with its pass"))
    }

    fn enqueue(&self, client: u128, waiter: Waiter) -> Result<()> {
        let state = &mut *self.state.lock();
        let own = &mut state.clients.entry(client).or_default().waiting;
        let is_crowded = state.waiting >= CROWD && !own.is_empty();
        if own.len() >= self.queue || is_crowded {
            let message = match is_crowded {
                true => format!("it is busy: {CROWD} requests are waiting"),
                false => format!("it is busy, and client_queue is {}", self.queue),
            };
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        own.push_back(waiter);
        state.waiting += 1;
        Ok(())
    }

    fn admit(self: &Arc<Self>) {
        while let Some((client, Waiter { amount, turn, .. })) = self.next() {
            // If nobody waits any more, dropping the pass gives it back.
            let _ = turn.send(Pass { gate: self.clone(), client, amount });
        }
    }

    fn next(&self) -> Option<(u128, Waiter)> {
        let state = &mut *self.state.lock();
        let ready = state.clients.iter_mut().filter(|(_, client)| {
            client.waiting.front().is_some_and(|next| next.amount <= self.per_client - client.held)
        });
        let (&id, client) = ready.min_by_key(|(_, client)| client.served)?;
        // Smaller ones do not overtake it, or it might wait for ever.
        let waiter =
            client.waiting.pop_front_if(|next| next.amount <= self.capacity - state.held)?;
        state.clock = state.clock.max(client.served);
        client.served = state.clock + waiter.bytes as u128 + OVERHEAD;
        client.held += waiter.amount;
        (state.held, state.waiting) = (state.held + waiter.amount, state.waiting - 1);
        Some((id, waiter))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        state.held -= self.amount;
        let client = state.clients.get_mut(&self.client).expect("it holds this pass");
        client.held -= self.amount;
        if client.held == 0 && client.waiting.is_empty() {
            state.clients.remove(&self.client);
        }
        drop(state);
        self.gate.admit();
    }
}
