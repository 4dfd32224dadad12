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
    codecs::Coding,
    landing::{Landing, Part, zeroed},
    progress::Landed,
    state::Means,
};
use crate::{
    Destination, Finished, Region, Summary,
    chunk::Notice,
    faults,
    net::Seal,
    wire::{Announcement, Failure, Message, Offer, Piece, violation},
};

/// A transfer this long would push itself out of the caches anyway.
const COLD_FROM: u64 = 16 << 20;

pub(super) struct Incoming {
    pub(super) progress: Arc<Progress>,
    pub(super) key: u64,
    /// `None` until it has been matched.
    pub(super) offer: Option<Offer>,
    landing: Landing,
    room: u64,
    limit: u64,
    codec: Option<Session<Compression>>,
    waker: Waker,
    /// Chunks that have been announced and have not gone to the callback, in order.
    flights: VecDeque<Flight>,
    announced: Summary,
    has_last: bool,
    /// These count chunks from the first.
    fetched: u64,
    consumed: u64,
    credit_given: (u64, u64),
    /// How many chunks the callback has, or is due to have.
    lent: usize,
    result: Option<Result<()>>,
    has_told_sender: bool,
}

struct Flight {
    tag: u64,
    notice: Notice,
    len: usize,
    checksum: Option<u32>,
    parts: Vec<Part>,
    /// Where an encrypted chunk is fetched to, so that no byte is used before it is authenticated.
    sealed: Option<Sealed>,
    /// Where a compressed chunk is fetched or decrypted to.
    packed: Option<Buffer>,
    coding: Option<Coding>,
}

struct Sealed {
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
        let landing = Landing::new(destination.regions);
        Self {
            progress,
            key,
            offer: None,
            room: landing.room().unwrap_or(u64::MAX),
            limit: destination.limit,
            landing,
            codec: None,
            waker,
            flights: VecDeque::new(),
            announced: Summary::default(),
            has_last: false,
            fetched: 0,
            consumed: 0,
            credit_given: (0, 0),
            lent: 0,
            result: None,
            has_told_sender: false,
        }
    }

    pub(super) fn accept(&mut self, offer: Offer, means: &Means) {
        self.offer = Some(offer);
        let codec = self.check_length(offer.total.unwrap_or(0)).and_then(|()| {
            let codecs = means.network.codecs();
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
            _ if len > self.room => (ErrorKind::OutputFull, self.room, "the destination holds"),
            _ => return Ok(()),
        };
        Err(Error::with_message(
            kind,
            format!("the transfer has at least {len} bytes, and {what} {most}"),
        ))
    }

    /// An error is the peer's fault.
    pub(super) fn take_chunk(&mut self, chunk: Announcement, means: &mut Means) -> Result<()> {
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
        if chunk.seal.is_some() != (means.wiring.is_encrypted && wire_len > 0) {
            return Err(violation("a chunk that is not encrypted as agreed"));
        }
        let allowed = self.check_length(end).and_then(|()| faults::visit(&faults::FETCH));
        let room = allowed.and_then(|()| {
            let packed = (wire_len < len).then(|| zeroed(wire_len)).transpose()?;
            let sealed = chunk.seal.map(|seal| {
                means.scratch.take(wire_len).map(|buffer| Sealed { seal, buffer, len: wire_len })
            });
            Ok((sealed.transpose()?, packed, self.landing.take(len)?))
        });
        let Ok((sealed, packed, parts)) = room.map_err(|error| self.fail(error)) else {
            return Ok(());
        };
        let Announcement { index, is_last, checksum, .. } = chunk;
        let mut flight = Flight {
            tag: means.new_tag(self.progress.id),
            notice: Notice { request: self.key, index, is_last, offset, total: offer.total },
            len,
            checksum,
            parts,
            sealed,
            packed,
            coding: None,
        };
        // A callback alone does not count: it runs on another core, and loses less than the copy gains.
        let is_reused = matches!(self.landing, Landing::Stream(_));
        let is_read_soon =
            is_reused || flight.sealed.is_some() || checksum.is_some() || self.codec.is_some();
        flight.start(chunk.pieces, !is_read_soon && offer.total >= Some(COLD_FROM), means);
        self.flights.push_back(flight);
        let wire_bytes = self.announced.wire_bytes + wire_len as u64;
        self.announced = Summary { bytes: end, chunks: index + 1, wire_bytes };
        self.has_last = is_last;
        Ok(())
    }

    /// Returns whether it may have more to do at once.
    pub(super) fn advance(&mut self, means: &mut Means) -> bool {
        let (Some(offer), None) = (self.offer, &self.result) else { return false };
        let first = self.announced.chunks - self.flights.len() as u64;
        for flight in self.flights.iter_mut().skip((self.fetched - first) as usize) {
            if means.wiring.is_fetching(flight.tag) {
                break;
            }
            self.fetched += 1;
            if let Err(error) = flight.unpack(self.codec.as_ref(), means) {
                self.fail(error);
                return true;
            }
        }
        let front = self.flights.front_mut().filter(|_| self.fetched > first);
        let verdict = front.and_then(|flight| flight.verify(&self.waker));
        let has_worked = verdict.is_some();
        match verdict {
            Some(Ok(())) => self.deliver(means),
            Some(Err(error)) => self.fail(error),
            None => {}
        }
        let credit =
            (self.fetched, self.consumed + means.network.credits(offer.chunk_size as usize));
        if self.result.is_none() && mem::replace(&mut self.credit_given, credit) != credit {
            means.wiring.post(Message::Credit {
                id: offer.id,
                fetched: credit.0,
                allowed: credit.1,
            });
        }
        has_worked
    }

    fn deliver(&mut self, means: &mut Means) {
        let Some(Flight { notice, parts, len, .. }) = self.flights.pop_front() else { return };
        self.progress.add_bytes(len as u64);
        self.lent += 1;
        if self.progress.has_callback {
            self.progress.deliver(Landed { notice, parts });
            means.news.push(self.progress.clone());
        } else {
            self.consume(Landed { notice, parts }, Ok(()));
        }
    }

    /// Takes a chunk back from the callback.
    pub(super) fn consume(&mut self, chunk: Landed, result: Result<()>) {
        self.landing.put_back(chunk.parts);
        (self.lent, self.consumed) = (self.lent - 1, self.consumed + 1);
        match result {
            // The user has acted on all of it, so a cancel that came meanwhile is too late.
            Ok(()) if chunk.notice.is_last => self.result = Some(Ok(())),
            Ok(()) => {}
            Err(error) => self.fail(error),
        }
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.result.get_or_insert(Err(error));
        for chunk in self.progress.recall() {
            self.landing.put_back(chunk.parts);
            self.lent -= 1;
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.result, Some(Err(_)))
    }

    /// Gives the verdict as soon as it is final and the sender's memory is free. Only the last chunk's
    /// callback can still change it.
    pub(super) fn tell_sender(&mut self, means: &mut Means) {
        let is_on_last =
            self.lent > 0 && self.has_last && self.consumed + 1 == self.announced.chunks;
        if let (Some(Offer { id, .. }), Some(result)) = (self.offer, &self.result)
            && !(self.has_told_sender
                || self.is_written(means)
                || (is_on_last && self.flights.is_empty()))
        {
            means.wiring.post(Message::End { id, failure: result.as_ref().err().map(Failure::of) });
            self.has_told_sender = true;
        }
    }

    pub(super) fn is_written(&self, means: &Means) -> bool {
        self.flights.iter().any(|flight| means.wiring.is_fetching(flight.tag))
    }

    pub(super) fn is_over(&self, means: &Means) -> bool {
        self.result.is_some()
            && self.lent == 0
            && (means.failure.is_some() || !self.is_written(means))
    }

    pub(super) fn finish(mut self, means: &mut Means) {
        let is_withheld = self.is_written(means);
        let result = self.result.expect("it is over");
        let regions = if is_withheld {
            mem::forget(self.flights);
            Vec::new()
        } else {
            self.flights.into_iter().for_each(|flight| self.landing.put_back(flight.parts));
            self.landing.into_regions()
        };
        self.progress.end(Finished { result: result.map(|()| self.announced), regions });
        means.news.push(self.progress);
    }
}

