//! What the requests of all operations share: the limits, the memory and the engine.

use std::sync::Arc;

use wd_core::driver::DeviceClass;
use wd_sched::{Engine, Mode};

use super::{Limits, fair_semaphore::FairSemaphore, metrics::Meters};

#[derive(Clone)]
pub(super) struct Admission {
    pub(super) limits: Limits,
    pub(super) memory: Arc<FairSemaphore>,
    /// Limits the requests in the engine. It is separate from `memory`, so that a client whose
    /// transfers stall cannot keep others from the engine.
    pub(super) engine: Arc<FairSemaphore>,
    pub(super) meters: Arc<Meters>,
}

impl Admission {
    /// The engine must have its contexts, which the first session of each operation makes.
    pub(super) fn new(engine: &Engine, limits: Limits) -> Self {
        let depth = limits.depth.unwrap_or_else(|| default_depth(engine));
        let memory = FairSemaphore::new(limits.memory, limits.client_memory, limits.client_queue);
        Self {
            limits,
            memory,
            engine: FairSemaphore::new(depth, depth, usize::MAX),
            meters: Arc::default(),
        }
    }
}

/// The number of requests that keeps the engine busy.
fn default_depth(engine: &Engine) -> usize {
    let contexts = engine.stats().contexts.into_iter();
    let hardware = contexts
        .filter(|context| context.mode == Mode::Async && context.device.class != DeviceClass::Cpu);
    2 * engine.threads() + 4 * hardware.count()
}
