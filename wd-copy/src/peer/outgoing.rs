//! The sending side of one transfer.

use std::{collections::VecDeque, mem, sync::Arc};

use wd_core::{Error, ErrorKind, Result};
use wd_sched::Priority;

use super::{
    Progress,
    outgoing_chunk::{OutgoingChunk, Route},
    state::TransferContext,
};
use crate::{
    Finished, Source, Summary, faults,
    region::Lent,
    source::{Segment, Segments},
    wire::{self, Address, Failure, Message, Offer, violation},
};

/// After a chunk that did not compress, at most this many are sent without trying.
const MAX_SKIPPED_CHUNKS: u64 = 16;

pub(super) struct Outgoing {
    route: Route,
    /// `None` if the peer pulled it.
    pub(super) progress: Option<Arc<Progress>>,
    total: Option<u64>,
    remaining: Segments,
    /// Whether a feed may add to it.
    is_open: bool,
    /// How many chunks were last sent without trying to compress them, and the next to try.
    skipped: u64,
    next_to_compress: u64,
    prepared_chunks: u64,
    prepared_bytes: u64,
    has_last: bool,
    prepared: VecDeque<OutgoingChunk>,
    /// The announced chunks, which the receiver may still be reading.
    unfetched: VecDeque<OutgoingChunk>,
    announced: Summary,
    /// How many chunks the receiver's credit allows. `None` until it has matched the offer.
    allowed: Option<u64>,
    failure: Option<Error>,
    /// How it went, once the receiver has stopped reading.
    outcome: Option<Result<()>>,
    is_memory_lost: bool,
    /// For a pull, its share in the exposure.
    pub(super) exposure: Option<Arc<Lent>>,
}

pub(super) enum Step {
    Worked,
    NeedsSlot,
    Waiting,
}

impl Outgoing {
    /// Starts a send, and posts its offer.
    pub(super) fn offer(
        (id, progress): (u64, Option<Arc<Progress>>),
        address: Address,
        source: Source,
        (total, is_open): (Option<u64>, bool),
        context: &mut TransferContext,
    ) -> Result<Self> {
        faults::check(&faults::SEND)?;
        let codec = source
            .compression
            .map(|(format, level)| context.network.sessions().codec(format, level));
        let (checksums, priority, waker) =
            (source.checksums, source.priority, context.wake_ups.waker(id));
        let route = Route { id, checksums, codec: codec.transpose()?, waker, priority };
        let format = source.compression.and_then(|(format, _)| wire::format_code(format));
        let (remaining, chunk_size) =
            (source.into_segments()?, context.network.chunk_size() as u32);
        let priority = priority.into();
        context.link.post(Message::Offer(Offer {
            id,
            address,
            total,
            chunk_size,
            format,
            priority,
        }));
        let mut outgoing = Self {
            route,
            progress,
            total,
            remaining,
            is_open,
            skipped: 0,
            next_to_compress: 0,
            prepared_chunks: 0,
            prepared_bytes: 0,
            has_last: false,
            prepared: VecDeque::new(),
            unfetched: VecDeque::new(),
            announced: Summary::default(),
            allowed: None,
            failure: None,
            outcome: None,
            is_memory_lost: false,
            exposure: None,
        };
        outgoing.check_total(context);
        Ok(outgoing)
    }

    pub(super) fn priority(&self) -> Priority {
        self.route.priority
    }

