//! One request's way through the server.

use std::{sync::Arc, time::Duration};

use wd_core::{Buffer, Error, ErrorKind, Request, Result};
use wd_rpc::{Destination, Region, Reply, Source};
use wd_sched::Terms;

use super::{Limits, gate::Gate, sessions::Sessions};
use crate::protocol::{self, Data, Failure, INLINE, Order, Product};

/// A caller chooses its own timeout, and a stalled transfer holds memory that others wait for.
const LONGEST_TRANSFER: Duration = Duration::from_secs(60);

type Answer = Reply<Result<Product, Failure>>;

pub(super) struct Service {
    sessions: Sessions,
    limits: Limits,
    memory: Arc<Gate>,
    /// Apart from the memory, so that a client whose transfers stall keeps no other from the engine.
    engine: Arc<Gate>,
}

impl Service {
    pub(super) fn new(sessions: Sessions, limits: Limits) -> Self {
        let depth = limits.depth.unwrap_or_else(|| sessions.appetite());
        let memory = Gate::new(limits.memory, limits.client_memory, limits.client_queue);
        Self { sessions, limits, memory, engine: Gate::new(depth, depth, usize::MAX) }
    }

    pub(super) async fn serve(self: Arc<Self>, order: Order, reply: Answer) {
        let product = self.run(order, &reply).await;
        reply.send(&product.map_err(Failure::from));
    }

    async fn run(&self, order: Order, reply: &Answer) -> Result<Product> {
        let (limits, client, len) = (&self.limits, reply.caller().id(), order.input.len);
        let (mut setup, task) = order.work.parse()?;
        // A larger window would take memory that no limit counts. The client decodes such frames itself.
        setup.max_window_bits = match order.max_window_bits {
            28..=31 => 27,
            bits => bits,
        };
        within(len, "max_input", limits.max_input)?;
        if let Some(bytes) = &order.input.inline {
            within(bytes.len(), "the most inside a call", INLINE)?;
        }
        let room =
            order.room.min(protocol::most_output(setup.format, task, len, limits.max_output));
        let need = (len + room).max(1);
        within(need, "client_memory", limits.client_memory)?;
        within(need, "memory", limits.memory)?;

        let _memory = self.memory.enter(client, need, len).await?;
        is_awaited(reply)?;
        let input = fetch(order.input, order.key, reply).await?;
        let done = {
            let _place = self.engine.enter(client, 1, len).await?;
            is_awaited(reply)?;
            let session = self.sessions.get(setup)?;
            session
                .submit(Request::new(task, input, Buffer::with_capacity(room)), Terms::new())
                .await
        };
        let outcome = done.result.map_err(|error| match error.kind() {
            ErrorKind::OutputFull if room < order.room => Error::with_message(
                ErrorKind::Limit,
                format!("the data decodes to more than max_output, which is {room} bytes"),
            ),
            _ => error,
        })?;
        let output = Data::describe(&done.dst);
        if output.inline.is_none() {
            let source = Source::from(done.dst.into_vec()).timeout(transfer_time(reply));
            reply.caller().peer()?.send(order.key, source).await.result.map_err(of_the_link)?;
        }
        let (checksum, ended) = (outcome.detail.checksum, outcome.detail.ended);
        Ok(Product { output, consumed: outcome.consumed, checksum, ended })
    }
}

async fn fetch(mut input: Data, key: u64, reply: &Answer) -> Result<Vec<u8>> {
    let bytes = match input.inline.take() {
        Some(bytes) => bytes.into_vec(),
        None => {
            let room = Destination::from(Region::from(vec![0; input.len]));
            let (peer, timeout) = (reply.caller().peer()?, transfer_time(reply));
            let mut finished = peer.pull(key, ..input.len as u64, room.timeout(timeout)).await;
            finished.result.map_err(of_the_link)?;
            finished.regions.pop().map(Region::into_vec).unwrap_or_default()
        }
    };
    input.check(&bytes).map(|()| bytes)
}

fn within(bytes: usize, setting: &str, limit: usize) -> Result<()> {
    if bytes > limit {
        let message = format!("the request needs {bytes} bytes, and {setting} is {limit}");
        return Err(Error::with_message(ErrorKind::Limit, message));
    }
    Ok(())
}

fn is_awaited(reply: &Answer) -> Result<()> {
    if reply.time_left().is_zero() {
        return Err(Error::new(ErrorKind::TimedOut, "the caller's time is up"));
    }
    Ok(())
}

fn transfer_time(reply: &Answer) -> Duration {
    reply.time_left().min(LONGEST_TRANSFER)
}

/// A transfer's failure says nothing about the data.
fn of_the_link(error: Error) -> Error {
    error.with_kind(ErrorKind::Unavailable)
}
