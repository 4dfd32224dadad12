//! The receiving side of one transfer.

use std::{collections::VecDeque, mem, sync::Arc, task::Waker};

use wd_core::{Error, ErrorKind, Result};
use wd_sched::Priority;

use super::{
    Progress,
    incoming_chunk::{IncomingChunk, Route},
    progress::ReceivedChunk,
    receive_memory::ReceiveMemory,
    state::TransferContext,
};
use crate::{
    Destination, Finished, Summary,
    chunk::ChunkInfo,
    faults,
    wire::{Announcement, Failure, Message, Offer, violation},
};

/// A transfer of this length or more bypasses the cache, since it would evict its own data anyway.
const MIN_UNCACHED_LEN: u64 = 16 << 20;

pub(super) struct Incoming {
    pub(super) progress: Arc<Progress>,
    pub(super) key: u64,
    /// `None` until it has been matched.
    pub(super) offer: Option<Offer>,
    memory: ReceiveMemory,
    capacity: u64,
    limit: u64,
    route: Route,
    /// The destination's own, which outranks the sender's.
    priority: Option<Priority>,
    /// Chunks that have been announced and have not gone to the callback, in order.
    in_flight: VecDeque<IncomingChunk>,
    announced: Summary,
    has_last: bool,
    /// How many chunks the callback has finished with.
    consumed: u64,
    credit_given: (u64, u64),
    /// How many chunks are in the callback or queued for it.
    pub(super) in_callback: usize,
    result: Option<Result<()>>,
    has_sent_end: bool,
}

impl Incoming {
    pub(super) fn new(
        progress: Arc<Progress>,
        key: u64,
        destination: Destination,
        waker: Waker,
    ) -> Self {
        let mut memory = ReceiveMemory::new(destination.regions);
        let result =
            destination.places.and_then(|places| memory.restrict_to(&places).err()).map(Err);
        let priority = destination.priority;
        Self {
            route: Route {
                id: progress.id,
                codec: None,
                waker,
                priority: priority.unwrap_or_default(),
                is_cold: false,
            },
            progress,
            key,
            offer: None,
            capacity: memory.room().unwrap_or(u64::MAX),
            limit: destination.limit,
            memory,
            priority,
            in_flight: VecDeque::new(),
            announced: Summary::default(),
            has_last: false,
            consumed: 0,
            credit_given: (0, 0),
            in_callback: 0,
            result,
            has_sent_end: false,
        }
    }

    pub(super) fn priority(&self) -> Priority {
        self.route.priority
    }

    pub(super) fn accept(&mut self, offer: Offer, context: &TransferContext) {
        self.offer = Some(offer);
        self.route.priority = self.priority.unwrap_or(offer.priority.into());
        // A callback does not count as a reader: it runs on another core, and loses less from the cache
        // misses than the copy gains. A stream's buffers are overwritten soon.
        self.route.is_cold = offer.total >= Some(MIN_UNCACHED_LEN) && self.memory.room().is_some();
        let codec = self.check_length(offer.total.unwrap_or(0)).and_then(|()| {
            let sessions = context.network.sessions();
            offer.format().map(|format| sessions.codec(format, format.default_level())).transpose()
        });
        match codec {
            Ok(codec) => self.route.codec = codec,
            Err(error) => self.fail(error),
        }
    }

    fn check_length(&self, len: u64) -> Result<()> {
        let (kind, most, what) = match len {
            _ if len > self.limit => (ErrorKind::Limit, self.limit, "the limit is"),
            _ if len > self.capacity => {
                (ErrorKind::OutputFull, self.capacity, "the destination holds")
            }
            _ => return Ok(()),
        };
        Err(Error::with_message(
            kind,
            format!("the transfer has at least {len} bytes, and {what} {most}"),
        ))
    }

    /// Handles a chunk's announcement, and starts fetching it. An error means that the peer broke
    /// the protocol.
    pub(super) fn handle_chunk(
        &mut self,
        chunk: Announcement,
        context: &mut TransferContext,
    ) -> Result<()> {
        let (Some(offer), None) = (self.offer, &self.result) else { return Ok(()) };
        let (offset, len) = (self.announced.bytes, chunk.len as usize);
        let (end, wire_len) = (offset + len as u64, chunk.wire_len());
        let fits = if chunk.is_last {
            chunk.len <= offer.chunk_size && offer.total.is_none_or(|total| end == total)
        } else {
            chunk.len == offer.chunk_size && offer.total.is_none_or(|total| end <= total)
        };
        if self.has_last
            || chunk.index != self.announced.chunks
            || chunk.index >= self.credit_given.1.max(1)
        {
            return Err(violation("a chunk out of turn"));
        }
        if !fits || (wire_len < len as u64 && self.route.codec.is_none()) {
            return Err(violation("a chunk of the wrong length"));
        }
        if chunk.seal.is_some() != (context.link.is_encrypted && wire_len > 0) {
            return Err(violation("a chunk that is not encrypted as agreed"));
        }
        let Announcement { index, is_last, .. } = chunk;
        let info = ChunkInfo { request: self.key, index, is_last, offset, total: offer.total };
        let pending = self.check_length(end).and_then(|()| {
            faults::check(&faults::FETCH)?;
            let mut pending = IncomingChunk::new(&chunk, info, context)?;
            pending.parts = self.memory.take(len)?;
            Ok(pending)
        });
        let Ok(mut pending) = pending.map_err(|error| self.fail(error)) else { return Ok(()) };
        pending.start(chunk.pieces, &self.route, context);
        self.in_flight.push_back(pending);
        context.link.count_chunk(0, wire_len);
        self.announced = Summary {
            bytes: end,
            chunks: index + 1,
            wire_bytes: self.announced.wire_bytes + wire_len,
        };
        self.has_last = is_last;
        Ok(())
    }

