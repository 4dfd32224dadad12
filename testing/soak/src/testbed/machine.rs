//! An engine on simulated devices and the CPU.

use std::time::Duration;

use wd_comp::{
    Codec, Engine, EngineBuilder, Format, Preference, Verify,
    drivers::{Cpu, Iaa, Zip},
};
use wd_copy::{
    Copier,
    drivers::{CpuCopy, Dsa, Udma},
};
use wd_driver_sim::{IdxdModel, IdxdSim, Model, Sim};
use wd_sum::{
    Algorithm, Checksummer,
    drivers::{CpuSum, DsaSum},
};

use crate::check::SoakResult;

pub struct SimMachine {
    pub sim: Sim,
    pub intel: IdxdSim,
    pub engine: Engine,
    /// The verification that its users need in order to get correct bytes.
    pub verify: Verify,
}

/// An engine that leaves the real devices of this computer alone.
pub fn cpu_engine() -> EngineBuilder {
    Engine::builder().builtin_drivers(false).driver(Cpu).driver(CpuCopy).driver(CpuSum).threads(3)
}

/// Builds the engine and probes its devices, before any fault is injected.
pub fn build_and_probe(engine: EngineBuilder) -> SoakResult<Engine> {
    let engine = engine.build()?;
    Codec::builder(Format::Gzip).engine(&engine).build()?;
    Copier::builder().engine(&engine).build()?;
    Checksummer::builder(Algorithm::Crc32c).engine(&engine).build()?;
    Ok(engine)
}

impl SimMachine {
    pub fn new(devices: u32, hang_timeout: Duration, verify: Verify) -> SoakResult<Self> {
        let model = |index| Model::new().node(index).udma(true).depth(8 << index);
        let sim = (0..devices).map(model).fold(Sim::builder(), |sim, it| sim.device(it)).build()?;
        let engine = cpu_engine().driver(Zip::on(sim.clone())).driver(Udma::on(sim.clone()));
        let dsa = IdxdModel::dsa().max_transfer(64 << 10).shared_queue(8);
        let iaa = IdxdModel::iaa().may_map(false).dedicated_queue(4).dedicated_queue(4);
        let intel = IdxdSim::builder().device(dsa).device(iaa).build()?;
        let engine = engine.driver(Iaa::on(intel.clone())).driver(Dsa::on(intel.clone()));
        let engine = engine.driver(DsaSum::on(intel.clone()));
        // Queues come and go all the time.
        let engine = engine.idle_timeout(Duration::from_millis(50));
        // No device is ever retired, so that the hardware paths run to the end.
        let engine = build_and_probe(engine.hang_timeout(hang_timeout).quarantine_limit(u64::MAX))?;
        Ok(Self { sim, intel, engine, verify })
    }

    /// Shows that the devices work, before faults begin. Until then, a codec that requires hardware
    /// opens a queue when it is built, and an injected fault would rightly fail the build.
    pub fn proven(self) -> SoakResult<Self> {
        let codec = Codec::builder(Format::Gzip).engine(&self.engine);
        codec.preference(Preference::RequireHardware).build()?;
        Ok(self)
    }

    pub fn quarantined(&self) -> u64 {
        self.engine.stats().contexts.iter().map(|context| context.totals.quarantined_bytes).sum()
    }

    pub fn device_requests(&self) -> u64 {
        let devices = (0..self.sim.device_count()).map(|index| self.sim.device(index));
        let intel = self.intel.devices().iter().map(|device| device.counters().descriptors);
        devices.map(|device| device.counters().descriptors).chain(intel).sum()
    }

    pub fn violations(&self) -> Vec<String> {
        [self.sim.violations(), self.intel.violations()].concat()
    }
}
