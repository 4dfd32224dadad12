//! A semaphore with fair queueing between clients: the one that has been served the fewest bytes
//! goes next.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use futures_channel::oneshot;
use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result};

/// The fixed cost of a request, in bytes, which is added to its length.
const OVERHEAD: u128 = 4096;
/// Once this many requests wait in all, a client may add one only if it has none waiting.
const MAX_WAITING: usize = 8192;

pub(super) struct FairSemaphore {
    capacity: usize,
    per_client: usize,
    queue: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Only the clients that hold or wait for a permit.
    clients: HashMap<u128, Client>,
    held: usize,
    waiting: usize,
    /// Virtual time: the highest `served` at which any client was granted a permit. A client that
    /// is behind it is moved up to it, so being idle earns no credit.
    virtual_time: u128,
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
    grant: oneshot::Sender<Permit>,
}

/// A share of the semaphore, which is released on drop.
pub(super) struct Permit {
    semaphore: Arc<FairSemaphore>,
    client: u128,
    amount: usize,
}

impl FairSemaphore {
    pub(super) fn new(capacity: usize, per_client: usize, queue: usize) -> Arc<Self> {
        Arc::new(Self { capacity, per_client, queue, state: Mutex::default() })
    }

    /// Waits for `amount` units, and charges the client `bytes`. `amount` must be at least 1, and
    /// within both the total and the per-client limit.
    pub(super) async fn acquire(
        self: &Arc<Self>,
        client: u128,
        amount: usize,
        bytes: usize,
    ) -> Result<Permit> {
        let (grant, permit) = oneshot::channel();
        self.enqueue(client, Waiter { amount, bytes, grant })?;
        self.grant_permits();
        Ok(permit.await.expect("a waiter leaves only with its pass"))
    }

    pub(super) fn held(&self) -> usize {
        self.state.lock().held
    }

    pub(super) fn waiting(&self) -> usize {
        self.state.lock().waiting
    }

    fn enqueue(&self, client: u128, waiter: Waiter) -> Result<()> {
        let state = &mut *self.state.lock();
        let own = &mut state.clients.entry(client).or_default().waiting;
        let is_overloaded = state.waiting >= MAX_WAITING && !own.is_empty();
        if own.len() >= self.queue || is_overloaded {
            let message = match is_overloaded {
                true => format!("it is busy: {MAX_WAITING} requests are waiting"),
                false => format!("it is busy, and client_queue is {}", self.queue),
            };
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        own.push_back(waiter);
        state.waiting += 1;
        Ok(())
    }

    fn grant_permits(self: &Arc<Self>) {
        while let Some((client, Waiter { amount, grant, .. })) = self.next() {
            // If the waiter has gone, the permit is dropped, which releases it.
            let _ = grant.send(Permit { semaphore: self.clone(), client, amount });
        }
    }

    fn next(&self) -> Option<(u128, Waiter)> {
        let state = &mut *self.state.lock();
        let ready = state.clients.iter_mut().filter(|(_, client)| {
            client.waiting.front().is_some_and(|next| next.amount <= self.per_client - client.held)
        });
        let (&id, client) = ready.min_by_key(|(_, client)| client.served)?;
        // If the next request does not fit, grant nothing: smaller requests that overtook it could
        // starve it.
        let waiter =
            client.waiting.pop_front_if(|next| next.amount <= self.capacity - state.held)?;
        state.virtual_time = state.virtual_time.max(client.served);
        client.served = state.virtual_time + waiter.bytes as u128 + OVERHEAD;
        client.held += waiter.amount;
        (state.held, state.waiting) = (state.held + waiter.amount, state.waiting - 1);
        Some((id, waiter))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.semaphore.state.lock();
        state.held -= self.amount;
        let client = state.clients.get_mut(&self.client).expect("it holds this pass");
        client.held -= self.amount;
        if client.held == 0 && client.waiting.is_empty() {
            state.clients.remove(&self.client);
        }
        drop(state);
        self.semaphore.grant_permits();
    }
}
