//! Serves one request: admission, fetching the input, running it and returning the output.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_executor::ThreadPool;
use wd_core::{Buffer, Error, ErrorKind, Request, Result};
use wd_rpc::{Destination, Node, Region, Reply, Source};
use wd_sched::Terms;

use super::{admission::Admission, sessions::Sessions};
use crate::{
    operation::Served,
    protocol::{Answer, Data, Failure, MAX_INLINE_LEN, Offer, RunRequest, RunResponse},
};

/// The limit on one bulk transfer. The caller's timeout is not enough, since the caller chooses it
/// and a stalled transfer holds memory that others wait for.
const MAX_TRANSFER_TIME: Duration = Duration::from_secs(60);

type RunReply<O> = Reply<Answer<O>>;

/// One operation of a server.
pub(super) struct Service<O: Served> {
    sessions: Sessions<O>,
    admission: Admission,
}

impl<O: Served> Service<O> {
    pub(super) fn new(sessions: Sessions<O>, admission: &Admission) -> Self {
        Self { sessions, admission: admission.clone() }
    }

    /// Answers the operation's procedures on `node`, and runs its requests on `executor`.
    pub(super) fn register(
        self,
        offer: Offer<O>,
        node: &Node,
        executor: &ThreadPool,
    ) -> Result<()> {
        let (service, executor) = (Arc::new(self), executor.clone());
        node.register(O::OFFER, move |(), reply| reply.send(&offer))?;
        node.register(O::RUN, move |request, reply| {
            let began = service.admission.meters.begin();
            executor.spawn_ok(service.clone().serve(request, reply, began));
        })
    }

    async fn serve(self: Arc<Self>, request: RunRequest<O>, reply: RunReply<O>, began: Instant) {
        let response = self.run(request, &reply).await;
        self.admission.meters.end(began, response.is_err());
        reply.send(&response.map_err(Failure::from));
    }

    async fn run(&self, request: RunRequest<O>, reply: &RunReply<O>) -> Result<RunResponse<O>> {
        let Admission { limits, memory, engine, .. } = &self.admission;
        let (client, len) = (reply.caller().id(), request.input.len);
        let (setup, task) = O::decode(request.work, request.arguments)?;
        check_limit(len, "max_input", limits.max_input)?;
        if let Some(bytes) = &request.input.inline {
            check_limit(bytes.len(), "the most inside a call", MAX_INLINE_LEN)?;
        }
        let room = request.room.min(O::bound(&setup, task, len).unwrap_or(limits.max_output));
        let need = (len + room).max(1);
        check_limit(need, "client_memory", limits.client_memory)?;
        check_limit(need, "memory", limits.memory)?;

        let _memory = memory.acquire(client, need, len).await?;
        check_deadline(reply)?;
        let input = fetch(request.input, request.key, reply).await?;
        let done = {
            let _permit = engine.acquire(client, 1, len).await?;
            check_deadline(reply)?;
            let session = self.sessions.get(setup)?;
            session
                .submit(Request::new(task, input, Buffer::with_capacity(room)), Terms::new())
                .await
        };
        let outcome = done.result.map_err(|error| match error.kind() {
            ErrorKind::OutputFull if room < request.room => Error::with_message(
                ErrorKind::Limit,
                format!("the data decodes to more than max_output, which is {room} bytes"),
            ),
            _ => error,
        })?;
        let output = Data::describe(&done.dst);
        if output.inline.is_none() {
            let source = Source::from(done.dst.into_vec()).timeout(transfer_time(reply));
            reply.caller().peer()?.send(request.key, source).await.result.map_err(link_error)?;
        }
        Ok(RunResponse { output, consumed: outcome.consumed, report: O::report(outcome.detail) })
    }
}

async fn fetch<O: Served>(mut input: Data, key: u64, reply: &RunReply<O>) -> Result<Vec<u8>> {
    let bytes = match input.inline.take() {
        Some(bytes) => bytes.into_vec(),
        None => {
            let room = Destination::from(Region::from(vec![0; input.len]));
            let (peer, timeout) = (reply.caller().peer()?, transfer_time(reply));
            let mut finished = peer.pull(key, ..input.len as u64, room.timeout(timeout)).await;
            finished.result.map_err(link_error)?;
            finished.regions.pop().map(Region::into_vec).unwrap_or_default()
        }
    };
    input.check(&bytes).map(|()| bytes)
}

fn check_limit(bytes: usize, setting: &str, limit: usize) -> Result<()> {
    if bytes > limit {
        let message = format!("the request needs {bytes} bytes, and {setting} is {limit}");
        return Err(Error::with_message(ErrorKind::Limit, message));
    }
    Ok(())
}

fn check_deadline<O: Served>(reply: &RunReply<O>) -> Result<()> {
    if reply.time_left().is_zero() {
        return Err(Error::new(ErrorKind::TimedOut, "the caller's time is up"));
    }
    Ok(())
}

fn transfer_time<O: Served>(reply: &RunReply<O>) -> Duration {
    reply.time_left().min(MAX_TRANSFER_TIME)
}

/// Reports a failed transfer as `Unavailable`, so that the client does not take it for an error in
/// its data.
fn link_error(error: Error) -> Error {
    error.with_kind(ErrorKind::Unavailable)
}