    pub(super) fn advance(&mut self, context: &mut TransferContext) {
        if let (Some(offer), None) = (self.offer, &self.result)
            && let Err(error) = self.try_advance(offer, context)
        {
            self.fail(error);
        }
        if self.result.is_some() {
            self.in_flight.iter_mut().for_each(|pending| pending.settle(&self.route, context));
        }
    }

    fn try_advance(&mut self, offer: Offer, context: &mut TransferContext) -> Result<()> {
        let (mut ready, mut fetched) = (0, 0);
        for (index, pending) in self.in_flight.iter_mut().enumerate() {
            let is_ready = pending.advance(&self.route, context)?;
            ready += usize::from(is_ready && ready == index);
            // Sealed chunks must be opened in order.
            if !pending.is_fetched() {
                break;
            }
            fetched += 1;
        }
        let fetched = self.announced.chunks - (self.in_flight.len() - fetched) as u64;
        (0..ready).for_each(|_| self.deliver(context));
        let credit = (fetched, self.consumed + context.network.credits(offer.chunk_size as usize));
        if self.result.is_none() && mem::replace(&mut self.credit_given, credit) != credit {
            context.link.post(Message::Credit { id: offer.id, fetched, allowed: credit.1 });
        }
        Ok(())
    }

    fn deliver(&mut self, context: &mut TransferContext) {
        let Some(mut pending) = self.in_flight.pop_front() else { return };
        let chunk = ReceivedChunk { info: pending.info, parts: mem::take(&mut pending.parts) };
        self.progress.add_bytes(pending.len as u64);
        self.in_callback += 1;
        if self.progress.has_callback {
            self.progress.deliver(chunk);
            context.notices.push((self.progress.clone(), None));
        } else {
            self.consume(chunk, Ok(()));
        }
    }

    /// Takes a chunk back from the callback.
    pub(super) fn consume(&mut self, chunk: ReceivedChunk, result: Result<()>) {
        self.memory.put_back(chunk.parts);
        (self.in_callback, self.consumed) = (self.in_callback - 1, self.consumed + 1);
        match result {
            // The callback has processed every chunk, so success overrides a cancellation that came
            // meanwhile.
            Ok(()) if chunk.info.is_last => self.result = Some(Ok(())),
            Ok(()) => {}
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.result.get_or_insert(Err(error));
        for chunk in self.progress.take_undelivered() {
            self.memory.put_back(chunk.parts);
            self.in_callback -= 1;
        }
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.result.as_ref()?.as_ref().err()
    }

    /// Sends `End` as soon as the result is final and nothing reads the sender's memory. Only the
    /// last chunk's callback can still change the result.
    pub(super) fn send_end_if_final(&mut self, context: &mut TransferContext) {
        // An earlier chunk may have left its callback and not have been consumed yet.
        let handed_over = self.consumed + self.in_callback as u64;
        let is_on_last =
            self.in_callback > 0 && self.has_last && handed_over == self.announced.chunks;
        if let (Some(Offer { id, .. }), Some(result)) = (self.offer, &self.result)
            && !(self.has_sent_end
                || self.is_on_link(context)
                || self.is_on_engine()
                || (is_on_last && self.in_flight.is_empty()))
        {
            context.link.post(Message::End { id, failure: result.as_ref().err().map(Failure::of) });
            self.has_sent_end = true;
        }
    }

    pub(super) fn is_on_link(&self, context: &TransferContext) -> bool {
        self.in_flight.iter().any(|pending| pending.is_on_link(context))
    }

    fn is_on_engine(&self) -> bool {
        self.in_flight.iter().any(IncomingChunk::is_on_engine)
    }

    pub(super) fn is_finished(&self, context: &TransferContext) -> bool {
        self.result.is_some()
            && self.in_callback == 0
            && !self.is_on_engine()
            && (context.failure.is_some() || !self.is_on_link(context))
    }

    pub(super) fn finish(mut self, context: &mut TransferContext) {
        let mut is_whole = true;
        for pending in self.in_flight {
            match pending.into_parts(context) {
                Some(parts) => self.memory.put_back(parts),
                None => is_whole = false,
            }
        }
        // A stream's buffers are our own.
        let is_memory_lost = !is_whole && self.memory.room().is_some();
        let regions = if is_whole { self.memory.into_regions() } else { Vec::new() };
        let result = self.result.expect("it is over").map(|()| self.announced);
        let finished = Finished { is_memory_lost, ..Finished::new(result, regions) };
        context.notices.push((self.progress, Some(finished)));
    }
}
