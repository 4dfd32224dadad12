//! The sending side of one transfer.

use std::{collections::VecDeque, mem, sync::Arc, task::Waker};

use wd_core::{
    Buffer, Error, ErrorKind, Request, Result,
    comp::Compression,
    link::{Access, Place},
};
use wd_sched::Session;

use super::{Progress, codecs::CodecJob, staging::StagingSlot, state::TransferContext};
use crate::{
    Finished, Source, Summary, faults,
    net::Seal,
    source::{Segment, Segments},
    wire::{self, Address, Announcement, Failure, MAX_PIECES, Message, Offer, Piece, violation},
};

/// After a chunk that did not compress, at most this many are sent without trying.
const MAX_SKIPPED_CHUNKS: u64 = 16;
/// Copying a shorter segment costs less than registering it.
const MIN_OFFER_LEN: u64 = 32 << 10;

pub(super) struct Outgoing {
    id: u64,
    /// `None` if the peer pulled it.
    progress: Option<Arc<Progress>>,
    total: Option<u64>,
    remaining: Segments,
    /// Whether a feed may add to it.
    is_open: bool,
    checksums: bool,
    compressor: Option<ChunkCompressor>,
    prepared_chunks: u64,
    prepared_bytes: u64,
    has_last: bool,
    prepared: VecDeque<PreparedChunk>,
    /// The announced chunks, which the receiver may still be reading.
    unfetched: VecDeque<AnnouncedChunk>,
    announced: Summary,
    /// How many chunks the receiver's credit allows. `None` until it has matched the offer.
    allowed: Option<u64>,
    failure: Option<Error>,
}

struct ChunkCompressor {
    session: Session<Compression>,
    waker: Waker,
    skip: u64,
    resume_at: u64,
}

struct PreparedChunk {
    bytes: Segments,
    is_last: bool,
    checksum: Option<u32>,
    codec_job: Option<CodecJob>,
    compressed: Option<Buffer>,
}

struct AnnouncedChunk {
    bytes: Segments,
    resources: ChunkResources,
}

/// The resources that a chunk holds for as long as the receiver may fetch it.
enum ChunkResources {
    /// None, because its regions are registered as a whole.
    Nothing,
    Offers(Vec<Place>),
    StagingSlot(StagingSlot),
}

