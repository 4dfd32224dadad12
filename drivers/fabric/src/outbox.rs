//! Gathers messages into batches, and sends them.

use wd_core::Result;

use crate::{
    frames::{self, BATCH, HEADER},
    ofi::Endpoint,
};

/// An injected batch needs no completion, but the tcp provider queues them without limit. So after
/// this many, a plain send must complete, to show that the queue still drains.
const MAX_INJECTS_IN_A_ROW: u32 = 64;

pub(crate) struct Outbox {
    /// The buffer that is being filled, and how full it is.
    open: usize,
    len: usize,
    free: Vec<usize>,
    /// Whether the open batch has been flushed, and waits only for room.
    is_due: bool,
    needs_completion: bool,
    injects: u32,
    /// Sends with a completion are numbered from 1.
    last_number: u64,
    numbers: [u64; Endpoint::SENDS],
}

impl Outbox {
    pub(crate) fn new() -> Self {
        Self {
            open: 0,
            len: 0,
            free: (1..Endpoint::SENDS).collect(),
            is_due: false,
            needs_completion: false,
            injects: 0,
            last_number: 0,
            numbers: [0; Endpoint::SENDS],
        }
    }

    pub(crate) fn has_room_for(&self, message: &[u8]) -> bool {
        self.len + HEADER + message.len() <= BATCH
    }

    pub(crate) fn push(&mut self, endpoint: &mut Endpoint, message: &[u8]) {
        self.len += frames::write(&mut endpoint.buffer(self.open)[self.len..], message);
    }

    /// Queues a send with a completion behind all that the provider has queued, and returns its
    /// number.
    pub(crate) fn fence(&mut self, endpoint: &mut Endpoint) -> u64 {
        if self.len == 0 {
            self.push(endpoint, &[]);
        }
        (self.is_due, self.needs_completion) = (true, true);
        self.last_number + 1
    }

    pub(crate) fn flush(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        self.is_due = self.len > 0;
        self.resume(endpoint)
    }

    /// Sends the open batch if it is due and there is room.
    pub(crate) fn resume(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        if !self.can_resume() {
            return Ok(());
        }
        let is_short = self.len <= endpoint.attrs.max_inject_len;
        if is_short && !self.needs_completion && self.injects < MAX_INJECTS_IN_A_ROW {
            if !endpoint.inject(self.open, self.len)? {
                return Ok(());
            }
            self.injects += 1;
        } else {
            if !endpoint.send(self.open, self.len)? {
                return Ok(());
            }
            self.last_number += 1;
            self.numbers[self.open] = self.last_number;
            self.open = self.free.pop().expect("a buffer is free");
        }
        (self.len, self.is_due, self.needs_completion) = (0, false, false);
        Ok(())
    }

    pub(crate) fn can_resume(&self) -> bool {
        self.is_due && !self.free.is_empty()
    }

    /// Whether every flushed batch has completed.
    pub(crate) fn is_done(&self) -> bool {
        !self.is_due && self.free.len() == Endpoint::SENDS - 1
    }

    /// Takes a buffer back, and returns the number of its send.
    pub(crate) fn sent(&mut self, buffer: usize) -> u64 {
        self.free.push(buffer);
        self.injects = 0;
        self.numbers[buffer]
    }
}
