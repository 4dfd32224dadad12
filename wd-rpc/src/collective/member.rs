//! A member's side: it relays a call, and runs its own handler once.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use wd_copy::{Destination, Region};
use wd_core::{Error, ErrorKind, Result};

use super::{
    Collective, Collectives, MAX_PAYLOAD_LEN, MAX_TIMEOUT, PAYLOAD_TOO_LONG, TOO_MANY_CALLS,
    catch_panic,
    fanout::{Event, FanoutPlan},
    wire::{Header, RelayRequest, Report},
};
use crate::{
    BulkHandle, Caller, Context, Group, Message, Node, Rank, Reply, faults, frame,
    reply::wrap_handler_error,
};

const MAX_TOTAL_PAYLOAD_BYTES: usize = 1 << 30;
/// A relay reserves an eighth of its time, and at most this, for its report to reach its parent.
const MAX_REPORT_MARGIN: Duration = Duration::from_secs(1);

type Handler<I, O> = dyn Fn(I, &Invocation) -> Result<O> + Send + Sync;

/// What a collective's handler is told beside its input.
pub struct Invocation {
    context: Context,
    caller: Caller,
    rank: Rank,
    deadline: Instant,
    payload: Option<Region>,
}

impl Invocation {
    /// The rank by which the caller knows this member.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Who sent this member the call: a relay, unless the tree is [flat](super::Tree::Flat).
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The whole payload, if the call has one.
    pub fn payload(&self) -> Option<&[u8]> {
        self.payload.as_deref()
    }

    /// How much longer its output is waited for.
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The context that was called, for further calls.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

impl Node {
    /// Serves and relays `collective`. The handler runs at most once for a call, on a thread of its own,
    /// so it may block. The context must be driven meanwhile.
    ///
    /// # Errors
    /// The opcode has a handler already.
    pub fn register_collective<I: Message, O: Message + Send>(
        &self,
        collective: Collective<I, O>,
        handler: impl Fn(I, &Invocation) -> Result<O> + Send + Sync + 'static,
    ) -> Result<()> {
        let handler: Arc<Handler<I, O>> = Arc::new(handler);
        self.register(collective.wire_procedure(), move |request, reply| {
            let (context, handler) = (reply.context(), handler.clone());
            let collectives = &context.common().collectives;
            match collectives.admit(&request) {
                Err(error) => reply.finish_internal(Err(error)),
                // If no thread starts, the reply is dropped, which fails the request.
                Ok(()) => drop(collectives.relays.run(move || {
                    let report = relay(collective, handler, request, &reply);
                    reply.finish_internal(report);
                })),
            }
        })
    }