impl ChunkResources {
    fn release(self, context: &mut TransferContext) {
        match self {
            Self::Nothing => {}
            Self::Offers(places) => {
                context.link.withdraw(places);
                context.slots.offer_ended();
            }
            Self::StagingSlot(slot) => context.slots.put_back(slot),
        }
    }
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
        let session = source
            .compression
            .map(|(format, level)| context.network.codecs().session(format, level));
        let compressor = |session| ChunkCompressor {
            session,
            waker: context.wake_ups.waker(id),
            skip: 0,
            resume_at: 0,
        };
        let compressor = session.transpose()?.map(compressor);
        let format = source.compression.and_then(|(format, _)| wire::format_code(format));
        let chunk_size = context.network.chunk_size() as u32;
        context.link.post(Message::Offer(Offer { id, address, total, chunk_size, format }));
        let mut outgoing = Self {
            id,
            progress,
            total,
            remaining: source.segments,
            is_open,
            checksums: source.checksums,
            compressor,
            prepared_chunks: 0,
            prepared_bytes: 0,
            has_last: false,
            prepared: VecDeque::new(),
            unfetched: VecDeque::new(),
            announced: Summary::default(),
            allowed: None,
            failure: None,
        };
        outgoing.check_total(context);
        Ok(outgoing)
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
        if self.failure.is_some() {
            return Step::Waiting;
        }
        let has_prepared = self.prepare_chunk(context);
        match self.announce(context) {
            Ok(Step::Waiting) if has_prepared => Step::Worked,
            Ok(step) => step,
            Err(error) => {
                self.fail(error, context);
                Step::Waiting
            }
        }
    }

    /// Prepares one more chunk, if the receiver has room for it and its bytes are here.
    fn prepare_chunk(&mut self, context: &TransferContext) -> bool {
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
            return false;
        }
        let bytes = self.remaining.take(size as u64);
        self.has_last = !self.is_open && self.remaining.len() == 0;
        let checksum = self.checksums.then(|| wire::checksum(bytes.slices()));
        let compressor = self
            .compressor
            .as_ref()
            .filter(|compressor| self.prepared_chunks >= compressor.resume_at);
        let codec_job = compressor.filter(|_| bytes.len() >= 64).and_then(|compressor| {
            // If there is no memory to compress it in, the chunk is sent uncompressed.
            let mut plain = Vec::new();
            plain.try_reserve_exact(bytes.len() as usize).ok()?;
            bytes.slices().for_each(|slice| plain.extend_from_slice(slice));
            let output = Buffer::try_with_capacity(plain.len() - plain.len() / 8).ok()?;
            Some(CodecJob::start(&compressor.session, Request::compress(plain, output)))
        });
        (self.prepared_chunks, self.prepared_bytes) =
            (self.prepared_chunks + 1, self.prepared_bytes + bytes.len());
        self.prepared.push_back(PreparedChunk {
            bytes,
            is_last: self.has_last,
            checksum,
            codec_job,
            compressed: None,
        });
        true
    }

    fn announce(&mut self, context: &mut TransferContext) -> Result<Step> {
        let Some(next) = self.prepared.front_mut() else { return Ok(Step::Waiting) };
        if let (Some(codec_job), Some(compressor)) = (&mut next.codec_job, &mut self.compressor) {
            let Some(output) = codec_job.output(&compressor.waker) else {
                return Ok(Step::Waiting);
            };
            (next.codec_job, next.compressed) = (None, output.ok());
            compressor.skip = if next.compressed.is_some() {
                0
            } else {
                (2 * compressor.skip).clamp(1, MAX_SKIPPED_CHUNKS)
            };
            compressor.resume_at = self.announced.chunks + 1 + compressor.skip;
        }
        let (pieces, seal, resources) = match next.in_place(context) {
            Some((pieces, resources)) => (pieces, Ok(None), resources),
            None => match context.slots.take(self.allowed.is_some(), &mut context.link)? {
                Some(mut slot) => {
                    let len =
                        next.compressed.as_ref().map_or(next.bytes.len() as usize, |it| it.len());
                    let seal = next.stage(&mut slot.region[..len], context);
                    (vec![piece(slot.place, 0, len)], seal, ChunkResources::StagingSlot(slot))
                }
                None if self.allowed.is_some() => return Ok(Step::NeedsSlot),
                None => return Ok(Step::Waiting),
            },
        };
        let Some(PreparedChunk { bytes, is_last, checksum, .. }) = self.prepared.pop_front() else {
            unreachable!("it was just seen")
        };
        let (index, len) = (self.announced.chunks, bytes.len() as u32);
        let point = if index == 0 { &faults::FIRST_CHUNK } else { &faults::ANNOUNCE };
        let seal = match faults::check(point).and(seal) {
            Ok(seal) => seal,
            Err(error) => {
                resources.release(context);
                return Err(error);
            }
        };
        let chunk = Announcement { id: self.id, index, is_last, len, checksum, pieces, seal };
        self.announced.chunks += 1;
        self.announced.bytes += bytes.len();
        self.announced.wire_bytes += chunk.wire_len();
        self.unfetched.push_back(AnnouncedChunk { bytes, resources });
        context.link.post(Message::Chunk(chunk));
        Ok(Step::Worked)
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
        for AnnouncedChunk { bytes, resources } in self.unfetched.drain(..count) {
            resources.release(context);
            if let Some(progress) = self.progress.as_ref().filter(|_| have_arrived) {
                progress.add_bytes(bytes.len());
                // Only a feed waits for bytes.
                context.to_notify.extend(self.is_open.then(|| progress.clone()));
            }
        }
    }

    pub(super) fn fail(&mut self, error: Error, context: &mut TransferContext) {
        if self.failure.is_none() {
            context.link.post(Message::Abort { id: self.id, failure: Failure::of(&error) });
            self.failure = Some(error);
            self.prepared.clear();
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(super) fn is_pulled(&self) -> bool {
        self.progress.is_none()
    }

    pub(super) fn is_being_read(&self) -> bool {
        !self.unfetched.is_empty()
    }

    pub(super) fn is_all_sent(&self) -> bool {
        self.has_last && self.announced.chunks == self.prepared_chunks
    }

    /// Call once the receiver has stopped reading. Its `outcome` decides the result on both sides.
    pub(super) fn finish(mut self, outcome: Result<()>, context: &mut TransferContext) {
        if context.link.may_be_read {
            mem::forget(mem::take(&mut self.unfetched));
        }
        self.release(0, outcome.is_ok(), context);
        let result =
            outcome.map(|()| self.announced).map_err(|error| self.failure.take().unwrap_or(error));
        let progress = self.progress.take();
        // Drop our references first, so that the regions are unshared when the user sees the
        // result.
        drop(self);
        if let Some(progress) = progress {
            progress.end(Finished { result, regions: Vec::new() });
            context.to_notify.push(progress);
        }
    }
}

impl PreparedChunk {
    /// Its pieces, if the receiver can fetch them from where they are.
    fn in_place(&self, context: &mut TransferContext) -> Option<(Vec<Piece>, ChunkResources)> {
        let (link, count) = (&mut context.link, self.bytes.iter().len());
        let is_registered = |segment: &Segment| segment.region.memory().is_some();
        if count == 0 {
            return Some((Vec::new(), ChunkResources::Nothing));
        } else if link.is_encrypted
            || self.compressed.is_some()
            || count > MAX_PIECES
            || !self.bytes.iter().all(is_registered)
        {
            return None;
        } else if link.is_same_user {
            let pieces = self.bytes.iter().map(|Segment { region, range }| {
                Some(piece(link.place(region, Access::Offered)?, range.start, range.len()))
            });
            return Some((pieces.collect::<Option<_>>()?, ChunkResources::Nothing));
        } else if self.bytes.len() < count as u64 * MIN_OFFER_LEN {
            return None;
        }
        let places = Vec::from_iter(self.bytes.iter().map_while(|segment| link.offer(segment)));
        if places.len() < count {
            link.withdraw(places);
            return None;
        }
        let pieces = places.iter().zip(self.bytes.iter());
        let pieces = pieces.map(|(&place, segment)| piece(place, 0, segment.range.len())).collect();
        context.slots.offer_began();
        Some((pieces, ChunkResources::Offers(places)))
    }

    /// Copies or encrypts the chunk into `slot`, which has exactly the length to be sent.
    fn stage(&self, slot: &mut [u8], context: &mut TransferContext) -> Result<Option<Seal>> {
        let only_slice = self.bytes.slices().next().filter(|first| first.len() == slot.len());
        if let Some(plain) = self.compressed.as_deref().or(only_slice) {
            return context.link.seal(plain, slot);
        } else if !context.link.is_encrypted {
            self.bytes.gather(slot);
            return Ok(None);
        }
        let mut plain = context.scratch.take(slot.len())?;
        self.bytes.gather(&mut plain);
        let seal = context.link.seal(&plain[..slot.len()], slot);
        context.scratch.put_back(plain);
        seal
    }
}

fn piece(place: Place, start: usize, len: usize) -> Piece {
    Piece { key: place.key, address: place.address + start as u64, len: len as u32 }
}
