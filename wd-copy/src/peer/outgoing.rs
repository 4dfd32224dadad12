//! The sending side of one transfer.

use std::{collections::VecDeque, mem, sync::Arc, task::Waker};

use wd_core::{
    Buffer, Error, ErrorKind, Request, Result,
    comp::Compression,
    link::{Access, Place},
};
use wd_sched::Session;

use super::{Progress, codecs::Coding, staging::Slot, state::Means};
use crate::{
    Finished, Source, Summary, faults,
    net::Seal,
    source::{Segment, Segments},
    wire::{self, Address, Announcement, Failure, MOST_PIECES, Message, Offer, Piece, violation},
};

/// The most chunks that go untried after one that did not compress.
const LONGEST_PAUSE: u64 = 16;
/// Copying a shorter segment costs less than registering it.
const SHORTEST_OFFER: u64 = 32 << 10;

pub(super) struct Outgoing {
    id: u64,
    /// `None` if the peer pulled it.
    progress: Option<Arc<Progress>>,
    total: Option<u64>,
    uncut: Segments,
    /// Whether a feed may add to it.
    is_open: bool,
    checksums: bool,
    packer: Option<Packer>,
    cut_chunks: u64,
    cut_bytes: u64,
    has_last: bool,
    prepared: VecDeque<Cut>,
    /// What the receiver may be reading.
    unfetched: VecDeque<Lent>,
    announced: Summary,
    /// `None` until the receiver has matched it.
    allowed: Option<u64>,
    failure: Option<Error>,
}

struct Packer {
    session: Session<Compression>,
    waker: Waker,
    pause: u64,
    resume_at: u64,
}

struct Cut {
    bytes: Segments,
    is_last: bool,
    checksum: Option<u32>,
    coding: Option<Coding>,
    packed: Option<Buffer>,
}

struct Lent {
    bytes: Segments,
    loan: Loan,
}

/// What a chunk holds for as long as the receiver may fetch it.
enum Loan {
    /// Its regions are registered anyway.
    Nothing,
    Offers(Vec<Place>),
    Slot(Slot),
}

impl Loan {
    fn end(self, means: &mut Means) {
        match self {
            Self::Nothing => {}
            Self::Offers(places) => {
                means.wiring.withdraw(places);
                means.slots.offer_ended();
            }
            Self::Slot(slot) => means.slots.put_back(slot),
        }
    }
}

pub(super) enum Step {
    Worked,
    NeedsSlot,
    Waiting,
}

impl Outgoing {
    /// Makes the offer, unless it fails.
    pub(super) fn offer(
        (id, progress): (u64, Option<Arc<Progress>>),
        address: Address,
        source: Source,
        (total, is_open): (Option<u64>, bool),
        means: &mut Means,
    ) -> Result<Self> {
        faults::visit(&faults::SEND)?;
        let session =
            source.compression.map(|(format, level)| means.network.codecs().session(format, level));
        let packer =
            |session| Packer { session, waker: means.wake_ups.waker(id), pause: 0, resume_at: 0 };
        let packer = session.transpose()?.map(packer);
        let format = source.compression.and_then(|(format, _)| wire::format_code(format));
        let chunk_size = means.network.chunk_size() as u32;
        means.wiring.post(Message::Offer(Offer { id, address, total, chunk_size, format }));
        let mut outgoing = Self {
            id,
            progress,
            total,
            uncut: source.segments,
            is_open,
            checksums: source.checksums,
            packer,
            cut_chunks: 0,
            cut_bytes: 0,
            has_last: false,
            prepared: VecDeque::new(),
            unfetched: VecDeque::new(),
            announced: Summary::default(),
            allowed: None,
            failure: None,
        };
        outgoing.check_total(means);
        Ok(outgoing)
    }

