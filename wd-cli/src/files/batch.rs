//! Small files, coded on a channel while this thread reads and writes others.

use std::{collections::VecDeque, mem};

use wd_comp::{Buffer, Channel, Codec, Request};

/// Requests per submitted batch. At most two such groups are in flight.
const GROUP: usize = 32;
/// Fewer requests are not worth a thread.
const MIN_REQUESTS_FOR_CHANNEL: usize = 8;

/// The largest input, and decoded output, that goes through a batch.
pub const SMALL: u64 = 128 << 10;

/// Whether two full groups, with their outputs, would take at most a quarter of the memory left.
pub fn fits_in_memory() -> bool {
    wd_core::spare_memory().is_none_or(|spare| spare / 4 >= 4 * GROUP * SMALL as usize)
}

/// Returns the items in the order in which they were pushed.
pub struct Batch<T> {
    codec: Codec,
    channel: Option<Channel>,
    queue: VecDeque<(T, State)>,
    /// The tag of the queue's first item.
    first_tag: u64,
}

enum State {
    Unsent { src: Buffer, room: usize },
    Sent,
    Done(Coded),
}

pub struct Coded {
    pub src: Buffer,
    /// `None` if the request failed or was not run. The caller then uses the stream path, which
    /// handles every special case and reports the exact error.
    pub dst: Option<Buffer>,
}

pub type MakeRequest = fn(Buffer, Buffer) -> Request;

impl<T> Batch<T> {
    pub fn new(codec: Codec) -> Self {
        Self { codec, channel: None, queue: VecDeque::new(), first_tag: 0 }
    }

    pub fn bound(&self, len: usize) -> usize {
        self.codec.bound(len)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn push(&mut self, item: T, src: Buffer, room: usize) {
        self.queue.push_back((item, State::Unsent { src, room }));
    }

    /// Adds an item that needs no request, only its position in the order.
    pub fn push_without_request(&mut self, item: T, src: Buffer) {
        self.queue.push_back((item, State::Done(Coded { src, dst: None })));
    }

    /// Submits the pending requests if they fill a group, or if `is_last`. Returns how many items
    /// the caller should now pop.
    pub fn start(&mut self, is_last: bool, make_request: MakeRequest) -> usize {
        if !is_last && !self.queue.len().is_multiple_of(GROUP) {
            return 0;
        }
        if self.channel.is_none() && self.queue.len() >= MIN_REQUESTS_FOR_CHANNEL {
            self.channel = self.codec.channel(2 * GROUP).ok();
        }
        if let Some(channel) = &mut self.channel {
            let mut requests = Vec::new();
            for (tag, (_, state)) in (self.first_tag..).zip(&mut self.queue) {
                if let State::Unsent { src, room } = state {
                    requests
                        .push(make_request(mem::take(src), Buffer::with_capacity(*room)).tag(tag));
                    *state = State::Sent;
                }
            }
            channel.submit_batch(&mut requests);
            for refused in requests {
                let state = State::Done(Coded { src: refused.src, dst: None });
                self.queue[(refused.tag - self.first_tag) as usize].1 = state;
            }
        }
        self.queue.len().saturating_sub(if is_last { 0 } else { GROUP })
    }

    /// Waits for the oldest item.
    pub fn pop(&mut self) -> Option<(T, Coded)> {
        while let (Some((_, State::Sent)), Some(channel)) = (self.queue.front(), &mut self.channel)
        {
            channel.wait(2 * GROUP, |done| {
                let coded = Coded { src: done.src, dst: done.result.is_ok().then_some(done.dst) };
                self.queue[(done.tag - self.first_tag) as usize].1 = State::Done(coded);
            });
        }
        let (item, state) = self.queue.pop_front()?;
        self.first_tag += 1;
        match state {
            State::Done(coded) => Some((item, coded)),
            State::Unsent { src, .. } => Some((item, Coded { src, dst: None })),
            State::Sent => unreachable!("only a channel takes requests, and it completes each"),
        }
    }
}
