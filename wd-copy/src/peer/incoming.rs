//! The receiving side of one transfer.
#![allow(unsafe_code)]

use std::{collections::VecDeque, mem, sync::Arc, task::Waker};

use wd_core::{
    Buffer, Error, ErrorKind, Request, Result,
    comp::Compression,
    link::{Access, Fetch, Place},
};
use wd_sched::Session;

use super::{
    Progress,
    codecs::CodecJob,
    progress::ReceivedChunk,
    receive_memory::{Part, ReceiveMemory, zeroed},
    state::TransferContext,
};
use crate::{
    Destination, Finished, Region, Summary,
    chunk::ChunkInfo,
    faults,
    net::Seal,
    wire::{Announcement, Failure, Message, Offer, Piece, violation},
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
    codec: Option<Session<Compression>>,
    waker: Waker,
    /// Chunks that have been announced and have not gone to the callback, in order.
    in_flight: VecDeque<IncomingChunk>,
    announced: Summary,
    has_last: bool,
    /// How many chunks have been fetched, and how many the callback has finished with.
    fetched: u64,
    consumed: u64,
    credit_given: (u64, u64),
    /// How many chunks are in the callback or queued for it.
    in_callback: usize,
    result: Option<Result<()>>,
    has_sent_end: bool,
}

struct IncomingChunk {
    tag: u64,
    info: ChunkInfo,
    len: usize,
    checksum: Option<u32>,
    parts: Vec<Part>,
    /// Where an encrypted chunk is fetched to, so that no byte is used before it is authenticated.
    sealed: Option<EncryptedChunk>,
    /// Where a compressed chunk is fetched or decrypted to.
    compressed: Option<Buffer>,
    codec_job: Option<CodecJob>,
}

struct EncryptedChunk {
    seal: Seal,
    buffer: Region,
    len: usize,
}

impl Incoming {
    pub(super) fn new(
        progress: Arc<Progress>,
        key: u64,
        destination: Destination,
        waker: Waker,
    ) -> Self {
        let memory = ReceiveMemory::new(destination.regions);
        Self {
            progress,
            key,
            offer: None,
            capacity: memory.room().unwrap_or(u64::MAX),
            limit: destination.limit,
            memory,
            codec: None,
            waker,
            in_flight: VecDeque::new(),
            announced: Summary::default(),
            has_last: false,
            fetched: 0,
            consumed: 0,
            credit_given: (0, 0),
            in_callback: 0,
            result: None,
            has_sent_end: false,
        }
    }

