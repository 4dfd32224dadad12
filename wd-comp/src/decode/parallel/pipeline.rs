//! The caller's side: it reads, submits pieces, and hands out the verified output.

use std::{
    io::Read,
    panic,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, JoinHandle},
};

use wd_core::comp::{Seal, Task};

use super::{
    Edge, Opening,
    plan::Plan,
    splitter::Splitter,
    verifier::{Content, Event, Order, Verifier},
};
use crate::{
    Buffer, Codec, Error, ErrorKind, Request, Result, Submitter, Summary, decode::too_much_output,
};

pub(in crate::decode) struct Pipeline<R> {
    splitter: Splitter<R>,
    plan: Plan,
    seal: Seal,
    submitter: Submitter,
    orders: Sender<Order>,
    events: Receiver<Event>,
    returns: Sender<Buffer>,
    /// Dropped after the channels above, whose closing ends the thread.
    verifier: Joined,
    next_tag: u64,
    under_way: usize,
    has_input: bool,
    spare_inputs: Vec<Buffer>,
    spare_outputs: Vec<Buffer>,
    /// The event whose output the caller has.
    lent: Option<Event>,
    bytes_out: u64,
    max_output: u64,
    ending: Option<Result<Summary>>,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

impl<R> Pipeline<R> {
    pub(super) fn summary(&self) -> Summary {
        let ended = self.ending.as_ref().and_then(|ending| ending.as_ref().ok());
        Summary { bytes_out: self.bytes_out, ..ended.copied().unwrap_or_default() }
    }
}

impl<R: Read> Pipeline<R> {
    /// Hands the input back if threads are not worth starting, or cannot start.
    pub(in crate::decode) fn start(
        codec: &Codec,
        opening: Opening<R>,
    ) -> std::result::Result<Self, Opening<R>> {
        let Some(mut plan) = opening.is_worth_threads().then(|| Plan::new(codec)).flatten() else {
            return Err(opening);
        };
        let Ok(channel) = codec.channel(plan.deepest) else { return Err(opening) };
        let (submitter, poller) = channel.split();
        let ((orders, ordered), (report, events)) = (mpsc::channel(), mpsc::channel());
        let (returns, returned) = mpsc::channel();
        let verifier = Verifier::new(codec, &plan, poller, report, returned);
        let thread = thread::Builder::new().name("wd-decode".into());
        let Ok(thread) = thread.spawn(|| verifier.run(ordered)) else { return Err(opening) };
        let (head, input) = opening.into_parts();
        let splitter = Splitter::new(codec.format(), head, input);
        if splitter.seems_blocked() {
            plan.edge = Edge::Member;
        }
        Ok(Self {
            splitter,
            plan,
            seal: Seal::random(),
            submitter,
            orders,
            events,
            returns,
            verifier: Joined(Some(thread)),
            next_tag: 0,
            under_way: 0,
            has_input: true,
            spare_inputs: Vec::new(),
            spare_outputs: Vec::new(),
            lent: None,
            bytes_out: 0,
            max_output: codec.streams.max_output,
            ending: None,
        })
    }

    /// What the last [`advance`](Self::advance) brought. It may be empty.
    pub(in crate::decode) fn output(&self) -> &[u8] {
        match &self.lent {
            Some(Event::Stepped(output) | Event::Accepted(output)) => output,
            _ => &[],
        }
    }

    /// Moves to the next stretch of output, or tells how the stream ended.
    pub(in crate::decode) fn advance(&mut self) -> Result<Option<Summary>> {
        match self.lent.take() {
            // The verifier hangs up only after its last event, which is then still to be read.
            Some(Event::Stepped(output)) => drop(self.returns.send(output)),
            Some(Event::Accepted(output)) => self.spare_outputs.push(output),
            _ => {}
        }
        if let Some(ending) = &self.ending {
            return ending.clone().map(Some);
        }
        while self.has_input && self.under_way < self.plan.depth() {
            let order = self.next_order();
            self.has_input &= self.orders.send(order).is_ok();
        }
        let mut event = self.next_event();
        match event {
            Event::Stepped(ref mut output) | Event::Accepted(ref mut output) => {
                let allowed = self.max_output - self.bytes_out;
                if output.len() as u64 > allowed {
                    output.set_len(allowed as usize);
                    self.ending = Some(Err(too_much_output(self.max_output)));
                }
                self.bytes_out += output.len() as u64;
                self.lent = Some(event);
            }
            Event::Passed { src, unused, lesson } => {
                self.under_way -= 1;
                self.plan.learn(&lesson);
                self.spare_inputs.push(src);
                self.spare_outputs.extend(unused);
                self.spare_inputs.retain(|spare| spare.capacity() > self.plan.longest());
                self.spare_outputs.retain(|spare| spare.capacity() == self.plan.room);
            }
            Event::Ended(result) => {
                let bytes_out = self.bytes_out;
                self.ending = Some(result.map(|summary| Summary { bytes_out, ..summary }));
            }
        }
        Ok(None)
    }

    fn next_event(&mut self) -> Event {
        self.events.recv().unwrap_or_else(|_| match self.verifier.0.take().map(JoinHandle::join) {
            Some(Err(payload)) => panic::resume_unwind(payload),
            _ => Event::Ended(Err(Error::new(ErrorKind::Unavailable, "the decoder has stopped"))),
        })
    }

    fn next_order(&mut self) -> Order {
        let Some(cut) = self.splitter.cut(&self.plan) else {
            self.has_input = false;
            return Order::Finish(self.splitter.failure.take());
        };
        self.under_way += 1;
        let (len, start, end) = (cut.bytes.len(), cut.start, cut.end);
        let (task, seal) = match (start, end) {
            (Some(Edge::Member), Some(Edge::Member)) => (Some(Task::DecodeMembers), &[][..]),
            (Some(Edge::Marker), Some(Edge::Marker)) => {
                (Some(Task::DecodeChunk), self.seal.as_bytes())
            }
            _ => (None, &[][..]),
        };
        let capacity = self.plan.longest() + Seal::LEN;
        let spare = self.spare_inputs.pop().filter(|spare| spare.capacity() == capacity);
        let mut src = match spare.map_or_else(|| Buffer::try_with_capacity(capacity), Ok) {
            Ok(src) => src,
            Err(error) => {
                self.has_input = false;
                return Order::Finish(Some(error));
            }
        };
        src.set_len(len + seal.len());
        src[..len].copy_from_slice(cut.bytes);
        src[len..].copy_from_slice(seal);
        let content = match task.filter(|_| self.plan.dares()) {
            Some(task) => self.submit(task, src),
            None => Content::Here(src),
        };
        Order::Piece { content, len, start, end }
    }

    fn submit(&mut self, task: Task, src: Buffer) -> Content {
        let dst =
            self.spare_outputs.pop().or_else(|| Buffer::try_with_capacity(self.plan.room).ok());
        let Some(dst) = dst else { return Content::Here(src) };
        self.next_tag += 1;
        match self.submitter.submit(Request::new(task, src, dst).tag(self.next_tag)) {
            Ok(()) => Content::Submitted(self.next_tag),
            Err(full) => Content::Here(full.0.src),
        }
    }
}
