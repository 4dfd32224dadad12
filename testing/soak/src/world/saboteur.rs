//! Harms and heals devices, restarts servers, and changes policies.

use std::{
    collections::BTreeMap,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use wd_comp::{
    Engine, Verify,
    policy::{Adaptive, NumaAffine, RoundRobin, Throughput},
};
use wd_driver_sim::Fault;

use super::{MEMBERS, Machine, World, points};
use crate::{check::Checked, data::pick};

/// Quarantined memory is never freed. Faults that cause it are rationed to this many bytes so far,
/// so that they last the run and their memory hides no leak.
pub fn quarantine_ration(elapsed: Duration) -> u64 {
    (16 << 20) + (128 << 10) * elapsed.as_secs()
}

pub struct Saboteur<'a> {
    world: &'a World,
    rng: Rng,
    start: Instant,
    counts: BTreeMap<String, u64>,
}

impl<'a> Saboteur<'a> {
    pub fn new(world: &'a World, rng: Rng) -> Self {
        Self { world, rng, start: Instant::now(), counts: BTreeMap::new() }
    }

    pub fn into_counts(self) -> BTreeMap<String, u64> {
        self.counts
    }

    /// Does one thing, and pauses.
    pub fn strike(&mut self) -> Checked {
        let world = self.world;
        let machine = if self.rng.u8(..4) == 0 { &world.corrupting } else { &world.machine };
        let may_quarantine = world.quarantined() < quarantine_ration(self.start.elapsed());
        world.may_quarantine.store(may_quarantine, Relaxed);
        match self.rng.u8(..40) {
            0..3 => {
                world.restart_member(self.rng.u32(..MEMBERS) as usize)?;
                self.count("member restart", 1);
            }
            3 => {
                world.restart_engine_server()?;
                self.count("engine server restart", 1);
            }
            4..8 => self.change_policy(&machine.engine),
            8..10 => self.change_policy(&world.remote),
            10..14 if may_quarantine => {
                let point = pick(&mut self.rng, &points::QUARANTINING);
                let firings = points::fire_once(point, || self.pause());
                self.count(point, firings);
            }
            _ => self.harm(machine, may_quarantine),
        }
        self.pause();
        Ok(())
    }

    fn pause(&mut self) {
        thread::sleep(Duration::from_millis(self.rng.u64(..150)));
    }

    fn count(&mut self, fault: &str, count: u64) {
        *self.counts.entry(fault.into()).or_default() += count;
    }

    fn change_policy(&mut self, engine: &Engine) {
        match self.rng.u8(..4) {
            0 => engine.set_policy(Adaptive::default()),
            1 => engine.set_policy(Throughput),
            2 => engine.set_policy(NumaAffine),
            _ => engine.set_policy(RoundRobin),
        }
    }

    /// The device is healed soon, or the scheduler's back-off would keep it out for most of the run.
    fn harm(&mut self, machine: &Machine, may_quarantine: bool) {
        let device = machine.sim.device(self.rng.usize(..machine.sim.device_count()));
        let delay = Duration::from_millis(pick(&mut self.rng, &[50, 1000]));
        let (name, fault) = match self.rng.u8(..if may_quarantine { 30 } else { 2 }) {
            0..2 => ("busy open", Fault::BusyOpen { times: 3 }),
            2 => ("isolation", Fault::Isolate),
            3 => ("failed drain", Fault::FailedDrain { delay }),
            6..8 => ("hang", Fault::Hang),
            8..10 => ("late write", Fault::LateWrite { delay }),
            10..13 => ("wrong tag", Fault::WrongTag),
            13..16 => ("wrong index", Fault::WrongIndex),
            16..19 => ("wrong length", Fault::WrongLength),
            19..21 => ("removal", Fault::Remove),
            21.. if machine.verify == Verify::Always => ("corruption", Fault::CorruptOutput),
            _ => ("reset", Fault::Reset),
        };
        device.inject(fault);
        self.count(name, 1);
        self.pause();
        device.heal();
    }
}