    /// From now on, a collective call to another version of the group with this name fails here, as
    /// [`GroupVersion`](ErrorKind::GroupVersion). A node serves groups that it has not joined unchecked.
    pub fn join(&self, group: &Group) {
        let context = self.context(0);
        context.common().collectives.joined.lock().insert(group.name().into(), group.clone());
    }
}

impl Collectives {
    fn admit(&self, RelayRequest { header, payload, nodes, .. }: &RelayRequest) -> Result<()> {
        if nodes.is_empty() || payload.is_some() != header.payload_len.is_some() {
            return Err(Error::new(ErrorKind::Corrupt, "the collective call is malformed"));
        }
        if header.payload_len > Some(MAX_PAYLOAD_LEN) {
            return Err(PAYLOAD_TOO_LONG);
        }
        if let Some((name, version)) = &header.group
            && let Some(own) = self.joined.lock().get(name).map(Group::version)
            && own != *version
        {
            let message = format!("group {name} has version {own}, and the caller's has {version}");
            return Err(Error::with_message(ErrorKind::GroupVersion, message));
        }
        if self.relays.has_room() && self.handlers.has_room() {
            Ok(())
        } else {
            Err(TOO_MANY_CALLS)
        }
    }
}

fn relay<I: Message, O: Message + Send>(
    collective: Collective<I, O>,
    handler: Arc<Handler<I, O>>,
    RelayRequest { header, milliseconds, payload, nodes, .. }: RelayRequest,
    reply: &Reply<Report<O>>,
) -> Result<Report<O>> {
    let (context, now, (events, event_receiver)) =
        (reply.context(), Instant::now(), mpsc::channel());
    let time = reply.time_left().min(MAX_TIMEOUT);
    let deadline = now + time - (time / 8).min(MAX_REPORT_MARGIN);
    let expiry = now + Duration::from_millis(milliseconds.into()).min(MAX_TIMEOUT);
    let (rank, below) = (nodes[0].rank, nodes.len() - 1);
    log::debug!(target: "corpc", "{:032x}: rank {rank}, with {below} below it", header.id);

    let reservation = PayloadReservation::reserve(&context, header.payload_len.unwrap_or(0))?;
    let mut invocation = Invocation {
        context: context.clone(),
        caller: reply.caller().clone(),
        rank,
        deadline,
        payload: None,
    };
    let own = (reservation.clone(), header.clone(), events.clone());
    context.common().collectives.handlers.run(move || {
        let (reservation, header, events) = own;
        let chunks = (below > 0).then(|| events.clone());
        let payload = payload.map(|handle| receive(handle, reservation.len, &invocation, chunks));
        let _ = events.send(match payload.transpose() {
            Ok(payload) => {
                invocation.payload = payload;
                Event::Output(run_once(&*handler, &header, &invocation, expiry))
            }
            Err(error) => Event::Aborted(error.about("the payload")),
        });
    })?;

    let (procedure, combine, is_relay) = (collective.wire_procedure(), collective.combine, true);
    let plan = FanoutPlan {
        context,
        procedure,
        combine,
        header,
        nodes,
        is_relay,
        deadline,
        expiry,
        events,
    };
    let report = plan.run(&event_receiver);
    if faults::REPORT.fires().is_some() {
        return Err(Error::new(ErrorKind::Unavailable, "an injected fault"));
    }
    report
}

/// Waits for the payload, and forwards each chunk as it arrives.
fn receive<O: Send + 'static>(
    handle: BulkHandle,
    len: usize,
    invocation: &Invocation,
    chunks: Option<Sender<Event<O>>>,
) -> Result<Region> {
    let mut destination =
        Destination::from(Region::from(vec![0; len])).timeout(invocation.time_left());
    if let Some(chunks) = chunks {
        destination = destination.on_chunk(move |chunk| {
            let copy = Arc::new(Region::from(chunk.bytes().into_owned()));
            chunks.send(Event::Chunk(copy)).map_err(|_| "the relay has given up".into())
        });
    }
    let mut finished = invocation.caller.peer()?.receive(handle.key, destination).wait();
    let is_whole = finished.result?.bytes == len as u64;
    let short = Error::new(ErrorKind::Truncated, "it is shorter than was announced");
    finished.regions.pop().filter(|_| is_whole).ok_or(short)
}

fn run_once<I: Message, O: Message>(
    handler: &Handler<I, O>,
    header: &Header,
    invocation: &Invocation,
    expiry: Instant,
) -> Result<O> {
    let (common, key) = (invocation.context.common(), (header.id, invocation.rank));
    let earlier = common.collectives.reply_cache.lock().claim(key, Instant::now(), expiry)?;
    let outcome = match earlier {
        Some(earlier) => {
            log::debug!(target: "corpc", "{:032x} is repeated", header.id);
            let late = Error::new(ErrorKind::TimedOut, "its handler did not finish in time");
            earlier.recv_timeout(invocation.time_left()).unwrap_or(Err(late))
        }
        None => {
            let run = || {
                let input = frame::decode(&header.input)?;
                let output = handler(input, invocation).map_err(wrap_handler_error)?;
                frame::encode(&output, common.settings.max_message)
            };
            let outcome = catch_panic("the handler", run).flatten();
            common.collectives.reply_cache.lock().record(key, &outcome);
            outcome
        }
    };
    frame::decode(&outcome?)
}

/// Bytes reserved from the node's limit on payload memory. Dropping it releases them.
struct PayloadReservation {
    context: Context,
    len: usize,
}

impl PayloadReservation {
    fn reserve(context: &Context, len: usize) -> Result<Arc<Self>> {
        let held = context.common().collectives.payload_bytes.fetch_add(len, Relaxed);
        let reservation = Arc::new(Self { context: context.clone(), len });
        if len > 0 && held + len > MAX_TOTAL_PAYLOAD_BYTES {
            return Err(Error::new(ErrorKind::Limit, "it holds at most 1 GiB of payloads"));
        }
        Ok(reservation)
    }
}

impl Drop for PayloadReservation {
    fn drop(&mut self) {
        self.context.common().collectives.payload_bytes.fetch_sub(self.len, Relaxed);
    }
}

impl fmt::Debug for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation").field("rank", &self.rank).finish_non_exhaustive()
    }
}
