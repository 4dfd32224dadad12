//! The contexts of one operation, opened ahead of use.

use std::sync::Arc;

use wd_core::{
    Error, Operation, Result,
    driver::{Compute, Device, Driver},
};

use crate::{Context, Mode, compute::Adapter, engine, ring::Ring, sync::Booths};

/// A context with the means to run requests on it.
pub(crate) struct Port<O: Operation> {
    pub(crate) context: Arc<Context>,
    pub(crate) backend: Backend<O>,
    /// An index into [`Pool::devices`].
    pub(crate) device: usize,
    pub(crate) lane: usize,
    pub(crate) booths: Booths<O>,
}

pub(crate) enum Backend<O: Operation> {
    /// Runs on the caller's thread.
    Inline(Arc<dyn Compute<O>>),
    Ring(Box<Ring<O>>),
}

impl<O: Operation> Port<O> {
    #[inline]
    pub(crate) fn ring(&self) -> &Ring<O> {
        match &self.backend {
            Backend::Ring(ring) => ring,
            Backend::Inline(_) => unreachable!("only sync calls run inline"),
        }
    }
}

pub(crate) struct Pool<O: Operation> {
    pub(crate) devices: Vec<Device<O>>,
    /// Grouped by node, then device, mode and lane.
    pub(crate) ports: Vec<Port<O>>,
    /// Why each device or queue that is missing could not be used.
    pub(crate) problems: Vec<Error>,
    /// The drivers that found nothing at all.
    pub(crate) idle_drivers: Vec<Arc<dyn Driver<O>>>,
}

impl<O: Operation> Pool<O> {
    pub(crate) fn open(
        engine: &engine::Shared,
        drivers: impl Iterator<Item = Arc<dyn Driver<O>>>,
        first_id: usize,
    ) -> Self {
        let (devices, ports, problems, idle_drivers) = Default::default();
        let mut pool = Self { devices, ports, problems, idle_drivers };
        for driver in drivers {
            let found = driver.probe();
            if found.is_empty() {
                pool.idle_drivers.push(driver);
            }
            for device in found {
                match device {
                    Ok(device) => pool.devices.push(device),
                    Err(problem) => pool.problems.push(problem),
                }
            }
        }
        pool.devices.sort_by_cached_key(|device| device.capabilities().info().node);
        for device in 0..pool.devices.len() {
            if let Err(problem) = pool.open_device(engine, device, first_id) {
                pool.problems.push(problem);
            }
        }
        pool.problems.iter().for_each(|problem| log::info!("{problem}"));
        pool
    }

    /// Opens one context of each kind per round, so that a device short of queues serves most kinds.
    fn open_device(
        &mut self,
        engine: &engine::Shared,
        device: usize,
        first_id: usize,
    ) -> Result<()> {
        let info = self.devices[device].capabilities().info();
        for _ in 0..engine.settings.contexts.unwrap_or(1) {
            for mode in [Mode::Sync, Mode::Async] {
                for (lane, name) in O::LANES.iter().enumerate() {
                    let id = first_id + self.ports.len();
                    let describe =
                        |depth| Arc::new(Context::new(id, info.clone(), mode, name, depth));
                    let (queue, stock) = match (&self.devices[device], mode) {
                        (Device::Compute(compute), Mode::Sync) => {
                            let (context, backend) =
                                (describe(Context::UNQUEUED), Backend::Inline(compute.clone()));
                            self.ports.push(Port {
                                context,
                                backend,
                                device,
                                lane,
                                booths: Booths::new(),
                            });
                            continue;
                        }
                        (Device::Compute(compute), Mode::Async) => {
                            let adapter = Adapter::new(compute.clone(), &engine.workers);
                            let stock = adapter.stock();
                            (Box::new(adapter) as _, Some(stock))
                        }
                        (Device::Queue(queues), _) => (queues.open(lane)?, None),
                    };
                    let ring = Ring::new(queue, stock, describe);
                    let (context, backend) = (ring.context.clone(), Backend::Ring(Box::new(ring)));
                    self.ports.push(Port { context, backend, device, lane, booths: Booths::new() });
                }
            }
        }
        Ok(())
    }
}
