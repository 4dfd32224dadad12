//! The workloads. Each runs one short scenario at a time, and checks all its results.

mod blocks;
mod bulk;
mod calls;
mod channels;
mod churn;
mod client;
mod collectives;
mod copies;
mod futures;
mod groups;
mod pages;
mod streams;
mod sums;
mod test_codec;
mod tracker;
mod transfers;

use fastrand::Rng;

use self::{client::Client, collectives::TREES, test_codec::TestCodec, transfers::PeerPair};
use crate::{check::SoakResult, stats::WorkStats, testbed::Testbed};

#[derive(Clone, Copy)]
pub struct SoakWorkload {
    pub name: &'static str,
    scenario: fn(&mut SoakWorker) -> SoakResult,
}

pub const WORKLOADS: [SoakWorkload; 14] = [
    SoakWorkload { name: "blocks", scenario: |it| it.on_devices(blocks::run_once) },
    SoakWorkload { name: "channels", scenario: |it| it.on_devices(channels::run_once) },
    SoakWorkload { name: "futures", scenario: |it| it.on_devices(futures::run_once) },
    SoakWorkload { name: "streams", scenario: streams::run_on_devices },
    SoakWorkload { name: "copies", scenario: copies::run_once },
    SoakWorkload { name: "transfers", scenario: transfers::run_once },
    SoakWorkload { name: "pages", scenario: pages::run_once },
    SoakWorkload { name: "sums", scenario: sums::run_once },
    SoakWorkload { name: "groups", scenario: groups::run_once },
    SoakWorkload { name: "calls", scenario: calls::run_once },
    SoakWorkload { name: "bulk", scenario: bulk::run_once },
    SoakWorkload { name: "collectives", scenario: collectives::run_once },
    SoakWorkload { name: "remote", scenario: |it| it.on_servers() },
    SoakWorkload { name: "churn", scenario: churn::run_once },
];

/// One thread's workload, and the state that it keeps between scenarios.
pub struct SoakWorker<'a> {
    pub kind: SoakWorkload,
    pub stats: WorkStats,
    testbed: &'a Testbed,
    rng: Rng,
    client: Client,
    pair: Option<PeerPair>,
    /// Fixed, since links differ in how many descriptors they take.
    prefers_tcp: bool,
}

impl<'a> SoakWorker<'a> {
    pub fn new(testbed: &'a Testbed, kind: SoakWorkload, mut rng: Rng) -> SoakResult<Self> {
        let (client, prefers_tcp) = (Client::new(testbed)?, rng.bool());
        Ok(Self {
            kind,
            stats: WorkStats::default(),
            testbed,
            rng,
            client,
            pair: None,
            prefers_tcp,
        })
    }

    pub fn run_once(&mut self) -> SoakResult {
        (self.kind.scenario)(self)
    }

    /// Opens all the connections that the worker keeps, so that resource samples are comparable.
    pub fn reconnect(&mut self) -> SoakResult {
        let mut endpoints = self.testbed.endpoints.iter();
        match self.kind.name {
            "transfers" | "pages" if self.pair.is_none() => self.run_once(),
            "calls" => endpoints.try_for_each(|endpoint| calls::call(self, endpoint, 1)),
            "bulk" => endpoints.try_for_each(|endpoint| bulk::bounce(self, endpoint)),
            "collectives" => TREES.into_iter().try_for_each(|tree| collectives::gather(self, tree)),
            _ => Ok(()),
        }
    }

    fn on_devices(
        &mut self,
        scenario: fn(&mut SoakWorker, &TestCodec) -> SoakResult,
    ) -> SoakResult {
        let testbed = self.testbed;
        let machine = if self.rng.u8(..4) == 0 { &testbed.corrupting } else { &testbed.machine };
        let test_codec = TestCodec::new(&machine.engine, machine.verify, &mut self.rng)?;
        scenario(self, &test_codec).map_err(|wrong| test_codec.describe_failure(wrong))
    }

    fn on_servers(&mut self) -> SoakResult {
        let test_codec = TestCodec::on_hardware(&self.testbed.remote, &mut self.rng)?;
        self.compress_in_any_way(&test_codec)
    }

    fn compress_in_any_way(&mut self, test_codec: &TestCodec) -> SoakResult {
        let scenario = match self.rng.u8(..10) {
            0..3 => blocks::run_once,
            3..6 => channels::run_once,
            6..9 => futures::run_once,
            _ => streams::run_once,
        };
        scenario(self, test_codec).map_err(|wrong| test_codec.describe_failure(wrong))
    }
}
