//! Hands out the verified output in order, after having the markers in deflate's pieces resolved.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
};

use wd_core::comp::{Task, piece::Parts};

use super::{sum::Sum, verifier::VerifierEvent};
use crate::{Buffer, Channel, Codec, Completion, Priority, Request, Result, Terms};

/// Output, and where its buffer goes afterwards.
pub(super) struct Output {
    pub(super) buffer: Buffer,
    pub(super) range: Range<usize>,
    pub(super) home: Home,
}

#[derive(Clone, Copy)]
pub(super) enum Home {
    Verifier,
    Pieces,
    Outbox,
}

pub(super) enum Next {
    Output(Output),
    /// One that has no output.
    Event(VerifierEvent),
}

enum Entry {
    Ready(Next),
    Resolving { tag: u64, before: Sum, tail_checksum: u32 },
}

pub(super) struct Outbox {
    channel: Channel,
    entries: VecDeque<Entry>,
    resolved: HashMap<u64, Completion>,
    next_tag: u64,
    /// Of the current member, up to the end of its last piece.
    sum: Sum,
    pub(super) spare: Vec<Buffer>,
}

impl Output {
    pub(super) fn whole(buffer: Buffer, home: Home) -> Self {
        Self { range: 0..buffer.len(), buffer, home }
    }
}

impl Outbox {
    pub(super) fn new(codec: &Codec, depth: usize) -> Result<Self> {
        let (channel, sum) = (codec.channel(depth)?, Sum::new(codec.format()));
        Ok(Self {
            channel,
            entries: VecDeque::new(),
            resolved: HashMap::new(),
            next_tag: 0,
            sum,
            spare: Vec::new(),
        })
    }

    pub(super) fn push(&mut self, event: VerifierEvent) {
        let output = |buffer, home| Entry::Ready(Next::Output(Output::whole(buffer, home)));
        let entry = match event {
            VerifierEvent::SerialOutput(buffer) => output(buffer, Home::Verifier),
            VerifierEvent::SpeculativeOutput(buffer) => output(buffer, Home::Pieces),
            VerifierEvent::Piece { output, before, tail_checksum } => match self.resolve(output) {
                Ok(tag) => Entry::Resolving { tag, before, tail_checksum },
                Err(error) => Entry::Ready(Next::Event(VerifierEvent::Ended(Err(error)))),
            },
            other => Entry::Ready(Next::Event(other)),
        };
        self.entries.push_back(entry);
    }

    fn resolve(&mut self, piece: Buffer) -> Result<u64> {
        let capacity = piece.capacity() / 2;
        // The plan may have changed the sizes since these were made.
        self.spare.retain(|spare| spare.capacity() == capacity);
        let room = self.spare.pop().map_or_else(|| Buffer::try_with_capacity(capacity), Ok)?;
        self.next_tag += 1;
        let request = Request::new(Task::Resolve, piece, room).tag(self.next_tag);
        // Output waits for this, and not yet for the pieces that were submitted before it.
        let terms = Terms::new().priority(Priority::High);
        self.channel.submit_with(request, terms).expect("the channel is as deep as the pipeline");
        Ok(self.next_tag)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Waits until some piece has been resolved.
    pub(super) fn wait(&mut self) {
        self.channel.wait(usize::MAX, |done| drop(self.resolved.insert(done.tag, done)));
    }

    /// What comes next, if it is ready. It checks the trailers of members that had pieces.
    pub(super) fn pop(&mut self) -> Result<Option<Next>> {
        self.channel.poll(usize::MAX, |done| drop(self.resolved.insert(done.tag, done)));
        loop {
            match self.entries.pop_front() {
                None => return Ok(None),
                Some(Entry::Ready(Next::Event(VerifierEvent::Trailer { before, trailer }))) => {
                    self.sum.append(before);
                    self.sum.check(trailer)?;
                    if self.sum.is_ended_by(trailer) {
                        self.sum.take();
                    }
                }
                Some(Entry::Ready(next)) => return Ok(Some(next)),
                Some(entry @ Entry::Resolving { tag, before, tail_checksum }) => {
                    let Some(Completion { src: piece, dst: head, result, .. }) =
                        self.resolved.remove(&tag)
                    else {
                        self.entries.push_front(entry);
                        return Ok(None);
                    };
                    let tail_len = Parts::of(&piece).map_or(0, |parts| parts.tail.len());
                    self.sum.append(before);
                    self.sum.add(result?.detail.checksum, head.len() as u64);
                    self.sum.add(tail_checksum, tail_len as u64);
                    let tail = Output {
                        range: piece.len() - tail_len..piece.len(),
                        buffer: piece,
                        home: Home::Pieces,
                    };
                    self.entries.push_front(Entry::Ready(Next::Output(tail)));
                    return Ok(Some(Next::Output(Output::whole(head, Home::Outbox))));
                }
            }
        }
    }
}
