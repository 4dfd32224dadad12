//! An encoder or a decoder that goes to a worker for each step, and comes back with its output.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_channel::oneshot;
use wd_core::{ForkCheck, wait::lock::Mutex};

use crate::{Codec, Decoder, Encoder, Engine, Error, ErrorKind, Flush, Result, Summary};

/// The most input of a step. It makes the cost of waking a worker small.
pub(super) const STEP_INPUT: usize = 128 << 10;
/// The most output of a step that decodes, however far its input expands.
const STEP_OUTPUT: usize = 512 << 10;
/// A decoder's room starts at this, so that a short stream takes little memory.
const FIRST_OUTPUT: usize = 16 << 10;

const LOST: Error = Error::new(ErrorKind::Unavailable, "the stream's work on the engine panicked");
const INHERITED: Error =
    Error::new(ErrorKind::Unavailable, "the stream belongs to the parent process");

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Compress,
    Decompress,
}

pub(super) struct Transcoder {
    engine: Engine,
    fork: ForkCheck,
    direction: Direction,
    /// The lock is never taken. It makes the adapters `Sync`, as HTTP bodies often must be.
    state: Mutex<State>,
    /// The output of the last step, from `taken` on.
    output: Vec<u8>,
    taken: usize,
    /// Whether input has been compressed since the last flush.
    holds_input: bool,
    summary: Summary,
}

enum State {
    Idle(Box<Work>),
    Running(oneshot::Receiver<Box<Work>>),
    /// It is given after the output that came before it.
    Ended(Result<()>),
}

struct Work {
    coder: Coder,
    input: Vec<u8>,
    consumed: usize,
    flush: Flush,
    output: Vec<u8>,
    result: Result<Progress>,
}

enum Coder {
    Encoder(Box<Encoder>),
    Decoder(Box<Decoder>),
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    NeedsInput,
    NeedsRoom,
    Ended,
}

impl Transcoder {
    pub(super) fn new(codec: &Codec, direction: Direction) -> Result<Self> {
        let coder = match direction {
            Direction::Compress => Coder::Encoder(Box::new(codec.encoder()?)),
            Direction::Decompress => Coder::Decoder(Box::new(codec.decoder()?)),
        };
        let (input, output, result) = (Vec::new(), Vec::new(), Ok(Progress::NeedsInput));
        let work = Work { coder, input, consumed: 0, flush: Flush::None, output, result };
        Ok(Self {
            engine: codec.engine().clone(),
            fork: ForkCheck::new(),
            direction,
            state: Mutex::new(State::Idle(Box::new(work))),
            output: Vec::new(),
            taken: 0,
            holds_input: false,
            summary: Summary::default(),
        })
    }

    pub(super) fn summary(&self) -> Summary {
        self.summary
    }

    pub(super) fn holds_input(&self) -> bool {
        self.holds_input
    }

    /// How the stream has ended, if it has.
    pub(super) fn end(&mut self) -> Option<Result<()>> {
        match self.state.get_mut() {
            State::Ended(result) => Some(result.clone()),
            _ => None,
        }
    }

    /// Starts a step on the first `len` bytes of `input`, which it swaps for a spare buffer. The
    /// [output](Self::poll_output) must have run dry, and the stream not have ended.
    pub(super) fn start(&mut self, input: &mut Vec<u8>, len: usize, flush: Flush) {
        let State::Idle(mut work) = mem::replace(self.state.get_mut(), State::Ended(Err(LOST)))
        else {
            unreachable!("a step starts only when the last has been collected")
        };
        mem::swap(&mut work.input, input);
        work.input.truncate(len);
        (work.consumed, work.flush) = (0, flush);
        self.holds_input = self.direction == Direction::Compress && flush == Flush::None;
        self.spawn(work);
    }

    fn spawn(&mut self, mut work: Box<Work>) {
        let (sender, receiver) = oneshot::channel();
        *self.state.get_mut() = State::Running(receiver);
        self.engine.spawn(move || {
            if !sender.is_canceled() {
                work.result = work.run();
                let _ = sender.send(work);
            }
        });
    }

    /// The output that waits. It is empty when the stream needs input or has ended.
    pub(super) fn poll_output(&mut self, context: &mut Context<'_>) -> Poll<Result<&[u8]>> {
        while self.taken == self.output.len() {
            let received = match self.state.get_mut() {
                State::Idle(_) | State::Ended(Ok(())) => break,
                State::Ended(Err(error)) => return Poll::Ready(Err(error.clone())),
                State::Running(_) if self.fork.is_forked_child() => Err(INHERITED),
                State::Running(receiver) => {
                    ready!(Pin::new(receiver).poll(context)).map_err(|_| LOST)
                }
            };
            match received {
                Ok(work) => self.collect(work),
                Err(error) => *self.state.get_mut() = State::Ended(Err(error)),
            }
        }
        Poll::Ready(Ok(&self.output[self.taken..]))
    }

    pub(super) fn consume(&mut self, len: usize) {
        self.taken = self.output.len().min(self.taken + len);
    }

    fn collect(&mut self, mut work: Box<Work>) {
        mem::swap(&mut self.output, &mut work.output);
        self.taken = 0;
        self.summary = match &work.coder {
            Coder::Encoder(encoder) => encoder.summary(),
            Coder::Decoder(decoder) => decoder.summary(),
        };
        *self.state.get_mut() = match work.result.clone() {
            // The next output is decoded while the caller takes this.
            Ok(Progress::NeedsRoom) => return self.spawn(work),
            Ok(Progress::NeedsInput) => State::Idle(work),
            ended => State::Ended(ended.map(drop)),
        };
    }
}

impl Work {
    fn run(&mut self) -> Result<Progress> {
        let is_last = self.flush == Flush::Finish;
        self.output.clear();
        let decoder = match &mut self.coder {
            Coder::Decoder(decoder) => decoder,
            Coder::Encoder(encoder) => {
                encoder.push(&self.input, self.flush, &mut self.output)?;
                return Ok(if is_last { Progress::Ended } else { Progress::NeedsInput });
            }
        };
        while self.output.len() < STEP_OUTPUT {
            let (start, input) = (self.output.len(), &self.input[self.consumed..]);
            self.output.resize(
                (2 * start)
                    .max(4 * input.len())
                    .clamp(start + FIRST_OUTPUT, STEP_OUTPUT + FIRST_OUTPUT),
                0,
            );
            let (room, finishes) = (&mut self.output[start..], is_last && input.is_empty());
            let step = if finishes { decoder.finish(room) } else { decoder.decode(input, room) };
            self.output.truncate(start + step.as_ref().map_or(0, |step| step.produced));
            let step = step?;
            self.consumed += step.consumed;
            if step.ended {
                return Ok(Progress::Ended);
            } else if step.produced == 0 && !is_last {
                return Ok(Progress::NeedsInput);
            }
        }
        Ok(Progress::NeedsRoom)
    }
}
