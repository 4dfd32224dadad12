//! The kinds of work. Each plays one short scene at a time, and checks all that comes of it.

mod blocks;
mod bulk;
mod calls;
mod channels;
mod churn;
mod client;
mod collectives;
mod copies;
mod futures;
mod orders;
mod streams;
mod subject;
mod transfers;

use fastrand::Rng;

use self::{client::Client, collectives::TREES, subject::Subject, transfers::Pair};
use crate::{check::Checked, tally::Tally, world::World};

#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    scene: fn(&mut Worker) -> Checked,
}

pub const KINDS: [Kind; 11] = [
    Kind { name: "blocks", scene: |it| it.on_devices(blocks::play) },
    Kind { name: "channels", scene: |it| it.on_devices(channels::play) },
    Kind { name: "futures", scene: |it| it.on_devices(futures::play) },
    Kind { name: "streams", scene: streams::play_on_devices },
    Kind { name: "copies", scene: copies::play },
    Kind { name: "transfers", scene: transfers::play },
    Kind { name: "calls", scene: calls::play },
    Kind { name: "bulk", scene: bulk::play },
    Kind { name: "collectives", scene: collectives::play },
    Kind { name: "remote", scene: |it| it.on_servers() },
    Kind { name: "churn", scene: churn::play },
];

/// One thread's part, and what it keeps from scene to scene.
pub struct Worker<'a> {
    pub kind: Kind,
    pub tally: Tally,
    world: &'a World,
    rng: Rng,
    client: Client,
    pair: Option<Pair>,
    /// Fixed, since links differ in how many descriptors they take.
    prefers_tcp: bool,
}

impl<'a> Worker<'a> {
    pub fn new(world: &'a World, kind: Kind, mut rng: Rng) -> Checked<Self> {
        let (client, prefers_tcp) = (Client::new(world)?, rng.bool());
        Ok(Self { kind, tally: Tally::default(), world, rng, client, pair: None, prefers_tcp })
    }

    pub fn play(&mut self) -> Checked {
        (self.kind.scene)(self)
    }

    /// Makes all the connections that it keeps, so that one sample can be compared with another.
    pub fn reconnect(&mut self) -> Checked {
        let mut endpoints = self.world.endpoints.iter();
        match self.kind.name {
            "transfers" if self.pair.is_none() => self.play(),
            "calls" => endpoints.try_for_each(|endpoint| calls::call(self, endpoint, 1)),
            "bulk" => endpoints.try_for_each(|endpoint| bulk::bounce(self, endpoint)),
            "collectives" => TREES.into_iter().try_for_each(|tree| collectives::gather(self, tree)),
            _ => Ok(()),
        }
    }

    fn on_devices(&mut self, scene: fn(&mut Worker, &Subject) -> Checked) -> Checked {
        let world = self.world;
        let machine = if self.rng.u8(..4) == 0 { &world.corrupting } else { &world.machine };
        let subject = Subject::new(&machine.engine, machine.verify, &mut self.rng)?;
        scene(self, &subject).map_err(|wrong| subject.blame(wrong))
    }

    fn on_servers(&mut self) -> Checked {
        let subject = Subject::on_hardware(&self.world.remote, &mut self.rng)?;
        self.compress_in_any_way(&subject)
    }

    fn compress_in_any_way(&mut self, subject: &Subject) -> Checked {
        let scene = match self.rng.u8(..10) {
            0..3 => blocks::play,
            3..6 => channels::play,
            6..9 => futures::play,
            _ => streams::play,
        };
        scene(self, subject).map_err(|wrong| subject.blame(wrong))
    }
}
