//! One chunk on its way to where the receiver can fetch it: gathered, compressed, summed and sealed.
#![allow(unsafe_code)]

use std::{mem, task::Waker};

use wd_core::{
    Buffer, Request, Result,
    comp::Compression,
    link::{Access, Place},
};
use wd_sched::{Priority, Session};

use super::{
    batch::{Batch, Options, Span},
    receive_memory::zeroed,
    sessions::CodecJob,
    staging::StagingSlot,
    state::TransferContext,
};
use crate::{
    Region,
    net::Seal,
    source::{Segment, Segments},
    wire::{Announcement, MAX_PIECES, Piece},
};

/// Copying a shorter segment costs less than registering it.
const MIN_OFFER_LEN: u64 = 32 << 10;
const MIN_COMPRESSED_LEN: u64 = 64;

/// What the chunks of one transfer share.
pub(super) struct Route {
    pub(super) id: u64,
    pub(super) checksums: bool,
    pub(super) codec: Option<Session<Compression>>,
    pub(super) waker: Waker,
    pub(super) priority: Priority,
}

pub(super) struct OutgoingChunk {
    pub(super) index: u64,
    pub(super) bytes: Segments,
    is_last: bool,
    checksum: Option<u32>,
    /// Its spans lie in `bytes`, and in the chunk's own buffers or slot.
    batch: Batch,
    /// The bytes in one piece, for the codec or for the cipher.
    to_compress: Option<Buffer>,
    to_seal: Option<Region>,
    codec_job: Option<CodecJob>,
    compressed: Option<Buffer>,
    /// Whether compressing it paid, until that has been asked.
    verdict: Option<bool>,
    /// Once it has a place that the receiver can fetch from.
    placed: Option<(Vec<Piece>, Option<Seal>)>,
    resources: Resources,
}

/// What a chunk holds for as long as the receiver may fetch it.
#[derive(Default)]
enum Resources {
    /// None, because its regions are registered as a whole.
    #[default]
    Nothing,
    Offers(Vec<Place>),
    StagingSlot(StagingSlot),
}

impl OutgoingChunk {
    /// Starts the work that needs no place on the link.
    pub(super) fn start(
        (index, is_last): (u64, bool),
        bytes: Segments,
        compresses: bool,
        route: &Route,
        context: &mut TransferContext,
    ) -> Result<Self> {
        let (len, is_encrypted) = (bytes.len() as usize, context.link.is_encrypted);
        // If there is no memory to compress it in, the chunk is sent as it is.
        let to_compress =
            (compresses && bytes.len() >= MIN_COMPRESSED_LEN).then(|| zeroed(len).ok()).flatten();
        let needs_gathering = is_encrypted && to_compress.is_none() && bytes.iter().len() > 1;
        let to_seal = needs_gathering.then(|| context.scratch.take(len)).transpose()?;
        let (checksum, batch, codec_job, compressed, verdict, placed, resources) =
            Default::default();
        let mut chunk = Self {
            index,
            bytes,
            is_last,
            checksum,
            batch,
            to_compress,
            to_seal,
            codec_job,
            compressed,
            verdict,
            placed,
            resources,
        };
        let sources = Vec::from_iter(chunk.bytes.slices().map(std::ptr::from_ref));
        let spans = match (&mut chunk.to_compress, &mut chunk.to_seal) {
            (Some(plain), _) => Span::copying(sources, [&mut **plain]),
            (_, Some(plain)) => Span::copying(sources, [&mut plain[..len]]),
            // One that is staged is summed as it is copied.
            _ if route.checksums && (is_encrypted || may_stay(&chunk.bytes)) => {
                Span::summing(chunk.bytes.slices())
            }
            _ => return Ok(chunk),
        };
        chunk.run(spans, route.checksums, route, context);
        Ok(chunk)
    }

    fn run(
        &mut self,
        spans: Vec<Span>,
        wants_checksum: bool,
        route: &Route,
        context: &TransferContext,
    ) {
        let options = Options { wants_checksum, is_cold: false, priority: route.priority };
        // SAFETY: this chunk holds all that the spans name. It touches no target until the batch is ready, and
        // leaks what the batch has lost when it is dropped.
        self.batch = unsafe { Batch::start(&context.movers, spans, options) };
    }

    /// Collects what the engine has finished. Returns whether nothing is left there.
    pub(super) fn poll(&mut self, route: &Route, context: &mut TransferContext) -> Result<bool> {
        let mut polled = self.batch.poll(&context.movers, &route.waker);
        if polled.is_some() && self.batch.needs_redo() {
            self.fail_over(context)?;
            polled = self.batch.poll(&context.movers, &route.waker);
        }
        let Some(checksum) = polled.transpose()? else { return Ok(false) };
        (self.checksum, self.batch) = (self.checksum.or(checksum), Batch::default());
        if let (Some(plain), Some(codec)) = (self.to_compress.take(), &route.codec) {
            let room = Buffer::try_with_capacity(plain.len() - plain.len() / 8)?;
            self.codec_job =
                Some(CodecJob::start(codec, Request::compress(plain, room), route.priority));
        }
        if let Some(job) = &mut self.codec_job {
            let Some((result, plain)) = job.poll(&route.waker) else { return Ok(false) };
            (self.verdict, self.codec_job) = (Some(result.is_ok()), None);
            self.compressed = result.ok();
            if self.compressed.is_none() && context.link.is_encrypted {
                self.to_seal = Some(plain.into_vec().into());
            }
        }
        Ok(true)
    }

