//! One chunk on its way into the destination: fetched, decrypted, decompressed and checked.
#![allow(unsafe_code)]

use std::{collections::VecDeque, mem, task::Waker};

use wd_core::{
    Buffer, Error, ErrorKind, Request, Result,
    comp::Compression,
    link::{Access, Fetch, Owner, Place},
};
use wd_sched::{Priority, Session};

use super::{
    batch::{Batch, Options, Span},
    receive_memory::{Part, zeroed},
    sessions::CodecJob,
    state::TransferContext,
};
use crate::{
    Region,
    chunk::ChunkInfo,
    net::Seal,
    wire::{Announcement, Piece},
};

/// What the chunks of one transfer share.
pub(super) struct Route {
    pub(super) id: u64,
    pub(super) codec: Option<Session<Compression>>,
    pub(super) waker: Waker,
    pub(super) priority: Priority,
    /// Whether the destination had better stay out of the caches.
    pub(super) is_cold: bool,
}

pub(super) struct IncomingChunk {
    pub(super) info: ChunkInfo,
    pub(super) len: usize,
    pub(super) parts: Vec<Part>,
    stage: Stage,
    tag: u64,
    expected: Option<u32>,
    /// Where an encrypted chunk is fetched to, so that no byte is used before it is authenticated.
    sealed: Option<(Seal, Region, usize)>,
    /// Where a compressed chunk is fetched or decrypted to.
    compressed: Option<Buffer>,
    /// Its spans lie in this chunk's own memory, or in `sources`.
    batch: Batch,
    sources: Sources,
}

enum Stage {
    /// By the link, or by the batch from views of the peer's memory.
    Fetching {
        is_viewed: bool,
    },
    Decompressing(CodecJob),
    /// The batch copies the plain bytes into the parts, or only sums those.
    Finishing,
    Ready,
}

/// Keeps alive what the batch reads.
#[derive(Default)]
struct Sources {
    views: Vec<Owner>,
    decrypted: Option<Region>,
    decompressed: Option<Buffer>,
}

impl IncomingChunk {
    /// Takes the buffers that the chunk needs on its way. It has no parts yet.
    pub(super) fn new(
        chunk: &Announcement,
        info: ChunkInfo,
        context: &mut TransferContext,
    ) -> Result<Self> {
        let (len, wire_len) = (chunk.len as usize, chunk.wire_len() as usize);
        let compressed = (wire_len < len).then(|| zeroed(wire_len)).transpose()?;
        let sealed = chunk
            .seal
            .map(|seal| context.scratch.take(wire_len).map(|buffer| (seal, buffer, wire_len)));
        Ok(Self {
            info,
            len,
            parts: Vec::new(),
            stage: Stage::Fetching { is_viewed: false },
            tag: 0,
            expected: chunk.checksum,
            sealed: sealed.transpose()?,
            compressed,
            batch: Batch::default(),
            sources: Sources::default(),
        })
    }

    /// Copies on the engine where the link shows the peer's memory, and otherwise has the link fetch it.
    pub(super) fn start(
        &mut self,
        pieces: Vec<Piece>,
        route: &Route,
        context: &mut TransferContext,
    ) {
        let is_direct = self.sealed.is_none() && self.compressed.is_none();
        let views: Option<Vec<_>> = pieces.iter().map(|piece| context.link.view(piece)).collect();
        let wants_landing = views.is_none();
        let targets: Vec<(&mut [u8], Option<u64>)> = match (&mut self.sealed, &mut self.compressed)
        {
            (Some((_, buffer, len)), _) => vec![(&mut buffer[..*len], None)],
            (None, Some(compressed)) => vec![(compressed, None)],
            (None, None) => Vec::from_iter(self.parts.iter_mut().map(|Part { region, .. }| {
                let landing =
                    wants_landing.then(|| context.link.place(region, Access::Landing)).flatten();
                (&mut **region, landing.map(|place| place.key))
            })),
        };
        let Some(views) = views else {
            self.tag = context.new_tag(route.id);
            // SAFETY: this chunk owns the targets. While its tag is being fetched, `advance` does not touch
            // them, and `into_parts` leaks them.
            return unsafe { fetch(self.tag, pieces, targets, route, context) };
        };
        let spans = Span::copying(
            views.iter().map(|view| view.bytes),
            targets.into_iter().map(|(target, _)| target),
        );
        self.sources.views = views.into_iter().map(|view| view.owner).collect();
        self.stage = Stage::Fetching { is_viewed: true };
        self.run(spans, is_direct, route, context);
    }