impl Flight {
    /// One fetch for each overlap of a piece and a part.
    fn start(&mut self, pieces: Vec<Piece>, is_cold: bool, means: &mut Means) {
        let rooms: Vec<(&mut [u8], Option<u64>)> = match (&mut self.sealed, &mut self.packed) {
            (Some(Sealed { buffer, len, .. }), _) => vec![(&mut buffer[..*len], None)],
            (None, Some(packed)) => vec![(packed, None)],
            (None, None) => self
                .parts
                .iter_mut()
                .map(|Part { region, .. }| {
                    let landing =
                        means.wiring.place(region, Access::Landing).map(|place| place.key);
                    (&mut **region, landing)
                })
                .collect(),
        };
        let mut pieces = VecDeque::from(pieces);
        for (mut room, landing) in rooms {
            while let Some(piece) = pieces.front_mut().filter(|_| !room.is_empty()) {
                let len = room.len().min(piece.len as usize);
                let to = room.split_off_mut(..len).expect("the room is that long");
                let mut fetch =
                    Fetch::new(self.tag, Place { key: piece.key, address: piece.address }, to);
                (fetch.landing, fetch.is_cold) = (landing, is_cold);
                // SAFETY: the flight owns the room. While its tag is being fetched, `advance` leaves
                // it alone, and `finish` forgets it.
                unsafe { means.wiring.fetch(fetch) };
                (piece.address, piece.len) = (piece.address + len as u64, piece.len - len as u32);
                pieces.pop_front_if(|piece| piece.len == 0);
            }
        }
        if !means.wiring.is_fetching(self.tag) {
            means.owner_of(self.tag);
        }
    }

    /// Call once it has been fetched. It decrypts the chunk, and starts decompressing it.
    fn unpack(&mut self, codec: Option<&Session<Compression>>, means: &mut Means) -> Result<()> {
        if let Some(Sealed { seal, buffer, len }) = self.sealed.take() {
            match (&mut self.packed, &mut self.parts[..]) {
                (Some(packed), _) => means.wiring.open(seal, &buffer[..len], packed)?,
                (None, [part]) => means.wiring.open(seal, &buffer[..len], &mut part.region)?,
                (None, parts) => {
                    let mut plain = means.scratch.take(len)?;
                    means.wiring.open(seal, &buffer[..len], &mut plain[..len])?;
                    scatter(&plain, parts);
                    means.scratch.put_back(plain);
                }
            }
            means.scratch.put_back(buffer);
        }
        if let (Some(packed), Some(codec)) = (self.packed.take(), codec) {
            let request = Request::decompress(packed, Buffer::try_with_capacity(self.len)?);
            self.coding = Some(Coding::start(codec, request));
        }
        Ok(())
    }

    /// Call after [`unpack`](Self::unpack). `None` while it is being decompressed.
    fn verify(&mut self, waker: &Waker) -> Option<Result<()>> {
        let damaged = |kind, what| {
            Some(Err(Error::with_message(kind, format!("chunk {} {what}", self.notice.index))))
        };
        if let Some(coding) = &mut self.coding {
            let plain = match coding.output(waker)? {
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
