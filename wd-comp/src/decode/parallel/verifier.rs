//! The thread that follows the true stream through the pieces, in order.

use std::{
    collections::HashMap,
    mem,
    sync::mpsc::{Receiver, Sender},
};

use super::{
    Edge,
    cursor::{Cursor, Step},
    plan::{Lesson, Plan, STEP_BUFFERS},
};
use crate::{Buffer, Codec, Completion, Error, Poller, Summary};

pub(super) enum Order {
    /// The next `len` bytes of input.
    Piece { content: Content, len: usize, start: Option<Edge>, end: Option<Edge> },
    /// There is no more input, for this reason if it is a bad one.
    Finish(Option<Error>),
}

pub(super) enum Content {
    Here(Buffer),
    /// It comes with the completion that has this tag.
    Submitted(u64),
}

pub(super) enum Event {
    /// Output in a step buffer, which the verifier wants back.
    Stepped(Buffer),
    /// Output in a piece's own buffer.
    Accepted(Buffer),
    /// All of a piece's output has been sent.
    Passed { src: Buffer, unused: Option<Buffer>, lesson: Lesson },
    /// The last event. `bytes_out` is left for the receiver to count.
    Ended(Result<Summary, Error>),
}

/// Why the verifier stops.
enum Stop {
    Ended {
        trailing_garbage: bool,
    },
    Failed(Error),
    /// Nobody listens any more.
    Abandoned,
}

pub(super) struct Verifier {
    cursor: Cursor,
    poller: Poller,
    events: Sender<Event>,
    early: HashMap<u64, Completion>,
    /// The end of the last piece, which the cursor could not use without the next bytes.
    carry: Vec<u8>,
    /// The step buffer that is being filled.
    output: Buffer,
    returned: Receiver<Buffer>,
    step_room: usize,
    unmade_buffers: usize,
    consumed: u64,
    produced: u64,
}

impl Verifier {
    pub(super) fn new(
        codec: &Codec,
        plan: &Plan,
        poller: Poller,
        events: Sender<Event>,
        returned: Receiver<Buffer>,
    ) -> Self {
        Self {
            cursor: Cursor::new(codec),
            poller,
            events,
            early: HashMap::new(),
            carry: Vec::new(),
            output: Buffer::default(),
            returned,
            step_room: plan.step_room,
            unmade_buffers: STEP_BUFFERS,
            consumed: 0,
            produced: 0,
        }
    }

    pub(super) fn run(mut self, orders: Receiver<Order>) {
        let result = match orders.into_iter().find_map(|order| self.obey(order).err()) {
            Some(Stop::Ended { trailing_garbage }) => {
                let bytes_in =
                    self.consumed - if trailing_garbage { self.cursor.padding } else { 0 };
                self.cursor.judge(trailing_garbage).map(|summary| Summary { bytes_in, ..summary })
            }
            Some(Stop::Failed(error)) => Err(error),
            Some(Stop::Abandoned) | None => return,
        };
        // If nobody listens, there is nobody to tell.
        let _ = self.flush().and_then(|()| self.send(Event::Ended(result)));
    }

    fn obey(&mut self, order: Order) -> Result<(), Stop> {
        match order {
            Order::Piece { content, len, start, end } => self.pass(content, len, start, end),
            Order::Finish(failure) => {
                let rest = mem::take(&mut self.carry);
                self.decode(&rest, failure.is_none())?;
                Err(Stop::Failed(failure.unwrap_or(Error::truncated())))
            }
        }
    }

    fn pass(
        &mut self,
        content: Content,
        len: usize,
        start: Option<Edge>,
        end: Option<Edge>,
    ) -> Result<(), Stop> {
        let (src, mut unused, ahead) = match content {
            Content::Here(src) => (src, None, None),
            Content::Submitted(tag) => {
                let done = self.completion(tag)?;
                (done.src, Some(done.dst), done.result.ok().filter(|done| done.consumed > 0))
            }
        };
        let (bytes, produced_before) = (&src[..len], self.produced);
        let mut guessed_right = unused.is_some().then_some(false);
        let mut used = self.use_up_carry(bytes)?;
        let meets = used == 0 && self.cursor.edge() == start;
        if let Some(ahead) = ahead.filter(|_| meets)
            && let Some(plain) = unused.take()
        {
            // A chunk's input has a seal behind it.
            (used, guessed_right) = (ahead.consumed.min(len), Some(true));
            self.cursor.skip(&bytes[..used], &plain, ahead.detail.checksum);
            self.consumed += used as u64;
            self.produced += plain.len() as u64;
            self.flush()?;
            self.send(Event::Accepted(plain))?;
        }
        if used < len {
            // The decoder can vouch for a marker only if it sees the last byte with the next.
            let held_back = usize::from(end == Some(Edge::Marker));
            used += self.decode(&bytes[used..len - held_back], false)?;
            self.carry.extend_from_slice(&bytes[used..]);
        }
        let (produced, member_len) = (self.produced - produced_before, self.cursor.member_len());
        let lesson = Lesson { consumed: len, produced, guessed_right, member_len };
        self.flush()?;
        self.send(Event::Passed { src, unused, lesson })
    }

    fn completion(&mut self, tag: u64) -> Result<Completion, Stop> {
        loop {
            if let Some(done) = self.early.remove(&tag) {
                return Ok(done);
            }
            if self.poller.wait(usize::MAX, |done| drop(self.early.insert(done.tag, done))) == 0 {
                return Err(Stop::Abandoned);
            }
        }
    }

    /// Shows the cursor more and more of `next` until it has used the carry. Returns how much of
    /// `next` it took too; if the carry remains, that has taken all.
    fn use_up_carry(&mut self, next: &[u8]) -> Result<usize, Stop> {
        let (mut carry, mut shown) = (mem::take(&mut self.carry), 0);
        while carry.len() > shown {
            let Some(&byte) = next.get(shown) else {
                self.carry = carry;
                return Ok(shown);
            };
            carry.push(byte);
            shown += 1;
            let mut used = 0;
            while carry.len() - used > shown {
                let Some(consumed) = self.step(&carry[used..], false)? else { break };
                used += consumed;
            }
            carry.drain(..used);
        }
        Ok(shown - carry.len())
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
            Step::Moved { consumed, produced } => {
                self.output.set_len(filled + produced);
                self.consumed += consumed as u64;
                self.produced += produced as u64;
                Ok(Some(consumed))
            }
            Step::Stalled => Ok(None),
            Step::Ended { trailing_garbage } => Err(Stop::Ended { trailing_garbage }),
        }
    }

    fn step_buffer(&mut self) -> Result<Buffer, Stop> {
        let mut buffer = match self.returned.try_recv() {
            Ok(buffer) => buffer,
            Err(_) if self.unmade_buffers > 0 => {
                self.unmade_buffers -= 1;
                Buffer::with_capacity(self.step_room)
            }
            Err(_) => self.returned.recv().map_err(|_| Stop::Abandoned)?,
        };
        buffer.set_len(0);
        Ok(buffer)
    }

    fn flush(&mut self) -> Result<(), Stop> {
        if self.output.is_empty() {
            return Ok(());
        }
        let output = mem::take(&mut self.output);
        self.send(Event::Stepped(output))
    }

    fn send(&self, event: Event) -> Result<(), Stop> {
        self.events.send(event).map_err(|_| Stop::Abandoned)
    }
}
