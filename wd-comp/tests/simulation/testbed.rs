//! One round's simulated devices, and the faults injected into them.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use fastrand::Rng;
use wd_comp::{
    Codec, Engine, Format, Preference, Priority, Verify, WaitMode,
    drivers::{Cpu, Iaa, Zip},
    policy::{Adaptive, Fixed, NumaAffine, OnDevice, OnNode, RoundRobin, Throughput},
};
use wd_driver_sim::{Fault, IdxdFault, IdxdModel, IdxdSim, Model, Sim};

use crate::request_log::{EventCounts, RequestLog};

pub const PRIORITIES: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Background];

pub struct SimTestbed {
    sim: Sim,
    /// Half the rounds have an IAA.
    intel: IdxdSim,
    /// Only verification notices wrong bytes, so such a round verifies everything.
    corrupts_output: bool,
    pub request_log: Arc<RequestLog>,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl SimTestbed {
    pub fn new(rng: &mut Rng) -> (Self, Engine) {
        let mut sim = Sim::builder();
        for node in 0..rng.u32(1..=3) {
            let service = Duration::from_micros(pick(rng, &[0, 0, 50, 500]));
            let model = Model::new().node(node).api(rng.u32(2..=3)).service(service, 0);
            sim = sim.device(model.depth(pick(rng, &[2, 4, 16, 128])));
        }
        let sim = sim.build().unwrap();
        let iaa = IdxdModel::iaa().may_map(rng.bool()).max_transfer(pick(rng, &[8192, 2 << 20]));
        let size = pick(rng, &[1, 4, 64]);
        let iaa = if rng.bool() { iaa.shared_queue(size) } else { iaa.dedicated_queue(size) };
        let intel = rng
            .bool()
            .then_some(iaa)
            .into_iter()
            .fold(IdxdSim::builder(), |sim, it| sim.device(it));
        let intel = intel.build().unwrap();
        let brief_spin = WaitMode::SpinThenSleep(Duration::from_micros(60));
        let engine = Engine::builder()
            .builtin_drivers(false)
            .driver(Zip::on(sim.clone()))
            .driver(Iaa::on(intel.clone()))
            .driver(Cpu)
            .threads(rng.usize(1..=3))
            .idle_timeout(Duration::from_millis(pick(rng, &[0, 5, 2000])))
            .pollers(0, rng.usize(1..=2))
            .wait_mode(pick(rng, &[WaitMode::Sleep, WaitMode::Sleep, brief_spin]))
            .hang_timeout(Duration::from_millis(rng.u64(5..25)))
            .quarantine_limit(pick(rng, &[64 << 10, 16 << 20, 16 << 20]));
        let engine = if rng.bool() { engine.contexts(rng.usize(1..=2)) } else { engine };
        let engine = engine.build().unwrap();
        // Probes the devices and opens a queue before any fault is injected.
        let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
        gzip.engine(&engine).build().unwrap();
        (
            Self { sim, intel, corrupts_output: rng.u8(..3) == 0, request_log: Arc::default() },
            engine,
        )
    }

    /// A codec with random settings, and whether it may use the CPU.
    pub fn codec(&self, engine: Engine, rng: &mut Rng) -> (Codec, bool) {
        use Preference::*;
        let preference =
            pick(rng, &[Auto, Auto, PreferHardware, PreferHardware, RequireHardware, CpuOnly]);
        let formats = [Format::Gzip, Format::Zlib, Format::Gzip, Format::Deflate, Format::Zstd];
        let format = pick(rng, &formats[..if preference == RequireHardware { 2 } else { 5 }]);
        let sampled = Verify::OneIn(NonZeroU32::new(3).unwrap());
        let verify = pick(rng, &[Verify::Never, Verify::Never, sampled, Verify::Always]);
        let codec = Codec::builder(format)
            .engine(&engine)
            .level(pick(rng, &[1, format.default_level()]))
            .preference(preference)
            .priority(pick(rng, &PRIORITIES))
            .verify(if self.corrupts_output { Verify::Always } else { verify });
        (codec.build().unwrap(), preference != RequireHardware)
    }

    fn disturb_iaa(&self, rng: &mut Rng) {
        let Some(device) = self.intel.devices().first() else { return };
        let fault = match rng.u8(..30) {
            0 => IdxdFault::Hang,
            1 => IdxdFault::Remove,
            2 => IdxdFault::LostCompletion,
            3 => {
                IdxdFault::LateWrite { delay: Duration::from_millis(pick(rng, &[30, 200, 60_000])) }
            }
            4..7 => IdxdFault::FullQueue { refusals: rng.u64(..300) },
            7..12 => IdxdFault::PageFault { offset: rng.usize(..600) },
            12..15 if self.corrupts_output => IdxdFault::WrongResult,
            _ => return device.heal(),
        };
        device.inject_after(rng.u64(..4), fault);
    }

    /// Changes the policy, and injects a fault into a device or heals it.
    pub fn disturb(&self, engine: Option<&Engine>, rng: &mut Rng) {
        self.disturb_iaa(rng);
        let device = self.sim.device(rng.usize(..self.sim.device_count()));
        match (engine, rng.u8(..14)) {
            (Some(engine), 0) => engine.set_policy(Adaptive::default()),
            (Some(engine), 1) => engine.set_policy(Throughput),
            (Some(engine), 2) => engine.set_policy(RoundRobin),
            (Some(engine), 3) => engine.set_policy(NumaAffine),
            (Some(engine), 4) => engine.set_policy(OnNode(rng.u32(..4))),
            (Some(engine), 5) => engine.set_policy(OnDevice::new(device.name())),
            (Some(engine), 6) => engine.set_policy(Fixed(rng.usize(..8))),
            _ => {}
        }
        let late = Fault::LateWrite { delay: Duration::from_millis(pick(rng, &[30, 60, 60_000])) };
        let fault = match rng.u8(..40) {
            0 => Fault::Reset,
            1 => Fault::Hang,
            2 | 3 => late,
            16 => Fault::FailedDrain { delay: Duration::from_millis(30) },
            4 => Fault::WrongTag,
            5 => Fault::WrongIndex,
            6 => Fault::WrongLength,
            7 => Fault::BusyOpen { times: rng.u32(1..4) },
            8 => Fault::Isolate,
            9 => Fault::Remove,
            10..14 if self.corrupts_output => Fault::CorruptOutput,
            14 | 15 => return device.flush_late_writes(),
            _ => return device.heal(),
        };
        self.request_log.count("faults", 1);
        match rng.bool() {
            true => device.inject(fault),
            false => device.inject_after(rng.u64(..8), fault),
        }
    }

    /// Call once the clients are done.
    pub fn audit(&self) -> EventCounts {
        for device in (0..self.sim.device_count()).map(|index| self.sim.device(index)) {
            device.flush_late_writes();
            self.request_log.count("late writes", device.counters().late_writes);
        }
        self.intel.devices().iter().for_each(|device| device.finish());
        assert_eq!([self.sim.violations(), self.intel.violations()].concat(), [""; 0]);
        self.request_log.audit()
    }
}
