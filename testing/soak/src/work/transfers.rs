//! Transfers between two peers, several at a time, with cancels and closed connections.

use std::{sync::Arc, thread, time::Duration};

use fastrand::Rng;
use wd_copy::{
    Destination, Error, ErrorKind, Exposure, Finished, Format, Network, Peer, Region, Source,
    Transfer,
};
use wd_core::wait::lock::Mutex;

use super::SoakWorker;
use crate::{
    check::{SoakResult, require, same},
    data::{pick, piece},
    stats::WorkStats,
};

pub struct PeerPair {
    pub ends: [Peer; 2],
    keys: u64,
}

/// One transfer, from both sides.
struct ActiveTransfer {
    bytes: &'static [u8],
    /// A pull has none.
    send: Option<Transfer>,
    _exposure: Option<Exposure>,
    receive: Transfer,
    /// What the callback was shown, if there is one.
    seen: Option<Arc<Mutex<Vec<u8>>>>,
    is_cancelled: bool,
}

/// Whether a transfer's fault point caused it.
pub fn is_injected(error: &Error) -> bool {
    error.cause().contains("an injected fault")
}

pub fn run_once(worker: &mut SoakWorker) -> SoakResult {
    let (testbed, rng) = (worker.testbed, &mut worker.rng);
    let mut pair = match worker.pair.take() {
        Some(pair) => pair,
        None => PeerPair::connect(&testbed.network, &testbed.new_uri(worker.prefers_tcp))?,
    };
    let closes = rng.u16(..500) == 0;
    pair.exchange(closes, rng, &mut worker.stats)?;
    worker.pair = Some(pair).filter(|_| !closes);
    Ok(())
}

impl PeerPair {
    pub fn connect(network: &Network, uri: &str) -> SoakResult<Self> {
        let mut listener = network.listen(uri)?;
        let uri = listener.uri().to_string();
        thread::scope(|scope| {
            let caller = scope.spawn(|| network.connect(&uri));
            let accepted = listener.accept()?;
            Ok(Self { ends: [caller.join().expect("no panic")?, accepted], keys: 0 })
        })
    }

    /// Runs a few transfers. If it `closes`, one end does so while they are under way.
    pub fn exchange(&mut self, closes: bool, rng: &mut Rng, stats: &mut WorkStats) -> SoakResult {
        let transfers = (0..rng.usize(1..5)).map(|_| self.start(rng));
        let mut transfers = transfers.collect::<SoakResult<Vec<_>>>()?;
        rng.shuffle(&mut transfers);
        if closes {
            thread::sleep(Duration::from_micros(rng.u64(..500)));
            self.ends[rng.usize(..2)].close();
        }
        for mut transfer in transfers {
            match rng.u8(..24) {
                0 => {
                    stats.note("dropped", 1);
                    continue;
                }
                1 => transfer.cancel(rng.bool()),
                _ => {}
            }
            transfer.finish_and_check(closes, stats)?;
        }
        Ok(())
    }

    fn start(&mut self, rng: &mut Rng) -> SoakResult<ActiveTransfer> {
        self.keys += 1;
        self.ends.rotate_left(rng.usize(..2));
        let (key, [from, to]) = (self.keys, &self.ends);
        let bytes = piece(rng, &[2, 4096, 100 << 10, 600 << 10]);
        let (len, cut) = (bytes.len(), rng.usize(..=bytes.len()));
        let mut region = room(len, rng)?;
        region.copy_from_slice(bytes);
        let region = Arc::new(region);
        let mut head = Source::new().segment(&region, 0..cut).checksums(rng.bool());
        if rng.u8(..6) == 0 {
            head = head.compress(pick(rng, &[Format::Lz4, Format::Zstd, Format::Gzip]), 1);
        }

        let seen = rng.bool().then(Arc::<Mutex<Vec<u8>>>::default);
        let destination = match seen.clone() {
            Some(seen) => Destination::stream(move |chunk| {
                seen.lock().extend_from_slice(&chunk.bytes());
                Ok(())
            }),
            None => room(len, rng)?.into(),
        };
        let (receive, send, _exposure) = match rng.u8(..4) {
            0 => {
                let exposure = from.expose(key, head.segment(&region, cut..len))?;
                (to.pull(key, .., destination), None, Some(exposure))
            }
            1 => {
                let mut feed = from.feed(key, head, None);
                let receive = to.receive(key, destination);
                // The transfer reports any failure.
                _ = feed.push(&region, cut..len);
                (receive, Some(feed.finish()), None)
            }
            _ => {
                let receive = to.receive(key, destination);
                (receive, Some(from.send(key, head.segment(&region, cut..len))), None)
            }
        };
        Ok(ActiveTransfer { bytes, send, _exposure, receive, seen, is_cancelled: false })
    }
}

/// Registered memory, or a plain vector.
pub fn room(len: usize, rng: &mut Rng) -> SoakResult<Region> {
    Ok(if rng.bool() { Region::new(len)? } else { vec![0; len].into() })
}

impl ActiveTransfer {
    fn cancel(&mut self, on_sending_side: bool) {
        self.send.as_ref().filter(|_| on_sending_side).unwrap_or(&self.receive).cancel();
        self.is_cancelled = true;
    }

    /// Waits for both sides. A side that fails before the two are matched leaves the other waiting,
    /// so the other is cancelled.
    fn wait(&mut self) -> (Finished, Option<Finished>) {
        let mut sent = None;
        let received = loop {
            if let Some(received) = self.receive.wait_timeout(Duration::from_millis(20)) {
                break received;
            }
            if let Some(finished) = self.send.as_mut().and_then(Transfer::poll) {
                self.send = None;
                if finished.result.is_err() {
                    self.receive.cancel();
                }
                sent = Some(finished);
            }
        };
        if let Some(send) = self.send.as_ref().filter(|_| received.result.is_err()) {
            send.cancel();
        }
        (received, sent.or(self.send.take().map(Transfer::wait)))
    }

    fn finish_and_check(mut self, is_closed: bool, stats: &mut WorkStats) -> SoakResult {
        let (received, sent) = self.wait();
        let is_expected = |error: &Error| match error.kind() {
            ErrorKind::Cancelled => self.is_cancelled || is_closed,
            ErrorKind::Unavailable => is_closed || is_injected(error),
            _ => false,
        };
        let sent = sent.map(|sent| sent.result);
        if let Err(error) = &received.result {
            require(!matches!(sent, Some(Ok(_))), "a send succeeded, and its receive did not")?;
            // Either side may have been cancelled only because the other had failed.
            let sent = sent.and_then(Result::err);
            let cause = sent.as_ref().filter(|sent| is_expected(sent)).unwrap_or(error);
            let both = |wrong| format!("{wrong}; the send's error was {sent:?}").into();
            return stats.expect_error(cause, is_expected(cause)).map_err(both);
        }
        match &self.seen {
            Some(seen) => same(&seen.lock(), self.bytes)?,
            None => same(&received.regions[0], self.bytes)?,
        }
        stats.pass(self.bytes.len());
        sent.and_then(Result::err).map_or(Ok(()), |error| stats.expect_error(&error, is_closed))
    }
}
