//! Gives batches on an RDM endpoint what a connection would: one sender, an order, and a bound.
//!
//! Each begins with the receiver's token, its number, and how many batches its sender has taken in.
//! Receives are matched in order but may complete in any, hence the numbers. A provider would queue
//! unexpected messages without limit, so no more are sent than the peer has receives for.
//! The messages form one stream, which is cut into batches at any byte.

use wd_core::{Error, ErrorKind, Result, link::Event};

use crate::{frames, ofi::Endpoint};

/// ofi_rxm splits a longer send into segments, and in libfabric 2.x crashes if the peer leaves
/// between two of them.
pub(super) const MAX_BATCH_LEN: usize = 16 << 10;
const HEADER: usize = 24;
const MAX_PAYLOAD_LEN: usize = MAX_BATCH_LEN - HEADER;
const MAX_QUEUED_LEN: usize = 32 << 10;
/// The most batches that the peer has not acknowledged. The other two receives are for
/// acknowledgements, of which no more can be under way.
const WINDOW: u64 = Endpoint::RECEIVES as u64 - 2;
/// Batches take turns in this many send buffers, where they stay until they are acknowledged.
const RING: usize = WINDOW as usize;
const ACKNOWLEDGEMENT_BUFFER: usize = RING;
const _: () = assert!(ACKNOWLEDGEMENT_BUFFER < Endpoint::SENDS);
/// The number of a batch that only acknowledges.
const UNNUMBERED: u64 = u64::MAX;
const OUT_OF_TURN: Error = Error::new(ErrorKind::Corrupt, "the peer sent a batch out of turn");

struct Header {
    token: u64,
    number: u64,
    delivered: u64,
}

impl Header {
    fn read(batch: &[u8]) -> Option<Self> {
        let (&[token, number, delivered], _) = batch.get(..HEADER)?.as_chunks() else {
            return None;
        };
        let [token, number, delivered] = [token, number, delivered].map(u64::from_le_bytes);
        Some(Self { token, number, delivered })
    }

    fn write(&self, batch: &mut [u8]) {
        let fields = [self.token, self.number, self.delivered].map(u64::to_le_bytes);
        batch[..HEADER].copy_from_slice(fields.as_flattened());
    }
}

/// A batch that waits in its receive buffer for those before it.
struct Arrival {
    number: u64,
    buffer: usize,
    len: usize,
}

pub(super) struct Mailbox {
    own_token: u64,
    peer_token: u64,
    /// How many batches have been sent, which is the number of the next.
    sent: u64,
    acknowledged: u64,
    /// The framed messages that are in no batch yet.
    queued: Vec<u8>,
    /// Whether they have been flushed, and wait only for room.
    is_due: bool,
    /// The number and length of the batch that each buffer of the ring sent last.
    ring: [(u64, usize); RING],
    delivered: u64,
    /// How many of those the peer has been told of.
    reported: u64,
    arrivals: Vec<Arrival>,
    /// The start of a message whose end is in a later batch.
    unfinished: Vec<u8>,
    /// The receive buffers to post again.
    emptied: Vec<usize>,
}

fn buffer_of(number: u64) -> usize {
    (number % RING as u64) as usize
}

impl Mailbox {
    pub(super) fn new((own_token, peer_token): (u64, u64)) -> Self {
        Self {
            own_token,
            peer_token,
            sent: 0,
            acknowledged: 0,
            queued: Vec::new(),
            is_due: false,
            ring: [(0, 0); RING],
            delivered: 0,
            reported: 0,
            arrivals: Vec::new(),
            unfinished: Vec::new(),
            emptied: Vec::new(),
        }
    }

    /// Queues `message`, and returns whether there was room.
    pub(super) fn push(&mut self, message: &[u8]) -> bool {
        let start = self.queued.len();
        let end = start + frames::HEADER + message.len();
        if end <= MAX_QUEUED_LEN {
            self.queued.resize(end, 0);
            frames::write(&mut self.queued[start..], message);
        }
        end <= MAX_QUEUED_LEN
    }

    pub(super) fn flush(&mut self) {
        self.is_due |= !self.queued.is_empty();
    }

    /// Queues a send behind all that the provider has queued, and returns its number.
    pub(super) fn fence(&mut self) -> u64 {
        self.is_due = true;
        self.sent
    }

    /// The number of the batch whose send from this buffer has completed.
    pub(super) fn number_in(&self, buffer: usize) -> Option<u64> {
        self.ring.get(buffer).map(|&(number, _)| number)
    }

    pub(super) fn queued_len(&self) -> usize {
        self.queued.len()
    }

    fn can_send(&self) -> bool {
        self.is_due && self.sent - self.acknowledged < WINDOW
    }

    fn owes_acknowledgement(&self) -> bool {
        self.delivered - self.reported >= WINDOW / 2
    }

