//! The peer process, which receives into private memory.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use nix::sys::{
    prctl::set_timerslack,
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};
use wd_copy::{Destination, Peer, Region, Transfer};

use super::data::allocate;
use crate::{
    bench::peer::{EncryptionArgs, Parent},
    problem::{OrCannot, Problem, Result},
};

pub const KEY: u64 = 0;

#[derive(Debug, Args)]
pub struct ReceiverArgs {
    uri: String,
    size: usize,
    #[command(flatten)]
    encryption: EncryptionArgs,
}

/// Tells the receiver to take one transfer. It replies twice: when it is ready, with its CPU share
/// while it waited, and when it is done, with how long it slept. After one more, empty command, it
/// replies with the checksum of the data.
#[derive(Default, Deserialize, Serialize)]
pub struct ReceiveCommand {
    /// How long it waits for the transfer before it says that it is ready.
    pub wait: Duration,
    pub consumer: Option<Consumer>,
    /// It pulls instead, and replies once, with how long that took.
    pub pull_in_pages: Option<u32>,
}

/// The next stage, which sleeps once for each chunk.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Consumer {
    pub pause: Duration,
    /// Whether it consumes each chunk on arrival, instead of all of them after the last.
    pub overlaps: bool,
}

impl ReceiverArgs {
    pub fn run(&self) -> Result<()> {
        let mut region = Region::from(allocate(self.size)?);
        let mut listener = self.encryption.network().build()?.listen(&self.uri)?;
        let parent = Parent::attach(&listener.uri().to_string())?;
        let peer = listener.accept()?;
        // The default timer slack adds 50 µs to a sleep. If this fails, the report still shows the
        // real sleep time.
        let _ = set_timerslack(1);
        loop {
            region = receive(&parent, &peer, region, &parent.next_command()?)?;
            parent.next_command::<()>()?;
            parent.reply(&crc32fast::hash(&region))?;
        }
    }
}

fn receive(
    parent: &Parent,
    peer: &Peer,
    mut region: Region,
    command: &ReceiveCommand,
) -> Result<Region> {
    region.fill(0);
    if let Some(pages) = command.pull_in_pages {
        return pull(parent, peer, region, pages as usize);
    }
    let mut destination = Destination::from(region);
    let (record, sleeps) = mpsc::channel();
    if let Some(Consumer { pause, overlaps: true }) = command.consumer {
        destination = destination.on_chunk(move |_| Ok(record.send(timed_sleep(pause))?));
    }
    let mut transfer = peer.receive(KEY, destination);
    parent.reply(&cpu_share_of_waiting(&mut transfer, command.wait)?)?;
    let mut finished = transfer.wait();
    let chunks = finished.result?.chunks;
    let slept: Duration = match command.consumer {
        Some(Consumer { pause, overlaps: false }) => (0..chunks).map(|_| timed_sleep(pause)).sum(),
        _ => sleeps.try_iter().sum(),
    };
    parent.reply(&slept)?;
    Ok(finished.regions.remove(0))
}

fn pull(parent: &Parent, peer: &Peer, region: Region, pages: usize) -> Result<Region> {
    let offset = |page: usize| page * region.len() / pages;
    let mut places = Vec::from_iter((0..pages).map(|page| offset(page)..offset(page + 1)));
    fastrand::shuffle(&mut places);
    let start = Instant::now();
    let ranges = places.iter().map(|place| place.start as u64..place.end as u64);
    let mut finished =
        peer.pull_ranges(KEY, ranges, Destination::scattered(region, places.clone())).wait();
    finished.result?;
    parent.reply(&start.elapsed())?;
    Ok(finished.regions.remove(0))
}

fn timed_sleep(pause: Duration) -> Duration {
    let start = Instant::now();
    thread::sleep(pause);
    start.elapsed()
}

/// The share of one core that the whole process uses while it waits for `time`.
fn cpu_share_of_waiting(transfer: &mut Transfer, time: Duration) -> Result<f64> {
    if time.is_zero() {
        return Ok(0.0);
    }
    let (start, before) = (Instant::now(), cpu_seconds()?);
    if let Some(finished) = transfer.wait_timeout(time) {
        finished.result?;
        return Err(Problem::Error("a transfer arrived before it was sent".into()));
    }
    Ok((cpu_seconds()? - before) / start.elapsed().as_secs_f64())
}

fn cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF).or_cannot("read", "CPU time")?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
