//! The caller's side: it reads, submits pieces, and hands out the verified output.

use std::{
    io::Read,
    panic,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, JoinHandle},
};

use wd_core::comp::{Seal, Task};

use super::{
    Boundary, PeekedInput,
    plan::SplitPlan,
    splitter::Splitter,
    verifier::{PieceData, Verifier, VerifierEvent, VerifierInput},
};
use crate::{
    Buffer, Codec, Error, ErrorKind, Request, Result, Submitter, Summary, decode::too_much_output,
};

pub(in crate::decode) struct Pipeline<R> {
    splitter: Splitter<R>,
    plan: SplitPlan,
    seal: Seal,
    submitter: Submitter,
    to_verifier: Sender<VerifierInput>,
    events: Receiver<VerifierEvent>,
    recycle_sender: Sender<Buffer>,
    /// Declared after the channels, so that they close first, which makes the thread exit.
    verifier: JoinOnDrop,
    next_tag: u64,
    in_flight: usize,
    has_input: bool,
    spare_inputs: Vec<Buffer>,
    spare_outputs: Vec<Buffer>,
    /// The event that owns the buffer which [`output`](Self::output) returns.
    current_output: Option<VerifierEvent>,
    bytes_out: u64,
    max_output: u64,
    final_result: Option<Result<Summary>>,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

impl<R> Pipeline<R> {
    pub(super) fn summary(&self) -> Summary {
        let ended = self.final_result.as_ref().and_then(|final_result| final_result.as_ref().ok());
        Summary { bytes_out: self.bytes_out, ..ended.copied().unwrap_or_default() }
    }
}

impl<R: Read> Pipeline<R> {
    /// Hands the input back if threads are not worth starting, or cannot start.
    pub(in crate::decode) fn start(
        codec: &Codec,
        peeked: PeekedInput<R>,
    ) -> std::result::Result<Self, PeekedInput<R>> {
        let Some(mut plan) = peeked.is_worth_threads().then(|| SplitPlan::new(codec)).flatten()
        else {
            return Err(peeked);
        };
        let Ok(channel) = codec.channel(plan.max_depth) else { return Err(peeked) };
        let (submitter, poller) = channel.split();
        let ((to_verifier, inputs), (event_sender, events)) = (mpsc::channel(), mpsc::channel());
        let (recycle_sender, recycled) = mpsc::channel();
        let verifier = Verifier::new(codec, &plan, poller, event_sender, recycled);
        let thread = thread::Builder::new().name("wd-decode".into());
        let Ok(thread) = thread.spawn(|| verifier.run(inputs)) else { return Err(peeked) };
        let (head, input) = peeked.into_parts();
        let splitter = Splitter::new(codec.format(), head, input);
        if splitter.looks_like_bgzf() {
            plan.boundary = Boundary::Member;
        }
        Ok(Self {
            splitter,
            plan,
            seal: Seal::random(),
            submitter,
            to_verifier,
            events,
            recycle_sender,
            verifier: JoinOnDrop(Some(thread)),
            next_tag: 0,
            in_flight: 0,
            has_input: true,
            spare_inputs: Vec::new(),
            spare_outputs: Vec::new(),
            current_output: None,
            bytes_out: 0,
            max_output: codec.streams.max_output,
            final_result: None,
        })
    }

    /// The output of the last [`advance`](Self::advance). It may be empty.
    pub(in crate::decode) fn output(&self) -> &[u8] {
        match &self.current_output {
            Some(
                VerifierEvent::SerialOutput(output) | VerifierEvent::SpeculativeOutput(output),
            ) => output,
            _ => &[],
        }
    }

    /// Moves to the next buffer of output, or returns the summary if the stream has ended.
    pub(in crate::decode) fn advance(&mut self) -> Result<Option<Summary>> {
        match self.current_output.take() {
            // A failed send is harmless: the verifier exits only after sending its last event,
            // which is still queued.
            Some(VerifierEvent::SerialOutput(output)) => drop(self.recycle_sender.send(output)),
            Some(VerifierEvent::SpeculativeOutput(output)) => self.spare_outputs.push(output),
            _ => {}
        }
        if let Some(final_result) = &self.final_result {
            return final_result.clone().map(Some);
        }
        while self.has_input && self.in_flight < self.plan.depth() {
            let message = self.next_message();
            self.has_input &= self.to_verifier.send(message).is_ok();
        }
        let mut event = self.next_event();
        match event {
            VerifierEvent::SerialOutput(ref mut output)
            | VerifierEvent::SpeculativeOutput(ref mut output) => {
                let allowed = self.max_output - self.bytes_out;
                if output.len() as u64 > allowed {
                    output.set_len(allowed as usize);
                    self.final_result = Some(Err(too_much_output(self.max_output)));
                }
                self.bytes_out += output.len() as u64;
                self.current_output = Some(event);
            }
            VerifierEvent::PieceDone { src, unused, stats } => {
                self.in_flight -= 1;
                self.plan.update(&stats);
                self.spare_inputs.push(src);
                self.spare_outputs.extend(unused);
                self.spare_inputs.retain(|spare| spare.capacity() > self.plan.max_input_len());
                self.spare_outputs.retain(|spare| spare.capacity() == self.plan.output_capacity);
            }
            VerifierEvent::Ended(result) => {
                let bytes_out = self.bytes_out;
                self.final_result = Some(result.map(|summary| Summary { bytes_out, ..summary }));
            }
        }
        Ok(None)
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

    fn next_message(&mut self) -> VerifierInput {
        let Some(cut) = self.splitter.cut(&self.plan) else {
            self.has_input = false;
            return VerifierInput::Finish(self.splitter.failure.take());
        };
        self.in_flight += 1;
        let (len, start, end) = (cut.bytes.len(), cut.start, cut.end);
        let (task, seal) = match (start, end) {
            (Some(Boundary::Member), Some(Boundary::Member)) => {
                (Some(Task::DecodeMembers), &[][..])
            }
            (Some(Boundary::Marker), Some(Boundary::Marker)) => {
                (Some(Task::DecodeChunk), self.seal.as_bytes())
            }
            _ => (None, &[][..]),
        };
        let capacity = self.plan.max_input_len() + Seal::LEN;
        let spare = self.spare_inputs.pop().filter(|spare| spare.capacity() == capacity);
        let mut src = match spare.map_or_else(|| Buffer::try_with_capacity(capacity), Ok) {
            Ok(src) => src,
            Err(error) => {
                self.has_input = false;
                return VerifierInput::Finish(Some(error));
            }
        };
        src.set_len(len + seal.len());
        src[..len].copy_from_slice(cut.bytes);
        src[len..].copy_from_slice(seal);
        let content = match task.filter(|_| self.plan.should_speculate()) {
            Some(task) => self.submit(task, src),
            None => PieceData::Inline(src),
        };
        VerifierInput::Piece { content, len, start, end }
    }

    fn submit(&mut self, task: Task, src: Buffer) -> PieceData {
        let dst = self
            .spare_outputs
            .pop()
            .or_else(|| Buffer::try_with_capacity(self.plan.output_capacity).ok());
        let Some(dst) = dst else { return PieceData::Inline(src) };
        self.next_tag += 1;
        match self.submitter.submit(Request::new(task, src, dst).tag(self.next_tag)) {
            Ok(()) => PieceData::Submitted(self.next_tag),
            Err(full) => PieceData::Inline(full.0.src),
        }
    }
}
