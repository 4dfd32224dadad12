//! The contexts of one operation, opened ahead of use.

use std::{mem, sync::Arc};

use wd_core::{
    Error, ErrorKind, Operation, Result,
    driver::{Compute, Device, DeviceClass, Driver},
};

use crate::{
    Context, Mode,
    compute::Adapter,
    context::Label,
    engine::{self, Settings},
    fork::Birthplace,
    health::{Alarm, DeviceHealth},
    ring::{Ring, Source},
    sync::Staging,
};

/// A context with the means to run requests on it.
pub(crate) struct Port<O: Operation> {
    pub(crate) context: Arc<Context>,
    pub(crate) backend: Backend<O>,
    /// An index into [`Pool::devices`].
    pub(crate) device: usize,
    pub(crate) lane: usize,
    pub(crate) staging: Staging,
}

pub(crate) enum Backend<O: Operation> {
    /// Runs on the caller's thread.
    Inline(Arc<dyn Compute<O>>),
    Ring(Arc<Ring<O>>),
}

impl<O: Operation> Port<O> {
    #[inline(always)]
    pub(crate) fn try_ring(&self) -> Option<&Ring<O>> {
        match &self.backend {
            Backend::Ring(ring) => Some(ring),
            Backend::Inline(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn ring(&self) -> &Ring<O> {
        self.try_ring().expect("only sync calls run inline")
    }
}

pub(crate) struct Pool<O: Operation> {
    pub(crate) devices: Vec<Device<O>>,
    /// Grouped by node, then device.
    pub(crate) ports: Vec<Port<O>>,
    /// Why each device or queue that is missing could not be used.
    pub(crate) problems: Vec<Error>,
    /// The drivers that found nothing at all.
    pub(crate) idle_drivers: Vec<Arc<dyn Driver<O>>>,
    reference: Option<Arc<dyn Compute<O>>>,
    alarm: Arc<Alarm>,
    birthplace: Birthplace,
}

impl<O: Operation> Pool<O> {
    pub(crate) fn open(
        engine: &engine::Shared,
        drivers: impl Iterator<Item = Arc<dyn Driver<O>>>,
        first_id: usize,
    ) -> Self {
        let (devices, ports, problems, idle_drivers, reference, alarm) = Default::default();
        let mut pool = Self {
            devices,
            ports,
            problems,
            idle_drivers,
            reference,
            alarm,
            birthplace: engine.birthplace,
        };
        for driver in drivers {
            let found = driver.probe();
            if found.is_empty() {
                pool.idle_drivers.push(driver);
            }
            for device in found {
                match device {
                    Ok(device) if pool.has_claimed(&device) => {}
                    Ok(device) => pool.devices.push(device),
                    Err(problem) => pool.problems.push(problem),
                }
            }
        }
        pool.devices.sort_by_cached_key(|device| {
            let info = device.capabilities().info();
            (info.class == DeviceClass::Remote, info.node)
        });
        let computes = pool.devices.iter().rev().filter_map(|device| match device {
            Device::Compute(compute) => Some(compute),
            Device::Queue(_) => None,
        });
        pool.reference = computes.min_by_key(|compute| compute.info().rank).cloned();
        for device in 0..pool.devices.len() {
            if let Err(problem) = pool.open_device(engine, device, first_id) {
                pool.problems.push(problem);
            }
        }
        pool.note_unmet_quotas(&engine.settings);
        pool.problems.iter().for_each(|problem| log::info!("{problem}"));
        pool
    }

    /// Whether an earlier driver has the same hardware. The user's drivers come first.
    fn has_claimed(&self, device: &Device<O>) -> bool {
        let new = device.capabilities().info();
        self.devices.iter().map(|device| device.capabilities().info()).any(|old| {
            (old.class, new.class) == (DeviceClass::Hardware, DeviceClass::Hardware)
                && (&old.name, old.is_simulated) == (&new.name, new.is_simulated)
                && old.driver != new.driver
        })
    }

    /// Opens one context of each kind per round, so that a device short of queues serves most kinds.
    fn open_device(
        &mut self,
        engine: &engine::Shared,
        device: usize,
        first_id: usize,
    ) -> Result<()> {
        let (info, settings) = (self.devices[device].capabilities().info(), &engine.settings);
        // A server has other clients, whose work we cannot see.
        let patience = if info.class == DeviceClass::Remote { 5 } else { 1 };
        let health = Arc::new(DeviceHealth::new(
            self.alarm.clone(),
            settings.hang_timeout.saturating_mul(patience),
            settings.quarantine_limit,
        ));
        let kinds = [Mode::Sync, Mode::Async]
            .into_iter()
            .flat_map(|mode| (0..O::LANES.len()).map(move |lane| (mode, lane)));
        let mut wanted: Vec<_> = kinds
            .flat_map(|(mode, lane)| {
                (0..self.share(settings, device, mode, lane)).map(move |round| (round, mode, lane))
            })
            .collect();
        wanted.sort_by_key(|&(round, ..)| round);
        for (_, mode, lane) in wanted {
            let label = Label {
                id: first_id + self.ports.len(),
                device: info.clone(),
                mode,
                lane: O::LANES[lane],
            };
            let ring = |ring: Ring<O>| (ring.context.clone(), Backend::Ring(Arc::new(ring)));
            let (context, backend) = match (&self.devices[device], mode) {
                (Device::Compute(compute), Mode::Sync) => {
                    (Arc::new(Context::inline(label)), Backend::Inline(compute.clone()))
                }
                (Device::Compute(compute), Mode::Async) => ring(Ring::on_workers(
                    label,
                    Adapter::new(compute.clone(), &engine.workers),
                    settings.threads,
                )),
                (Device::Queue(queues), _) => ring(Ring::on_device(
                    label,
                    Source { device: queues.clone(), lane, health: health.clone() },
                )?),
            };
            self.ports.push(Port { context, backend, device, lane, staging: Staging::default() });
        }
        Ok(())
    }

    /// The node under which quotas count a device, if they apply to it.
    fn quota_node(&self, device: usize) -> Option<u32> {
        let info = self.devices[device].capabilities().info();
        (info.class == DeviceClass::Hardware).then(|| info.node.unwrap_or(0))
    }

    /// How many contexts of one kind a device gets. A node's quota is dealt out among its devices.
    fn share(&self, settings: &Settings, device: usize, mode: Mode, lane: usize) -> usize {
        let mut quotas =
            settings.quotas.iter().filter(|quota| O::LANES.contains(&&*quota.operation)).peekable();
        let Some(node) = self.quota_node(device).filter(|_| quotas.peek().is_some()) else {
            return settings.contexts;
        };
        let mut own = quotas.filter(|quota| {
            (quota.mode, &*quota.operation, quota.node) == (mode, O::LANES[lane], node)
        });
        let total = own.next_back().map_or(0, |quota| quota.count);
        let peers = |range: std::ops::Range<usize>| {
            range.filter(|&other| self.quota_node(other) == Some(node)).count()
        };
        let (before, all) = (peers(0..device), peers(0..self.devices.len()));
        total / all + usize::from(before < total % all)
    }

    fn note_unmet_quotas(&mut self, settings: &Settings) {
        let ours = settings.quotas.iter().filter(|quota| O::LANES.contains(&&*quota.operation));
        let mut nodes: Vec<u32> = ours.map(|quota| quota.node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes.retain(|&node| {
            (0..self.devices.len()).all(|device| self.quota_node(device) != Some(node))
        });
        self.problems.extend(nodes.into_iter().map(|node| {
            Error::with_message(
                ErrorKind::Unavailable,
                format!("contexts were asked for on node {node}, which has no device"),
            )
        }));
    }

    /// Reopens the contexts whose pause is over. It costs one load while all is well.
    #[inline(always)]
    pub(crate) fn tend(&self) {
        if self.alarm.is_set() {
            self.tend_if_due();
        }
    }

    #[cold]
    fn tend_if_due(&self) {
        if self.alarm.take_if_due() {
            self.ports.iter().filter_map(Port::try_ring).for_each(Ring::tend);
        }
    }

    /// The compute device that checks the others' output: the built-in one, which ranks lowest.
    pub(crate) fn reference(&self) -> Option<&dyn Compute<O>> {
        self.reference.as_deref()
    }
}

impl<O: Operation> Drop for Pool<O> {
    fn drop(&mut self) {
        if self.birthplace.is_an_ancestor() {
            mem::forget(mem::take(&mut self.ports));
        }
    }
}