    pub(super) fn accept(&mut self, offer: Offer, context: &TransferContext) {
        self.offer = Some(offer);
        let codec = self.check_length(offer.total.unwrap_or(0)).and_then(|()| {
            let codecs = context.network.codecs();
            offer.format().map(|format| codecs.session(format, format.default_level())).transpose()
        });
        match codec {
            Ok(codec) => self.codec = codec,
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
        let (end, wire_len) = (offset + len as u64, chunk.wire_len() as usize);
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
        if !fits || (wire_len < len && self.codec.is_none()) {
            return Err(violation("a chunk of the wrong length"));
        }
        if chunk.seal.is_some() != (context.link.is_encrypted && wire_len > 0) {
            return Err(violation("a chunk that is not encrypted as agreed"));
        }
        let allowed = self.check_length(end).and_then(|()| faults::check(&faults::FETCH));
        let buffers = allowed.and_then(|()| {
            let compressed = (wire_len < len).then(|| zeroed(wire_len)).transpose()?;
            let sealed = chunk.seal.map(|seal| {
                context.scratch.take(wire_len).map(|buffer| EncryptedChunk {
                    seal,
                    buffer,
                    len: wire_len,
                })
            });
            Ok((sealed.transpose()?, compressed, self.memory.take(len)?))
        });
        let Ok((sealed, compressed, parts)) = buffers.map_err(|error| self.fail(error)) else {
            return Ok(());
        };
        let Announcement { index, is_last, checksum, .. } = chunk;
        let mut pending = IncomingChunk {
            tag: context.new_tag(self.progress.id),
            info: ChunkInfo { request: self.key, index, is_last, offset, total: offer.total },
            len,
            checksum,
            parts,
            sealed,
            compressed,
            codec_job: None,
        };
        // Bypass the cache unless we read or overwrite the bytes soon. A callback does not count as
        // a reader: it runs on another core, and loses less from the cache misses than the copy
        // gains.
        let is_reused = matches!(self.memory, ReceiveMemory::Stream(_));
        let is_read_soon =
            is_reused || pending.sealed.is_some() || checksum.is_some() || self.codec.is_some();
        pending.start(
            chunk.pieces,
            !is_read_soon && offer.total >= Some(MIN_UNCACHED_LEN),
            context,
        );
        self.in_flight.push_back(pending);
        let wire_bytes = self.announced.wire_bytes + wire_len as u64;
        self.announced = Summary { bytes: end, chunks: index + 1, wire_bytes };
        self.has_last = is_last;
        Ok(())
    }

    /// Returns whether it may have more to do at once.
    pub(super) fn advance(&mut self, context: &mut TransferContext) -> bool {
        let (Some(offer), None) = (self.offer, &self.result) else { return false };
        let first = self.announced.chunks - self.in_flight.len() as u64;
        for pending in self.in_flight.iter_mut().skip((self.fetched - first) as usize) {
            if context.link.is_fetching(pending.tag) {
                break;
            }
            self.fetched += 1;
            if let Err(error) = pending.decode(self.codec.as_ref(), context) {
                self.fail(error);
                return true;
            }
        }
        let front = self.in_flight.front_mut().filter(|_| self.fetched > first);
        let verified = front.and_then(|pending| pending.verify(&self.waker));
        let has_worked = verified.is_some();
        match verified {
            Some(Ok(())) => self.deliver(context),
            Some(Err(error)) => self.fail(error),
            None => {}
        }
        let credit =
            (self.fetched, self.consumed + context.network.credits(offer.chunk_size as usize));
        if self.result.is_none() && mem::replace(&mut self.credit_given, credit) != credit {
            context.link.post(Message::Credit {
                id: offer.id,
                fetched: credit.0,
                allowed: credit.1,
            });
        }
        has_worked
    }

    fn deliver(&mut self, context: &mut TransferContext) {
        let Some(IncomingChunk { info, parts, len, .. }) = self.in_flight.pop_front() else {
            return;
        };
        self.progress.add_bytes(len as u64);
        self.in_callback += 1;
        if self.progress.has_callback {
            self.progress.deliver(ReceivedChunk { info, parts });
            context.to_notify.push(self.progress.clone());
        } else {
            self.consume(ReceivedChunk { info, parts }, Ok(()));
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

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.result, Some(Err(_)))
    }

    /// Sends `End` as soon as the result is final and no fetch reads the sender's memory. Only the
    /// last chunk's callback can still change the result.
    pub(super) fn send_end_if_final(&mut self, context: &mut TransferContext) {
        let is_on_last =
            self.in_callback > 0 && self.has_last && self.consumed + 1 == self.announced.chunks;
        if let (Some(Offer { id, .. }), Some(result)) = (self.offer, &self.result)
            && !(self.has_sent_end
                || self.is_fetching(context)
                || (is_on_last && self.in_flight.is_empty()))
        {
            context.link.post(Message::End { id, failure: result.as_ref().err().map(Failure::of) });
            self.has_sent_end = true;
        }
    }

    pub(super) fn is_fetching(&self, context: &TransferContext) -> bool {
        self.in_flight.iter().any(|pending| context.link.is_fetching(pending.tag))
    }

    pub(super) fn is_finished(&self, context: &TransferContext) -> bool {
        self.result.is_some()
            && self.in_callback == 0
            && (context.failure.is_some() || !self.is_fetching(context))
    }

    pub(super) fn finish(mut self, context: &mut TransferContext) {
        let must_leak = self.is_fetching(context);
        let result = self.result.expect("it is over");
        let regions = if must_leak {
            mem::forget(self.in_flight);
            Vec::new()
        } else {
            self.in_flight.into_iter().for_each(|pending| self.memory.put_back(pending.parts));
            self.memory.into_regions()
        };
        self.progress.end(Finished { result: result.map(|()| self.announced), regions });
        context.to_notify.push(self.progress);
    }
}

impl IncomingChunk {
    /// Starts one fetch for each overlap of a source piece and a destination part.
    fn start(&mut self, pieces: Vec<Piece>, is_cold: bool, context: &mut TransferContext) {
        let targets: Vec<(&mut [u8], Option<u64>)> = match (&mut self.sealed, &mut self.compressed)
        {
            (Some(EncryptedChunk { buffer, len, .. }), _) => vec![(&mut buffer[..*len], None)],
            (None, Some(compressed)) => vec![(compressed, None)],
            (None, None) => self
                .parts
                .iter_mut()
                .map(|Part { region, .. }| {
                    let landing =
                        context.link.place(region, Access::Landing).map(|place| place.key);
                    (&mut **region, landing)
                })
                .collect(),
        };
        let mut pieces = VecDeque::from(pieces);
        for (mut target, landing) in targets {
            while let Some(piece) = pieces.front_mut().filter(|_| !target.is_empty()) {
                let len = target.len().min(piece.len as usize);
                let to = target.split_off_mut(..len).expect("the room is that long");
                let mut fetch =
                    Fetch::new(self.tag, Place { key: piece.key, address: piece.address }, to);
                (fetch.landing, fetch.is_cold) = (landing, is_cold);
                // SAFETY: this chunk owns the target memory. While its tag is being fetched,
                // `advance` does not touch it, and `finish` leaks it.
                unsafe { context.link.fetch(fetch) };
                (piece.address, piece.len) = (piece.address + len as u64, piece.len - len as u32);
                pieces.pop_front_if(|piece| piece.len == 0);
            }
        }
        if !context.link.is_fetching(self.tag) {
            context.release_tag(self.tag);
        }
    }

