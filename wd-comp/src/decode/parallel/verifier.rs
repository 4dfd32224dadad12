//! The thread that checks the pieces in order against the real position in the stream.

use std::{
    collections::HashMap,
    mem,
    ops::Range,
    sync::mpsc::{Receiver, Sender},
};

use wd_core::comp::piece::Parts;

use super::{
    Boundary,
    cursor::{Cursor, Step},
    plan::{PieceStats, STEP_BUFFERS},
    sum::{Sum, Trailer},
};
use crate::{Buffer, Completion, Error, Poller, Summary};

pub(super) enum VerifierInput {
    /// The next input, which is `bytes` of the piece's buffer.
    Piece { content: PieceData, bytes: Range<usize>, start: Option<Boundary> },
    /// There is no more input. It holds the error, if one ended the input.
    Finish(Option<Error>),
}

pub(super) enum PieceData {
    Inline(Buffer),
    /// The piece's buffers arrive in the completion with this tag.
    Submitted(u64),
}

pub(super) enum VerifierEvent {
    /// Output that the verifier decoded itself. The buffer must be sent back to it.
    SerialOutput(Buffer),
    /// Output that a worker decoded, in the piece's own buffer.
    SpeculativeOutput(Buffer),
    /// Deflate blocks that a worker decoded, with their window set. `before` sums the member's serial output
    /// since its last piece.
    Piece { output: Buffer, before: Sum, tail_checksum: u32 },
    /// Of a member that had such pieces.
    Trailer { before: Sum, trailer: Trailer },
    /// All of a piece's output has been sent.
    PieceDone { src: Buffer, unused: Option<Buffer>, stats: PieceStats },
    /// The last event. `bytes_out` is left for the receiver to count.
    Ended(Result<Summary, Error>),
}

/// Why the verifier stops.
enum Stop {
    Ended {
        trailing_garbage: bool,
    },
    Failed(Error),
    /// The pipeline has been dropped.
    Disconnected,
}

pub(super) struct Verifier {
    cursor: Box<Cursor>,
    poller: Poller,
    events: Sender<VerifierEvent>,
    completed: HashMap<u64, Completion>,
    /// The end of the last piece, which the cursor could not use without the next bytes.
    carry: Vec<u8>,
    /// The step buffer that is being filled.
    output: Buffer,
    recycled: Receiver<Buffer>,
    step_capacity: usize,
    unallocated_buffers: usize,
    produced: u64,
}

impl Verifier {
    pub(super) fn new(
        cursor: Box<Cursor>,
        step_capacity: usize,
        poller: Poller,
        events: Sender<VerifierEvent>,
        recycled: Receiver<Buffer>,
    ) -> Self {
        Self {
            cursor,
            poller,
            events,
            completed: HashMap::new(),
            carry: Vec::new(),
            output: Buffer::default(),
            recycled,
            step_capacity,
            unallocated_buffers: STEP_BUFFERS,
            produced: 0,
        }
    }

    pub(super) fn run(mut self, inputs: Receiver<VerifierInput>) {
        let result = match inputs.into_iter().find_map(|message| self.handle(message).err()) {
            Some(Stop::Ended { trailing_garbage }) => self.cursor.check_end(trailing_garbage),
            Some(Stop::Failed(error)) => Err(error),
            Some(Stop::Disconnected) | None => return,
        };
        // This fails only if the pipeline has been dropped, and then nobody needs the result.
        let _ = self.flush().and_then(|()| self.send(VerifierEvent::Ended(result)));
    }

    fn handle(&mut self, message: VerifierInput) -> Result<(), Stop> {
        match message {
            VerifierInput::Piece { content, bytes, start } => {
                self.process_piece(content, bytes, start)
            }
            VerifierInput::Finish(failure) => {
                let rest = mem::take(&mut self.carry);
                self.decode(&rest, failure.is_none())?;
                Err(Stop::Failed(failure.unwrap_or(Error::truncated())))
            }
        }
    }