    /// `is_last` says that the spans are the plain bytes, in or on their way to the parts.
    fn run(&mut self, spans: Vec<Span>, is_last: bool, route: &Route, context: &TransferContext) {
        let wants_checksum = is_last && self.expected.is_some();
        let options =
            Options { wants_checksum, is_cold: is_last && route.is_cold, priority: route.priority };
        // SAFETY: this chunk holds all that the spans name. It touches none of it until the batch is ready, and
        // `into_parts` leaks what the batch has lost.
        self.batch = unsafe { Batch::start(&context.movers, spans, options) };
    }

    /// Does what can be done now. Returns whether the chunk is ready for the callback.
    pub(super) fn advance(&mut self, route: &Route, context: &mut TransferContext) -> Result<bool> {
        loop {
            let polled = self.batch.poll(&context.movers, &route.waker);
            if self.batch.needs_redo() && self.fail_over(context)? {
                continue;
            }
            let Some(found) = polled.transpose()? else {
                return Ok(false);
            };
            match &mut self.stage {
                // If the peer has closed the link, the next poll says so.
                Stage::Fetching { is_viewed: true } if !context.link.confirm_views() => {
                    return Ok(false);
                }
                Stage::Fetching { .. } if context.link.is_fetching(self.tag) => return Ok(false),
                Stage::Fetching { .. } => {
                    self.stage = Stage::Finishing;
                    self.sources.views.clear();
                    if found.is_none() {
                        self.decode(route, context)?;
                    }
                }
                Stage::Decompressing(job) => {
                    let plain = match job.poll(&route.waker).map(|(output, _)| output) {
                        None => return Ok(false),
                        Some(Ok(plain)) if plain.len() == self.len => plain,
                        Some(Err(error)) if error.kind() != ErrorKind::OutputFull => {
                            return Err(error);
                        }
                        _ => {
                            return Err(self
                                .damaged(ErrorKind::Corrupt, "decompresses to the wrong length"));
                        }
                    };
                    let bytes = &raw const **self.sources.decompressed.insert(plain);
                    self.stage = Stage::Finishing;
                    self.scatter(bytes, route, context);
                }
                Stage::Finishing if found != self.expected => {
                    return Err(self.damaged(ErrorKind::Checksum, "does not match its checksum"));
                }
                Stage::Finishing => {
                    self.sources
                        .decrypted
                        .take()
                        .into_iter()
                        .for_each(|plain| context.scratch.put_back(plain));
                    (self.stage, self.batch, self.sources) =
                        (Stage::Ready, Batch::default(), Sources::default());
                }
                Stage::Ready => return Ok(true),
            }
        }
    }

    /// Leaks what a failed device may still use, and redoes its work in new memory. Returns `false` if the
    /// destination is one that cannot be replaced.
    fn fail_over(&mut self, context: &TransferContext) -> Result<bool> {
        let targets: Vec<&mut [u8]> = match (&mut self.sealed, &mut self.compressed) {
            (Some((_, buffer, _)), _) => vec![buffer.surrender()?],
            (None, Some(compressed)) => {
                let new = zeroed(compressed.len())?;
                mem::forget(mem::replace(compressed, new));
                vec![compressed]
            }
            _ if !self.batch.has_targets() => {
                self.parts.iter().for_each(|part| part.region.keep_for_ever());
                Vec::new()
            }
            _ if self.parts.iter().any(|part| part.region.is_borrowed()) => return Ok(false),
            _ => {
                self.parts.iter_mut().map(|part| part.region.surrender()).collect::<Result<_>>()?
            }
        };
        // SAFETY: the sources are leaked next, and the old targets have been.
        unsafe { self.batch.redo(&context.movers, targets) };
        mem::forget(mem::take(&mut self.sources));
        Ok(true)
    }

