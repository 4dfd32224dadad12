//! The caller's side once threads have started: it submits pieces, and takes the verified output.

use std::{
    io::Read,
    panic,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, JoinHandle},
};

use wd_core::comp::{Task, piece};

use super::{
    Boundary, KIB,
    cursor::Cursor,
    input::Input,
    lz4,
    outbox::{Home, Next, Outbox, Output},
    plan::{INPUT_MARGIN, PieceStats, SplitPlan, Unit},
    splitter::Splitter,
    stream::Item,
    verifier::{PieceData, Verifier, VerifierEvent, VerifierInput},
};
use crate::{Buffer, Codec, Error, ErrorKind, Request, Result, Submitter};

/// Fewer deflate blocks are not worth two requests.
const MIN_BLOCKS_LEN: usize = 4 * KIB;

pub(super) struct Pipeline {
    splitter: Splitter,
    plan: SplitPlan,
    submitter: Submitter,
    outbox: Outbox,
    to_verifier: Sender<VerifierInput>,
    events: Receiver<VerifierEvent>,
    recycle_sender: Sender<Buffer>,
    /// Declared after the channels, so that they close first, which makes the thread exit.
    verifier: JoinOnDrop,
    next_tag: u64,
    /// The pieces whose output has not all been delivered, and those of them that were submitted.
    in_flight: (usize, usize),
    has_input: bool,
    spare_inputs: Vec<Buffer>,
    spare_outputs: Vec<Buffer>,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

impl Pipeline {
    /// Goes on from `cursor`, whose work so far is in `stats`. It takes the cursor, unless threads cannot
    /// start.
    pub(super) fn start(
        codec: &Codec,
        cursor: &mut Option<Box<Cursor>>,
        stats: &PieceStats,
    ) -> Option<Self> {
        let mut plan = SplitPlan::new(codec)?;
        plan.update(stats);
        let (submitter, poller) = codec.channel(plan.max_depth()).ok()?.split();
        let outbox = Outbox::new(codec, plan.max_depth()).ok()?;
        let ((to_verifier, inputs), (event_sender, events)) = (mpsc::channel(), mpsc::channel());
        let ((recycle_sender, recycled), (cursor_sender, given)) =
            (mpsc::channel(), mpsc::channel());
        let step_capacity = plan.step_capacity;
        let work = move || {
            if let Ok(cursor) = given.recv() {
                Verifier::new(cursor, step_capacity, poller, event_sender, recycled).run(inputs);
            }
        };
        let thread = thread::Builder::new().name("wd-decode".into()).spawn(work).ok()?;
        let cursor = cursor.take()?;
        let splitter = Splitter::new(codec.format(), cursor.lz4_place());
        cursor_sender.send(cursor).expect("the thread waits for it");
        Some(Self {
            splitter,
            plan,
            submitter,
            outbox,
            to_verifier,
            events,
            recycle_sender,
            verifier: JoinOnDrop(Some(thread)),
            next_tag: 0,
            in_flight: (0, 0),
            has_input: true,
            spare_inputs: Vec::new(),
            spare_outputs: Vec::new(),
        })
    }

    pub(super) fn next<R: Read>(&mut self, input: &mut Input<R>) -> Result<Item> {
        loop {
            self.events.try_iter().for_each(|event| self.outbox.push(event));
            match self.outbox.pop()? {
                Some(Next::Output(output)) => return Ok(Item::Output(output)),
                Some(Next::Event(VerifierEvent::Ended(result))) => return result.map(Item::End),
                Some(Next::Event(VerifierEvent::PieceDone { src, unused, stats })) => {
                    self.in_flight.0 -= 1;
                    self.in_flight.1 -= usize::from(stats.speculation_hit.is_some());
                    self.plan.update(&stats);
                    self.spare_inputs.push(src);
                    self.spare_outputs.extend(unused);
                }
                Some(Next::Event(_)) => unreachable!("the outbox handles the other events"),
                None if self.feed(input) => {}
                None if self.outbox.is_empty() => {
                    let event = self.next_event();
                    self.outbox.push(event);
                }
                None => self.outbox.wait(),
            }
        }
    }

    /// Takes back the buffer of output that has been delivered.
    pub(super) fn recycle(&mut self, Output { buffer, home, .. }: Output) {
        match home {
            // A failed send is harmless: the verifier exits only after sending its last event.
            Home::Verifier => drop(self.recycle_sender.send(buffer)),
            Home::Pieces => self.spare_outputs.push(buffer),
            Home::Outbox => self.outbox.spare.push(buffer),
        }
    }

