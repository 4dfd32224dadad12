//! Injects and clears device faults, restarts servers, and changes policies.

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
use wd_driver_sim::{Fault, IdxdFault};

use super::{MEMBERS, SimMachine, Testbed, points};
use crate::{check::SoakResult, data::pick};

/// The most bytes that may be quarantined after `elapsed`. That memory is never freed, so the
/// faults that cause it are rate-limited, and then continue for the whole run.
pub fn quarantine_budget(elapsed: Duration) -> u64 {
    (16 << 20) + (128 << 10) * elapsed.as_secs()
}

pub struct FaultInjector<'a> {
    testbed: &'a Testbed,
    rng: Rng,
    start: Instant,
    counts: BTreeMap<String, u64>,
}

impl<'a> FaultInjector<'a> {
    pub fn new(testbed: &'a Testbed, rng: Rng) -> Self {
        Self { testbed, rng, start: Instant::now(), counts: BTreeMap::new() }
    }

    pub fn into_counts(self) -> BTreeMap<String, u64> {
        self.counts
    }

    /// Performs one random fault, restart or policy change, and then pauses.
    pub fn inject_one(&mut self) -> SoakResult {
        let testbed = self.testbed;
        let machine = if self.rng.u8(..4) == 0 { &testbed.corrupting } else { &testbed.machine };
        let may_quarantine = testbed.allows_quarantine
            && testbed.quarantined() < quarantine_budget(self.start.elapsed());
        testbed.may_quarantine.store(may_quarantine, Relaxed);
        match self.rng.u8(..40) {
            0..3 => {
                testbed.restart_member(self.rng.u32(..MEMBERS) as usize)?;
                self.count("member restart", 1);
            }
            3 => {
                testbed.restart_engine_server()?;
                self.count("engine server restart", 1);
            }
            4..8 => self.change_policy(&machine.engine),
            8..10 => self.change_policy(&testbed.remote),
            10..14 if may_quarantine => {
                let point = pick(&mut self.rng, &points::BREAK_QUEUE);
                let firings = points::fire_once(point, || self.pause());
                self.count(point, firings);
            }
            14..22 => self.inject_idxd_fault(machine, may_quarantine),
            _ => self.inject_device_fault(machine, may_quarantine),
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

    fn inject_idxd_fault(&mut self, machine: &SimMachine, may_quarantine: bool) {
        let device = &machine.intel.devices()[self.rng.usize(..2)];
        let (name, fault) = match self.rng.u8(..if may_quarantine { 12 } else { 5 }) {
            0..2 => ("page fault", IdxdFault::PageFault { offset: self.rng.usize(..4096) }),
            2 => ("list fault", IdxdFault::ListFault { after: self.rng.usize(..2) }),
            3..5 => ("full queue", IdxdFault::FullQueue { refusals: 1000 }),
            5 => ("lost completion", IdxdFault::LostCompletion),
            6 => ("late write", IdxdFault::LateWrite { delay: Duration::from_millis(1500) }),
            7 => ("removal", IdxdFault::Remove),
            9.. if machine.verify == Verify::Always => ("corruption", IdxdFault::WrongResult),
            _ => ("hang", IdxdFault::Hang),
        };
        device.inject(fault);
        self.count(&format!("idxd {name}"), 1);
        self.pause();
        device.heal();
    }

    /// The device is healed soon, or the scheduler's back-off would keep it out for most of the run.
    fn inject_device_fault(&mut self, machine: &SimMachine, may_quarantine: bool) {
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
