//! Serves one request: admission, fetching the input, running it and returning the output.

use std::{sync::Arc, time::Duration};

use wd_core::{Buffer, Error, ErrorKind, Request, Result};
use wd_rpc::{Destination, Region, Reply, Source};
use wd_sched::Terms;

use super::{Limits, fair_semaphore::FairSemaphore, sessions::Sessions};
use crate::protocol::{self, Data, Failure, MAX_INLINE_LEN, RunRequest, RunResponse};

/// The limit on one bulk transfer. The caller's timeout is not enough, since the caller chooses it
/// and a stalled transfer holds memory that others wait for.
const MAX_TRANSFER_TIME: Duration = Duration::from_secs(60);

type RunReply = Reply<Result<RunResponse, Failure>>;

pub(super) struct Service {
    sessions: Sessions,
    limits: Limits,
    memory: Arc<FairSemaphore>,
    /// Limits the requests in the engine. It is separate from `memory`, so that a client whose
    /// transfers stall cannot keep others from the engine.
    engine: Arc<FairSemaphore>,
}

impl Service {
    pub(super) fn new(sessions: Sessions, limits: Limits) -> Self {
        let depth = limits.depth.unwrap_or_else(|| sessions.default_depth());
        let memory = FairSemaphore::new(limits.memory, limits.client_memory, limits.client_queue);
        Self { sessions, limits, memory, engine: FairSemaphore::new(depth, depth, usize::MAX) }
    }

    pub(super) async fn serve(self: Arc<Self>, request: RunRequest, reply: RunReply) {
        let response = self.run(request, &reply).await;
        reply.send(&response.map_err(Failure::from));
    }

    async fn run(&self, request: RunRequest, reply: &RunReply) -> Result<RunResponse> {
        let (limits, client, len) = (&self.limits, reply.caller().id(), request.input.len);
        let (mut setup, task) = request.work.parse()?;
        // A larger window would take memory that no limit counts. The client decodes such frames itself.
        setup.max_window_bits = match request.max_window_bits {
            28..=31 => 27,
            bits => bits,
        };
        check_limit(len, "max_input", limits.max_input)?;
        if let Some(bytes) = &request.input.inline {
            check_limit(bytes.len(), "the most inside a call", MAX_INLINE_LEN)?;
        }
        let room =
            request.room.min(protocol::output_bound(setup.format, task, len, limits.max_output));
        let need = (len + room).max(1);
        check_limit(need, "client_memory", limits.client_memory)?;
        check_limit(need, "memory", limits.memory)?;

        let _memory = self.memory.acquire(client, need, len).await?;
        check_deadline(reply)?;
        let input = fetch(request.input, request.key, reply).await?;
        let done = {
            let _permit = self.engine.acquire(client, 1, len).await?;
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
        let (checksum, ended) = (outcome.detail.checksum, outcome.detail.ended);
        Ok(RunResponse { output, consumed: outcome.consumed, checksum, ended })
    }
}

async fn fetch(mut input: Data, key: u64, reply: &RunReply) -> Result<Vec<u8>> {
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

fn check_deadline(reply: &RunReply) -> Result<()> {
    if reply.time_left().is_zero() {
        return Err(Error::new(ErrorKind::TimedOut, "the caller's time is up"));
    }
    Ok(())
}

fn transfer_time(reply: &RunReply) -> Duration {
    reply.time_left().min(MAX_TRANSFER_TIME)
}

/// Reports a failed transfer as `Unavailable`, so that the client does not take it for an error in
/// its data.
fn link_error(error: Error) -> Error {
    error.with_kind(ErrorKind::Unavailable)
}