    fn next_event(&mut self) -> VerifierEvent {
        self.events.recv().unwrap_or_else(|_| match self.verifier.0.take().map(JoinHandle::join) {
            Some(Err(payload)) => panic::resume_unwind(payload),
            _ => VerifierEvent::Ended(Err(Error::new(
                ErrorKind::Unavailable,
                "the decoder has stopped",
            ))),
        })
    }

    /// Passes on one more piece, if there is room for it. Returns whether it did anything.
    fn feed<R: Read>(&mut self, input: &mut Input<R>) -> bool {
        let (pieces, outputs) = self.plan.depths();
        if !self.has_input || self.in_flight.0 >= pieces || self.in_flight.1 >= outputs {
            return false;
        }
        // A read that may wait comes only after all output, since this thread delivers that too.
        input.has_paused &= self.in_flight.0 > 0 || !input.unread().is_empty();
        let message = match self.next_piece(input) {
            Ok(Some(piece)) => piece,
            Ok(None) if !input.is_exhausted => {
                input.has_paused &= self.in_flight.0 > 0;
                return !input.has_paused;
            }
            Ok(None) => VerifierInput::Finish(input.failure.take()),
            Err(error) => VerifierInput::Finish(Some(error)),
        };
        self.has_input =
            matches!(message, VerifierInput::Piece { .. }) & self.to_verifier.send(message).is_ok();
        true
    }

    fn next_piece<R: Read>(&mut self, input: &mut Input<R>) -> Result<Option<VerifierInput>> {
        let cut = self.splitter.cut(input, &mut self.plan);
        let (len, start) = (cut.bytes.len(), cut.start);
        if len == 0 {
            return Ok(None);
        }
        let has_blocks = self.plan.unit == Unit::Blocks;
        let (task, prefix, suffix) = match start {
            Some(Boundary::Member) if cut.end == start => {
                (Some(Task::DecodeMembers), Vec::new(), &[][..])
            }
            Some(Boundary::Lz4Block(frame)) if cut.end == start => {
                (Some(Task::DecodeMembers), frame.partial_header(), &lz4::END_MARK[..])
            }
            Some(Boundary::Block(used_bits)) if has_blocks && len >= MIN_BLOCKS_LEN => (
                Some(Task::DecodePiece),
                piece::prefix(cut.byte_before, used_bits).to_vec(),
                &[][..],
            ),
            _ => (None, Vec::new(), &[][..]),
        };
        // The plan may have changed the sizes since these were made.
        let (capacity, room) =
            (self.plan.max_input_len() + INPUT_MARGIN, self.plan.output_capacity());
        self.spare_inputs.retain(|spare| spare.capacity() == capacity);
        self.spare_outputs.retain(|spare| spare.capacity() == room);
        if !has_blocks {
            self.outbox.spare.clear();
        }

        let mut src =
            self.spare_inputs.pop().map_or_else(|| Buffer::try_with_capacity(capacity), Ok)?;
        let bytes = prefix.len()..prefix.len() + len;
        src.set_len(bytes.end + suffix.len());
        src[..bytes.start].copy_from_slice(&prefix);
        src[bytes.clone()].copy_from_slice(cut.bytes);
        src[bytes.end..].copy_from_slice(suffix);
        let content = match task.filter(|_| self.plan.should_speculate()) {
            Some(task) => self.submit(task, src),
            None => PieceData::Inline(src),
        };
        self.in_flight.0 += 1;
        self.in_flight.1 += usize::from(matches!(content, PieceData::Submitted(_)));
        Ok(Some(VerifierInput::Piece { content, bytes, start }))
    }

    fn submit(&mut self, task: Task, src: Buffer) -> PieceData {
        let dst = self
            .spare_outputs
            .pop()
            .or_else(|| Buffer::try_with_capacity(self.plan.output_capacity()).ok());
        let Some(dst) = dst else { return PieceData::Inline(src) };
        self.next_tag += 1;
        match self.submitter.submit(Request::new(task, src, dst).tag(self.next_tag)) {
            Ok(()) => PieceData::Submitted(self.next_tag),
            Err(full) => PieceData::Inline(full.0.src),
        }
    }
}
