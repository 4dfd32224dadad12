//! This process's side of a transfer, and its clock.

use std::time::{Duration, Instant};

use wd_copy::{Exposure, Network, Peer, Region, Source};

use super::{
    data::verify,
    receiver::{Consumer, KEY, ReceiveCommand},
};
use crate::{
    bench::peer::{EncryptionArgs, PeerProcess, private_uri},
    problem::Result,
};

pub struct Sender {
    // Dropped in this order, so that the connection closes while both ends live.
    _exposure: Exposure,
    peer: Peer,
    receiver: PeerProcess,
    source: Source,
    checksum: u32,
}

pub struct Timing {
    /// Until the receiver confirmed the last chunk.
    pub sent: Duration,
    /// Until its consumer was done too.
    pub consumed: Duration,
    /// What the consumer's sleeps really took, in all.
    pub slept: Duration,
    waiting_cpu_share: f64,
}

impl Sender {
    /// Starts a receiver, and registers a copy of `bytes` to send to it.
    pub fn start(
        network: &Network,
        scheme: &str,
        encryption: EncryptionArgs,
        bytes: &[u8],
        checksums: bool,
    ) -> Result<Self> {
        let mut source = Region::new(bytes.len())?;
        source.copy_from_slice(bytes);
        let args = ["copy-receiver", &private_uri(scheme), &bytes.len().to_string()];
        let (receiver, uri) = PeerProcess::start(&args, encryption)?;
        let (peer, checksum) = (network.connect(&uri)?, crc32fast::hash(bytes));
        let source = Source::from(source).checksums(checksums);
        Ok(Self { _exposure: peer.expose(KEY, source.clone())?, peer, receiver, source, checksum })
    }

    /// How long the receiver takes to pull all the bytes in `pages` pieces.
    pub fn time_pull(&mut self, pages: u32) -> Result<Duration> {
        let took = self
            .receiver
            .ask(&ReceiveCommand { pull_in_pages: Some(pages), ..ReceiveCommand::default() })?;
        verify(self.checksum, self.receiver.ask(&())?)?;
        Ok(took)
    }

    pub fn time(&mut self, consumer: Option<Consumer>) -> Result<Timing> {
        self.transfer(&ReceiveCommand { consumer, ..ReceiveCommand::default() })
    }

    /// The share of a core that the receiver uses while it waits for `time`.
    pub fn waiting_cpu_share(&mut self, time: Duration) -> Result<f64> {
        Ok(self
            .transfer(&ReceiveCommand { wait: time, ..ReceiveCommand::default() })?
            .waiting_cpu_share)
    }

    fn transfer(&mut self, command: &ReceiveCommand) -> Result<Timing> {
        let waiting_cpu_share = self.receiver.ask(command)?;
        let start = Instant::now();
        self.peer.send(KEY, self.source.clone()).wait().result?;
        let sent = start.elapsed();
        let slept = self.receiver.reply()?;
        let consumed = start.elapsed();
        verify(self.checksum, self.receiver.ask(&())?)?;
        Ok(Timing { sent, consumed, slept, waiting_cpu_share })
    }
}