    /// `None` ends the feed.
    pub(super) fn feed(&mut self, segment: Option<Segment>, means: &mut Means) -> Result<()> {
        match segment.filter(|_| self.failure.is_none()) {
            Some(segment) => self.uncut.push(segment),
            None => self.is_open = false,
        }
        self.check_total(means);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn check_total(&mut self, means: &mut Means) {
        let given = self.cut_bytes + self.uncut.len();
        if let Some(total) =
            self.total.filter(|&total| given > total || (given < total && !self.is_open))
        {
            let message = format!("{total} bytes were declared, and {given} were given");
            self.fail(Error::with_message(ErrorKind::InvalidSetting, message), means);
        }
    }

    pub(super) fn advance(&mut self, means: &mut Means) -> Step {
        if self.failure.is_some() {
            return Step::Waiting;
        }
        let has_cut = self.cut(means);
        match self.announce(means) {
            Ok(Step::Waiting) if has_cut => Step::Worked,
            Ok(step) => step,
            Err(error) => {
                self.fail(error, means);
                Step::Waiting
            }
        }
    }

    /// Prepares one more chunk, if the receiver has room for it and its bytes are here.
    fn cut(&mut self, means: &Means) -> bool {
        let size = means.network.chunk_size();
        let under_way = (self.prepared.len() + self.unfetched.len()) as u64;
        // A feed's last chunk waits for its end, so that one which is given too much never succeeds.
        let is_final = self.total.is_some_and(|total| total - self.cut_bytes <= size as u64);
        if self.has_last
            || self.cut_chunks >= self.allowed.unwrap_or(1)
            || under_way >= means.network.credits(size)
            || (self.is_open && (is_final || self.uncut.len() < size as u64))
        {
            return false;
        }
        let bytes = self.uncut.take(size as u64);
        self.has_last = !self.is_open && self.uncut.len() == 0;
        let checksum = self.checksums.then(|| wire::checksum(bytes.slices()));
        let packer = self.packer.as_ref().filter(|packer| self.cut_chunks >= packer.resume_at);
        let coding = packer.filter(|_| bytes.len() >= 64).and_then(|packer| {
            // Without the memory to compress it in, a chunk goes as it is.
            let mut plain = Vec::new();
            plain.try_reserve_exact(bytes.len() as usize).ok()?;
            bytes.slices().for_each(|slice| plain.extend_from_slice(slice));
            let room = Buffer::try_with_capacity(plain.len() - plain.len() / 8).ok()?;
            Some(Coding::start(&packer.session, Request::compress(plain, room)))
        });
        (self.cut_chunks, self.cut_bytes) = (self.cut_chunks + 1, self.cut_bytes + bytes.len());
        self.prepared.push_back(Cut {
            bytes,
            is_last: self.has_last,
            checksum,
            coding,
            packed: None,
        });
        true
    }

    fn announce(&mut self, means: &mut Means) -> Result<Step> {
        let Some(cut) = self.prepared.front_mut() else { return Ok(Step::Waiting) };
        if let (Some(coding), Some(packer)) = (&mut cut.coding, &mut self.packer) {
            let Some(output) = coding.output(&packer.waker) else { return Ok(Step::Waiting) };
            (cut.coding, cut.packed) = (None, output.ok());
            packer.pause =
                if cut.packed.is_some() { 0 } else { (2 * packer.pause).clamp(1, LONGEST_PAUSE) };
            packer.resume_at = self.announced.chunks + 1 + packer.pause;
        }
        let (pieces, seal, loan) = match cut.in_place(means) {
            Some((pieces, loan)) => (pieces, Ok(None), loan),
            None => match means.slots.take(self.allowed.is_some(), &mut means.wiring)? {
                Some(mut slot) => {
                    let len = cut.packed.as_ref().map_or(cut.bytes.len() as usize, |it| it.len());
                    let seal = cut.stage(&mut slot.region[..len], means);
                    (vec![piece(slot.place, 0, len)], seal, Loan::Slot(slot))
                }
                None if self.allowed.is_some() => return Ok(Step::NeedsSlot),
                None => return Ok(Step::Waiting),
            },
        };
        let Some(Cut { bytes, is_last, checksum, .. }) = self.prepared.pop_front() else {
            unreachable!("it was just seen")
        };
        let (index, len) = (self.announced.chunks, bytes.len() as u32);
        let point = if index == 0 { &faults::FIRST_CHUNK } else { &faults::ANNOUNCE };
        let seal = match faults::visit(point).and(seal) {
            Ok(seal) => seal,
            Err(error) => {
                loan.end(means);
                return Err(error);
            }
        };
        let chunk = Announcement { id: self.id, index, is_last, len, checksum, pieces, seal };
        self.announced.chunks += 1;
        self.announced.bytes += bytes.len();
        self.announced.wire_bytes += chunk.wire_len();
        self.unfetched.push_back(Lent { bytes, loan });
        means.wiring.post(Message::Chunk(chunk));
        Ok(Step::Worked)
    }

    /// An error is the peer's fault.
    pub(super) fn take_credit(
        &mut self,
        fetched: u64,
        allowed: u64,
        means: &mut Means,
    ) -> Result<()> {
        if fetched > self.announced.chunks {
            return Err(violation("credit for a chunk that was not sent"));
        }
        self.allowed = self.allowed.max(Some(allowed));
        self.release(self.announced.chunks - fetched, true, means);
        Ok(())
    }

    /// Keeps only the last `left` chunks.
    fn release(&mut self, left: u64, have_arrived: bool, means: &mut Means) {
        let count = (self.unfetched.len() as u64).saturating_sub(left) as usize;
        for Lent { bytes, loan } in self.unfetched.drain(..count) {
            loan.end(means);
            if let Some(progress) = self.progress.as_ref().filter(|_| have_arrived) {
                progress.add_bytes(bytes.len());
                // Only a feed waits for bytes.
                means.news.extend(self.is_open.then(|| progress.clone()));
            }
        }
    }

    pub(super) fn fail(&mut self, error: Error, means: &mut Means) {
        if self.failure.is_none() {
            means.wiring.post(Message::Abort { id: self.id, failure: Failure::of(&error) });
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
        self.has_last && self.announced.chunks == self.cut_chunks
    }

    /// Call once the receiver reads no more. Its `verdict` holds for both sides.
    pub(super) fn finish(mut self, verdict: Result<()>, means: &mut Means) {
        if means.wiring.may_be_read {
            mem::forget(mem::take(&mut self.unfetched));
        }
        self.release(0, verdict.is_ok(), means);
        let result =
            verdict.map(|()| self.announced).map_err(|error| self.failure.take().unwrap_or(error));
        let progress = self.progress.take();
        // The user must find the regions unshared.
        drop(self);
        if let Some(progress) = progress {
            progress.end(Finished { result, regions: Vec::new() });
            means.news.push(progress);
        }
    }
}

impl Cut {
    /// Its pieces, if the receiver can fetch them from where they are.
    fn in_place(&self, means: &mut Means) -> Option<(Vec<Piece>, Loan)> {
        let (wiring, count) = (&mut means.wiring, self.bytes.iter().len());
        let is_registered = |segment: &Segment| segment.region.memory().is_some();
        if count == 0 {
            return Some((Vec::new(), Loan::Nothing));
        } else if wiring.is_encrypted
            || self.packed.is_some()
            || count > MOST_PIECES
            || !self.bytes.iter().all(is_registered)
        {
            return None;
        } else if wiring.is_same_user {
            let pieces = self.bytes.iter().map(|Segment { region, range }| {
                Some(piece(wiring.place(region, Access::Offered)?, range.start, range.len()))
            });
            return Some((pieces.collect::<Option<_>>()?, Loan::Nothing));
        } else if self.bytes.len() < count as u64 * SHORTEST_OFFER {
            return None;
        }
        let places = Vec::from_iter(self.bytes.iter().map_while(|segment| wiring.offer(segment)));
        if places.len() < count {
            wiring.withdraw(places);
            return None;
        }
        let pieces = places.iter().zip(self.bytes.iter());
        let pieces = pieces.map(|(&place, segment)| piece(place, 0, segment.range.len())).collect();
        means.slots.offer_began();
        Some((pieces, Loan::Offers(places)))
    }

    /// Fills `slot`, which is as long as what is sent.
    fn stage(&self, slot: &mut [u8], means: &mut Means) -> Result<Option<Seal>> {
        let only_slice = self.bytes.slices().next().filter(|first| first.len() == slot.len());
        if let Some(plain) = self.packed.as_deref().or(only_slice) {
            return means.wiring.seal(plain, slot);
        } else if !means.wiring.is_encrypted {
            self.bytes.gather(slot);
            return Ok(None);
        }
        let mut plain = means.scratch.take(slot.len())?;
        self.bytes.gather(&mut plain);
        let seal = means.wiring.seal(&plain[..slot.len()], slot);
        means.scratch.put_back(plain);
        seal
    }
}

fn piece(place: Place, start: usize, len: usize) -> Piece {
    Piece { key: place.key, address: place.address + start as u64, len: len as u32 }
}