    fn process_piece(
        &mut self,
        content: PieceData,
        range: Range<usize>,
        start: Option<Boundary>,
    ) -> Result<(), Stop> {
        let (src, mut unused, speculative) = match content {
            PieceData::Inline(src) => (src, None, None),
            PieceData::Submitted(tag) => {
                let done = self.completion(tag)?;
                (
                    done.src,
                    Some(done.dst),
                    done.result.ok().filter(|done| done.consumed > range.start),
                )
            }
        };
        let (bytes, produced_before) = (&src[range.clone()], self.produced);
        let mut speculation_hit = unused.is_some().then_some(false);
        let mut used = self.drain_carry(bytes)?;
        let starts_at_cursor =
            used == 0 && self.carry.is_empty() && self.cursor.boundary() == start;
        if let Some(speculative) = speculative.filter(|_| starts_at_cursor)
            && let Some(mut output) = unused.take_if(|output| {
                !matches!(start, Some(Boundary::Block(_))) || Parts::of(output).is_some()
            })
        {
            (used, speculation_hit) =
                (speculative.consumed.min(range.end) - range.start, Some(true));
            self.flush()?;
            if let Some(used_bits) = speculative.detail.boundary {
                let (len, before) = self.cursor.skip_blocks(&bytes[..used], used_bits, &mut output);
                self.produced += len as u64;
                self.send(VerifierEvent::Piece {
                    output,
                    before,
                    tail_checksum: speculative.detail.checksum,
                })?;
            } else {
                self.cursor.skip(&bytes[..used], &output);
                self.produced += output.len() as u64;
                self.send(VerifierEvent::SpeculativeOutput(output))?;
            }
        }
        if used < bytes.len() {
            used += self.decode(&bytes[used..], false)?;
            self.carry.extend_from_slice(&bytes[used..]);
        }
        let (produced, member_len) = (self.produced - produced_before, self.cursor.member_len());
        let stats = PieceStats { consumed: bytes.len(), produced, speculation_hit, member_len };
        self.flush()?;
        self.send(VerifierEvent::PieceDone { src, unused, stats })
    }

    fn completion(&mut self, tag: u64) -> Result<Completion, Stop> {
        loop {
            if let Some(done) = self.completed.remove(&tag) {
                return Ok(done);
            }
            if self.poller.wait(usize::MAX, |done| drop(self.completed.insert(done.tag, done))) == 0
            {
                return Err(Stop::Disconnected);
            }
        }
    }

    /// Appends `next` to the carry byte by byte, until the cursor has consumed the old carry.
    /// Returns how many bytes of `next` are used up. If a carry remains, all of `next` is in it.
    fn drain_carry(&mut self, next: &[u8]) -> Result<usize, Stop> {
        let (mut carry, mut appended) = (mem::take(&mut self.carry), 0);
        while carry.len() > appended {
            let Some(&byte) = next.get(appended) else {
                self.carry = carry;
                return Ok(appended);
            };
            carry.push(byte);
            appended += 1;
            let mut used = 0;
            while carry.len() - used > appended {
                let Some(consumed) = self.step(&carry[used..], false)? else { break };
                used += consumed;
            }
            carry.drain(..used);
        }
        Ok(appended - carry.len())
    }

    /// Decodes as much of `src` as it can, and returns how much that was.
    fn decode(&mut self, src: &[u8], last: bool) -> Result<usize, Stop> {
        let mut used = 0;
        while let Some(consumed) = self.step(&src[used..], last)? {
            used += consumed;
        }
        Ok(used)
    }

    /// Returns the input used, or `None` if the cursor needs more.
    fn step(&mut self, src: &[u8], last: bool) -> Result<Option<usize>, Stop> {
        if self.output.len() == self.output.capacity() {
            self.flush()?;
            self.output = self.step_buffer()?;
        }
        let filled = self.output.len();
        let room = &mut self.output.room_mut()[filled..];
        match self.cursor.step(src, room, last).map_err(Stop::Failed)? {
            Step::Advanced { consumed, produced, unchecked } => {
                self.output.set_len(filled + produced);
                self.produced += produced as u64;
                if let Some((before, trailer)) = unchecked {
                    self.flush()?;
                    self.send(VerifierEvent::Trailer { before, trailer })?;
                }
                Ok(Some(consumed))
            }
            Step::NeedsInput => Ok(None),
            Step::Ended { trailing_garbage } => Err(Stop::Ended { trailing_garbage }),
        }
    }

    fn step_buffer(&mut self) -> Result<Buffer, Stop> {
        let mut buffer = match self.recycled.try_recv() {
            Ok(buffer) => buffer,
            Err(_) if self.unallocated_buffers > 0 => {
                self.unallocated_buffers -= 1;
                Buffer::with_capacity(self.step_capacity)
            }
            Err(_) => self.recycled.recv().map_err(|_| Stop::Disconnected)?,
        };
        buffer.set_len(0);
        Ok(buffer)
    }

    fn flush(&mut self) -> Result<(), Stop> {
        if self.output.is_empty() {
            return Ok(());
        }
        let output = mem::take(&mut self.output);
        self.send(VerifierEvent::SerialOutput(output))
    }

    fn send(&self, event: VerifierEvent) -> Result<(), Stop> {
        self.events.send(event).map_err(|_| Stop::Disconnected)
    }
}