    /// Whether a send is under way, or waits for the provider.
    pub(super) fn is_sending(&self, endpoint: &Endpoint) -> bool {
        self.can_send()
            || self.owes_acknowledgement()
            || (0..Endpoint::SENDS).any(|buffer| endpoint.is_posted(buffer))
    }

    fn header(&self, number: u64) -> Header {
        Header { token: self.peer_token, number, delivered: self.delivered }
    }

    /// Posts what is due and has room: receives, batches, and an acknowledgement.
    pub(super) fn resume(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        self.emptied.drain(..).try_for_each(|buffer| endpoint.receive(buffer))?;
        while self.can_send() {
            let (buffer, len) = (buffer_of(self.sent), self.queued.len().min(MAX_PAYLOAD_LEN));
            if !self.post(endpoint, buffer, self.sent, len)? {
                break;
            }
            self.ring[buffer] = (self.sent, HEADER + len);
            self.queued.drain(..len);
            (self.sent, self.is_due) = (self.sent + 1, !self.queued.is_empty());
        }
        if self.owes_acknowledgement() {
            self.post(endpoint, ACKNOWLEDGEMENT_BUFFER, UNNUMBERED, 0)?;
        }
        Ok(())
    }

    /// Tries to send a batch with the first `len` queued bytes.
    fn post(
        &mut self,
        endpoint: &mut Endpoint,
        buffer: usize,
        number: u64,
        len: usize,
    ) -> Result<bool> {
        if endpoint.is_posted(buffer) {
            return Ok(false);
        }
        let batch = endpoint.buffer(buffer);
        self.header(number).write(batch);
        batch[HEADER..][..len].copy_from_slice(&self.queued[..len]);
        let is_posted = endpoint.send(buffer, HEADER + len)?;
        if is_posted {
            self.reported = self.delivered;
        }
        Ok(is_posted)
    }

    /// Takes a completed receive, and delivers all that is now in turn.
    pub(super) fn take(
        &mut self,
        endpoint: &mut Endpoint,
        (buffer, len): (usize, usize),
        receive: &mut dyn FnMut(Event<'_>),
    ) -> Result<()> {
        let header = endpoint.buffer(buffer).get(..len).and_then(Header::read);
        let Some(Header { number, delivered, .. }) = header.filter(|it| it.token == self.own_token)
        else {
            log::debug!("dropped a batch that is not from the link's peer");
            self.emptied.push(buffer);
            return Ok(());
        };
        if delivered > self.sent {
            return Err(Error::new(
                ErrorKind::Corrupt,
                "the peer acknowledged what was never sent",
            ));
        }
        self.acknowledged = self.acknowledged.max(delivered);
        if number == UNNUMBERED {
            self.emptied.push(buffer);
            return Ok(());
        }
        if number >= self.delivered + WINDOW || self.arrivals.iter().any(|it| it.number == number) {
            return Err(OUT_OF_TURN);
        }
        self.arrivals.push(Arrival { number, buffer, len });
        while let Some(index) = self.arrivals.iter().position(|it| it.number <= self.delivered) {
            let Arrival { buffer, len, .. } = self.arrivals.swap_remove(index);
            self.emptied.push(buffer);
            self.deliver(&endpoint.buffer(buffer)[..len], receive)?;
        }
        Ok(())
    }

    /// Delivers the next batch. An earlier one has come both ways, by the fabric and by the side
    /// socket, and is dropped.
    pub(super) fn deliver(
        &mut self,
        batch: &[u8],
        receive: &mut dyn FnMut(Event<'_>),
    ) -> Result<()> {
        let header = Header::read(batch).filter(|header| header.number <= self.delivered);
        if header.ok_or(OUT_OF_TURN)?.number == self.delivered {
            self.delivered += 1;
            self.unfinished.extend_from_slice(&batch[HEADER..]);
            let deliver = |message: &[u8]| receive(Event::Message(message));
            let rest = frames::read_whole(&self.unfinished, deliver)?.len();
            self.unfinished.drain(..self.unfinished.len() - rest);
        }
        Ok(())
    }

    /// The batches that the peer may lack, those of the queued messages included.
    pub(super) fn unacknowledged(&self, endpoint: &Endpoint) -> impl Iterator<Item = Vec<u8>> {
        let sent = (self.acknowledged..self.sent).map(buffer_of);
        let sent = sent.map(|buffer| endpoint.copy_of_send(buffer, self.ring[buffer].1));
        let queued =
            self.queued.chunks(MAX_PAYLOAD_LEN).zip(self.sent..).map(|(payload, number)| {
                let mut batch = [&[0; HEADER], payload].concat();
                self.header(number).write(&mut batch);
                batch
            });
        sent.chain(queued)
    }
}