    /// Decrypts what has been fetched, and starts the next stage.
    fn decode(&mut self, route: &Route, context: &mut TransferContext) -> Result<()> {
        if let Some((seal, buffer, len)) = self.sealed.take() {
            let plain: &mut [u8] = match (&mut self.compressed, &mut self.parts[..]) {
                (Some(compressed), _) => compressed,
                (None, [part]) => &mut part.region,
                _ => &mut self.sources.decrypted.insert(context.scratch.take(len)?)[..len],
            };
            context.link.open(seal, &buffer[..len], plain)?;
            context.scratch.put_back(buffer);
        }
        if let (Some(compressed), Some(codec)) = (self.compressed.take(), &route.codec) {
            let request = Request::decompress(compressed, Buffer::try_with_capacity(self.len)?);
            self.stage = Stage::Decompressing(CodecJob::start(codec, request, route.priority));
        } else if let Some(plain) = &self.sources.decrypted {
            self.scatter(&raw const plain[..self.len], route, context);
        } else if self.expected.is_some() {
            self.run(
                Span::summing(self.parts.iter().map(|part| &*part.region)),
                true,
                route,
                context,
            );
        }
        Ok(())
    }

    /// `plain` lies in the sources.
    fn scatter(&mut self, plain: *const [u8], route: &Route, context: &TransferContext) {
        let spans = Span::copying([plain], self.parts.iter_mut().map(|part| &mut *part.region));
        self.run(spans, true, route, context);
    }

    fn damaged(&self, kind: ErrorKind, what: &str) -> Error {
        Error::with_message(kind, format!("chunk {} {what}", self.info.index))
    }

    /// Whether the sender may use its memory again.
    pub(super) fn is_fetched(&self) -> bool {
        !matches!(self.stage, Stage::Fetching { .. })
    }

    /// For a failed transfer: collects what the engine has finished.
    pub(super) fn settle(&mut self, route: &Route, context: &TransferContext) {
        self.batch.poll(&context.movers, &route.waker);
    }

    pub(super) fn is_on_engine(&self) -> bool {
        self.batch.is_running()
    }

    pub(super) fn is_on_link(&self, context: &TransferContext) -> bool {
        context.link.is_fetching(self.tag)
    }

    /// `None`, with everything leaked, if the link or a device may still use its memory.
    pub(super) fn into_parts(mut self, context: &TransferContext) -> Option<Vec<Part>> {
        if self.is_on_link(context) || self.batch.has_lost_memory() {
            mem::forget(self);
            return None;
        }
        Some(mem::take(&mut self.parts))
    }
}

impl Drop for IncomingChunk {
    fn drop(&mut self) {
        if self.batch.has_lost_memory() {
            mem::forget((
                mem::take(&mut self.parts),
                self.sealed.take(),
                self.compressed.take(),
                mem::take(&mut self.sources),
            ));
        }
    }
}

/// Starts one fetch for each overlap of a piece and a target.
///
/// # Safety
/// The targets stay valid and untouched while `tag` is being fetched.
unsafe fn fetch(
    tag: u64,
    pieces: Vec<Piece>,
    targets: Vec<(&mut [u8], Option<u64>)>,
    route: &Route,
    context: &mut TransferContext,
) {
    let mut pieces = VecDeque::from(pieces);
    for (mut target, landing) in targets {
        while let Some(piece) = pieces.front_mut().filter(|_| !target.is_empty()) {
            let len = target.len().min(piece.len as usize);
            let to = target.split_off_mut(..len).expect("the room is that long");
            let mut fetch = Fetch::new(tag, Place { key: piece.key, address: piece.address }, to);
            (fetch.landing, fetch.is_cold) = (landing, route.is_cold);
            // SAFETY: the caller's promise.
            unsafe { context.link.fetch(fetch, route.priority) };
            (piece.address, piece.len) = (piece.address + len as u64, piece.len - len as u32);
            pieces.pop_front_if(|piece| piece.len == 0);
        }
    }
}