    /// `None` ends the feed.
    pub(super) fn feed(
        &mut self,
        segment: Option<Segment>,
        context: &mut TransferContext,
    ) -> Result<()> {
        match segment.filter(|_| self.failure.is_none()) {
            Some(segment) => self.remaining.push(segment),
            None => self.is_open = false,
        }
        self.check_total(context);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn check_total(&mut self, context: &mut TransferContext) {
        let given = self.prepared_bytes + self.remaining.len();
        if let Some(total) =
            self.total.filter(|&total| given > total || (given < total && !self.is_open))
        {
            let message = format!("{total} bytes were declared, and {given} were given");
            self.fail(Error::with_message(ErrorKind::InvalidSetting, message), context);
        }
    }

    pub(super) fn advance(&mut self, context: &mut TransferContext) -> Step {
        if self.failure.is_none() && self.outcome.is_none() {
            match self.try_advance(context) {
                Ok(step) => return step,
                Err(error) => self.fail(error, context),
            }
        }
        for mut chunk in mem::take(&mut self.prepared) {
            match chunk.settle(&self.route, context) {
                true => chunk.release(context),
                false => self.prepared.push_back(chunk),
            }
        }
        Step::Waiting
    }

    fn try_advance(&mut self, context: &mut TransferContext) -> Result<Step> {
        let has_prepared = self.prepare_chunk(context)?;
        let step = self.place_chunk(context)?;
        while let Some(chunk) = self.prepared.front_mut().filter(|chunk| chunk.is_placed())
            && chunk.poll(&self.route, context)?
        {
            faults::check(if chunk.index == 0 { &faults::FIRST_CHUNK } else { &faults::ANNOUNCE })?;
            let announcement = chunk.announcement(&self.route);
            self.announced.chunks += 1;
            self.announced.bytes += chunk.bytes.len();
            self.announced.wire_bytes += announcement.wire_len();
            context.link.count_chunk(announcement.wire_len(), 0);
            context.link.post(Message::Chunk(announcement));
            self.unfetched.extend(self.prepared.pop_front());
        }
        Ok(if has_prepared { Step::Worked } else { step })
    }

    /// Prepares one more chunk, if the receiver has room for it and its bytes are here.
    fn prepare_chunk(&mut self, context: &mut TransferContext) -> Result<bool> {
        let size = context.network.chunk_size();
        let in_flight = (self.prepared.len() + self.unfetched.len()) as u64;
        // A feed's last chunk is held back until the feed ends, so that a feed which is given too
        // many bytes cannot succeed.
        let is_final = self.total.is_some_and(|total| total - self.prepared_bytes <= size as u64);
        if self.has_last
            || self.prepared_chunks >= self.allowed.unwrap_or(1)
            || in_flight >= context.network.credits(size)
            || (self.is_open && (is_final || self.remaining.len() < size as u64))
        {
            return Ok(false);
        }
        let (index, bytes) = (self.prepared_chunks, self.remaining.take(size as u64));
        self.has_last = !self.is_open && self.remaining.len() == 0;
        (self.prepared_chunks, self.prepared_bytes) =
            (index + 1, self.prepared_bytes + bytes.len());
        let compresses = self.route.codec.is_some() && index >= self.next_to_compress;
        self.prepared.push_back(OutgoingChunk::start(
            (index, self.has_last),
            bytes,
            compresses,
            &self.route,
            context,
        )?);
        Ok(true)
    }

    /// Keeps every chunk's work on the engine going, and places the first that has no place. They take
    /// slots in order, or later ones could hold all the slots that an earlier one waits for.
    fn place_chunk(&mut self, context: &mut TransferContext) -> Result<Step> {
        let mut step = None;
        for chunk in self.prepared.iter_mut().filter(|chunk| !chunk.is_placed()) {
            let is_ready = chunk.poll(&self.route, context)?;
            if let Some(has_paid) = chunk.take_verdict() {
                self.skipped =
                    if has_paid { 0 } else { (2 * self.skipped).clamp(1, MAX_SKIPPED_CHUNKS) };
                self.next_to_compress = chunk.index + 1 + self.skipped;
            }
            if step.is_none() {
                let is_matched = self.allowed.is_some();
                step = Some(match is_ready {
                    true if chunk.place(is_matched, &self.route, context)? => Step::Worked,
                    true if is_matched => Step::NeedsSlot,
                    _ => Step::Waiting,
                });
            }
        }
        Ok(step.unwrap_or(Step::Waiting))
    }

    /// Handles the receiver's credit. An error means that the peer broke the protocol.
    pub(super) fn handle_credit(
        &mut self,
        fetched: u64,
        allowed: u64,
        context: &mut TransferContext,
    ) -> Result<()> {
        if fetched > self.announced.chunks {
            return Err(violation("credit for a chunk that was not sent"));
        }
        self.allowed = self.allowed.max(Some(allowed));
        self.release(self.announced.chunks - fetched, true, context);
        Ok(())
    }

    /// Releases all announced chunks but the last `left`.
    fn release(&mut self, left: u64, have_arrived: bool, context: &mut TransferContext) {
        let count = (self.unfetched.len() as u64).saturating_sub(left) as usize;
        for chunk in self.unfetched.drain(..count) {
            if let Some(progress) = self.progress.as_ref().filter(|_| have_arrived) {
                progress.add_bytes(chunk.bytes.len());
                // Only a feed waits for bytes.
                context.notices.extend(self.is_open.then(|| (progress.clone(), None)));
            }
            chunk.release(context);
        }
    }

    pub(super) fn fail(&mut self, error: Error, context: &mut TransferContext) {
        if self.failure.is_none() && self.outcome.is_none() {
            context.link.post(Message::Abort { id: self.route.id, failure: Failure::of(&error) });
            self.failure = Some(error);
        }
    }

    /// Whether it has failed, and waits for the receiver to confirm that.
    pub(super) fn awaits_confirmation(&self) -> bool {
        self.failure.is_some() && self.outcome.is_none()
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub(super) fn is_being_read(&self) -> bool {
        !self.unfetched.is_empty()
    }

    pub(super) fn is_all_sent(&self) -> bool {
        self.has_last && self.announced.chunks == self.prepared_chunks
    }

    /// Call once the receiver has stopped reading. Its `outcome` decides the result on both sides.
    pub(super) fn conclude(&mut self, outcome: Result<()>, context: &mut TransferContext) {
        if context.link.may_be_read && self.is_being_read() {
            self.is_memory_lost = true;
            mem::forget(mem::take(&mut self.unfetched));
        }
        self.release(0, outcome.is_ok(), context);
        self.outcome.get_or_insert(outcome);
    }

    pub(super) fn is_finished(&self) -> bool {
        self.outcome.is_some() && self.prepared.is_empty()
    }

    pub(super) fn finish(self, context: &mut TransferContext) {
        let result = self.outcome.expect("it is over").map(|()| self.announced);
        let mut outcome =
            Finished::new(result.map_err(|error| self.failure.unwrap_or(error)), Vec::new());
        outcome.is_memory_lost = self.is_memory_lost;
        context.notices.extend(self.progress.map(|progress| (progress, Some(outcome))));
    }
}