    /// Leaks what a failed device may still use, and redoes its work in new memory.
    fn fail_over(&mut self, context: &mut TransferContext) -> Result<()> {
        self.bytes.iter().for_each(|segment| segment.region.keep_for_ever());
        let target: &mut [u8] =
            match (&mut self.resources, &mut self.to_compress, &mut self.to_seal) {
                (Resources::StagingSlot(slot), ..) => {
                    slot.surrender(&mut context.link)?;
                    let (pieces, _) = self.placed.as_mut().expect("it has a slot");
                    pieces[0] = piece(slot.place, 0, pieces[0].len as usize);
                    &mut slot.region
                }
                (_, Some(plain), _) => {
                    let new = zeroed(plain.len())?;
                    mem::forget(mem::replace(plain, new));
                    plain
                }
                (.., Some(plain)) => plain.surrender()?,
                _ => &mut [],
            };
        // SAFETY: the sources are kept for ever, and the old target has been leaked.
        unsafe { self.batch.redo(&context.movers, vec![target]) };
        mem::forget(self.compressed.take());
        Ok(())
    }

    pub(super) fn take_verdict(&mut self) -> Option<bool> {
        self.verdict.take()
    }

    pub(super) fn is_placed(&self) -> bool {
        self.placed.is_some()
    }

    /// Call when [`poll`](Self::poll) is done. Returns `false` if it needs a slot and none is free.
    pub(super) fn place(
        &mut self,
        is_matched: bool,
        route: &Route,
        context: &mut TransferContext,
    ) -> Result<bool> {
        if let Some(pieces) = self.offer_in_place(context) {
            self.placed = Some((pieces, None));
            return Ok(true);
        }
        let Some(slot) = context.slots.take(is_matched, &mut context.link)? else {
            return Ok(false);
        };
        let len = self
            .compressed
            .as_ref()
            .map_or(self.bytes.len() as usize, |compressed| compressed.len());
        let pieces = vec![piece(slot.place, 0, len)];
        self.resources = Resources::StagingSlot(slot);
        let Resources::StagingSlot(slot) = &mut self.resources else {
            unreachable!("it was just set")
        };
        let target = &mut slot.region[..len];
        let whole = self.compressed.as_deref().or(self.to_seal.as_ref().map(|plain| &plain[..len]));
        let sources: Vec<_> =
            whole.map_or_else(|| self.bytes.slices().collect(), |whole| vec![whole]);
        if context.link.is_encrypted {
            self.placed = Some((pieces, context.link.seal(sources[0], target)?));
            self.to_seal
                .take()
                .filter(|_| route.codec.is_none())
                .into_iter()
                .for_each(|plain| context.scratch.put_back(plain));
        } else {
            let spans = Span::copying(sources.into_iter().map(std::ptr::from_ref), [target]);
            self.placed = Some((pieces, None));
            self.run(spans, route.checksums && self.checksum.is_none(), route, context);
        }
        Ok(true)
    }

    /// Its pieces, if the receiver can fetch them from where they are.
    fn offer_in_place(&mut self, context: &mut TransferContext) -> Option<Vec<Piece>> {
        let (link, count) = (&mut context.link, self.bytes.iter().len());
        if count == 0 {
            return Some(Vec::new());
        } else if link.is_encrypted || self.compressed.is_some() || !may_stay(&self.bytes) {
            return None;
        } else if link.is_same_user {
            let pieces = self.bytes.iter().map(|Segment { region, range }| {
                Some(piece(link.place(region, Access::Offered)?, range.start, range.len()))
            });
            return pieces.collect();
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
        self.resources = Resources::Offers(places);
        Some(pieces)
    }

    /// Call when it is placed, and [`poll`](Self::poll) is done.
    pub(super) fn announcement(&mut self, route: &Route) -> Announcement {
        let (pieces, seal) = self.placed.take().expect("it is placed");
        self.compressed = None;
        let (index, is_last, checksum, len) =
            (self.index, self.is_last, self.checksum, self.bytes.len() as u32);
        Announcement { id: route.id, index, is_last, len, checksum, pieces, seal }
    }

    /// For a failed transfer: collects what the engine has finished, and returns whether that is all.
    pub(super) fn settle(&mut self, route: &Route, context: &TransferContext) -> bool {
        self.batch.poll(&context.movers, &route.waker).is_some()
    }

    /// Call when the receiver does not read it.
    pub(super) fn release(mut self, context: &mut TransferContext) {
        match mem::take(&mut self.resources) {
            Resources::Nothing => {}
            Resources::Offers(places) => {
                context.link.withdraw(places);
                context.slots.offer_ended();
            }
            Resources::StagingSlot(slot) if self.batch.has_lost_memory() => {
                context.slots.lose(slot)
            }
            Resources::StagingSlot(slot) => context.slots.put_back(slot),
        }
    }
}

impl Drop for OutgoingChunk {
    fn drop(&mut self) {
        if self.batch.has_lost_memory() {
            mem::forget((mem::take(&mut self.bytes), mem::take(&mut self.resources)));
            mem::forget((self.to_compress.take(), self.to_seal.take(), self.compressed.take()));
        }
    }
}

/// Whether a link might read `bytes` where they are.
fn may_stay(bytes: &Segments) -> bool {
    bytes.iter().len() <= MAX_PIECES
        && bytes.iter().all(|segment| segment.region.memory().is_some())
}

fn piece(place: Place, start: usize, len: usize) -> Piece {
    Piece { key: place.key, address: place.address + start as u64, len: len as u32 }
}