    /// Call once it has been fetched. It decrypts the chunk, and starts decompressing it.
    fn decode(
        &mut self,
        codec: Option<&Session<Compression>>,
        context: &mut TransferContext,
    ) -> Result<()> {
        if let Some(EncryptedChunk { seal, buffer, len }) = self.sealed.take() {
            match (&mut self.compressed, &mut self.parts[..]) {
                (Some(compressed), _) => context.link.open(seal, &buffer[..len], compressed)?,
                (None, [part]) => context.link.open(seal, &buffer[..len], &mut part.region)?,
                (None, parts) => {
                    let mut plain = context.scratch.take(len)?;
                    context.link.open(seal, &buffer[..len], &mut plain[..len])?;
                    scatter(&plain, parts);
                    context.scratch.put_back(plain);
                }
            }
            context.scratch.put_back(buffer);
        }
        if let (Some(compressed), Some(codec)) = (self.compressed.take(), codec) {
            let request = Request::decompress(compressed, Buffer::try_with_capacity(self.len)?);
            self.codec_job = Some(CodecJob::start(codec, request));
        }
        Ok(())
    }

    /// Checks the chunk, after [`decode`](Self::decode). Returns `None` while it is being
    /// decompressed.
    fn verify(&mut self, waker: &Waker) -> Option<Result<()>> {
        let damaged = |kind, what| {
            Some(Err(Error::with_message(kind, format!("chunk {} {what}", self.info.index))))
        };
        if let Some(codec_job) = &mut self.codec_job {
            let plain = match codec_job.output(waker)? {
                Ok(plain) if plain.len() == self.len => plain,
                Err(error) if error.kind() != ErrorKind::OutputFull => return Some(Err(error)),
                _ => return damaged(ErrorKind::Corrupt, "decompresses to the wrong length"),
            };
            scatter(&plain, &mut self.parts);
        }
        let parts = self.parts.iter().map(|part| &*part.region);
        if self.checksum.is_some_and(|expected| crate::wire::checksum(parts) != expected) {
            return damaged(ErrorKind::Checksum, "does not match its checksum");
        }
        Some(Ok(()))
    }
}

fn scatter(mut plain: &[u8], parts: &mut [Part]) {
    for Part { region, .. } in parts {
        let len = region.len();
        region.copy_from_slice(plain.split_off(..len).expect("the parts are no longer"));
    }
}
