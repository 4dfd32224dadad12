//! The contexts of one operation.

use std::{mem, sync::Arc};

use wd_core::{
    Error, ErrorKind, Operation, Result,
    driver::{Compute, Device, DeviceClass, Driver},
};

use crate::{
    Context, Mode,
    channel::SlotCheck,
    compute::{Adapter, Checks},
    context::{Admission, Label},
    engine::{self, Settings},
    fork::Birthplace,
    health::{Alarm, DeviceHealth},
    idle::IdleTimer,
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
    /// Whether its results need no check.
    pub(crate) is_trusted: bool,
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
    pub(crate) checks: Arc<Checks<SlotCheck<O>>>,
    alarm: Arc<Alarm>,
    idle_timer: IdleTimer<O>,
    birthplace: Birthplace,
}

impl<O: Operation> Pool<O> {
    /// `reference` is the algorithm's own, for the case that none of `drivers` gives one.
    pub(crate) fn open(
        engine: &engine::Shared,
        drivers: impl Iterator<Item = Arc<dyn Driver<O>>>,
        reference: Option<Arc<dyn Compute<O>>>,
        first_id: usize,
    ) -> Self {
        let (devices, ports, problems, idle_drivers, alarm) = Default::default();
        let mut pool = Self {
            devices,
            ports,
            problems,
            idle_drivers,
            reference,
            checks: Arc::new(Checks::new(engine.settings.threads)),
            alarm,
            idle_timer: IdleTimer::new(engine.settings.idle_timeout),
            birthplace: engine.birthplace,
        };
        // Each with whether it is trusted.
        let mut devices = Vec::new();
        for driver in drivers {
            let (found, reference) = (driver.probe(), driver.reference());
            if found.is_empty() {
                pool.idle_drivers.push(driver);
            }
            for device in found {
                match device {
                    Ok(device) if devices.iter().any(|(old, _)| is_same_hardware(old, &device)) => {
                    }
                    Ok(device) => devices.push((device, reference.is_some())),
                    Err(problem) => pool.problems.push(problem),
                }
            }
            pool.reference = pool.reference.take().or(reference);
        }
        devices.sort_by_cached_key(|(device, _)| {
            let info = device.capabilities().info();
            (info.class == DeviceClass::Remote, info.node)
        });
        if pool.reference.is_none() && engine.settings.plugins.is_empty() {
            pool.reference = trust_last_resort(&mut devices);
        }
        let trusted: Vec<bool>;
        (pool.devices, trusted) = devices.into_iter().unzip();
        for (device, is_trusted) in trusted.into_iter().enumerate() {
            if let Err(problem) = pool.open_device(engine, device, is_trusted, first_id) {
                pool.problems.push(problem);
            }
        }
        pool.note_unmet_quotas(&engine.settings);
        pool.problems.iter().for_each(|problem| log::info!("{problem}"));
        pool
    }

    /// Opens one context of each kind per round, so that a device short of queues serves most kinds.
    fn open_device(
        &mut self,
        engine: &engine::Shared,
        device: usize,
        is_trusted: bool,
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
        let is_on_demand = info.class == DeviceClass::Hardware
            && matches!(self.devices[device], Device::Queue(_))
            && settings.contexts.is_none()
            && !settings.quotas.iter().any(|quota| O::LANES.contains(&&*quota.operation));
        let lanes = 0..O::LANES.len();
        let mut wanted = Vec::new();
        if is_on_demand {
            wanted.extend(lanes.map(|lane| (0, None, lane)));
        } else {
            for mode in [Mode::Sync, Mode::Async] {
                for lane in lanes.clone() {
                    let rounds = 0..self.share(settings, device, mode, lane);
                    wanted.extend(rounds.map(|round| (round, Some(mode), lane)));
                }
            }
        }
        wanted.sort_by_key(|&(round, ..)| round);
        for (round, mode, lane) in wanted {
            let label = Label {
                id: first_id + self.ports.len(),
                device: info.clone(),
                mode,
                lane: O::LANES[lane],
            };
            let ring = |ring: Ring<O>| (ring.context.clone(), Backend::Ring(Arc::new(ring)));
            let (context, backend) = match (&self.devices[device], mode) {
                (Device::Compute(compute), Some(Mode::Sync)) => {
                    (Arc::new(Context::inline(label)), Backend::Inline(compute.clone()))
                }
                (Device::Compute(compute), _) => ring(Ring::on_workers(
                    label,
                    Adapter::new(compute.clone(), &engine.workers),
                    settings.threads,
                )),
                (Device::Queue(queues), _) => {
                    let source = Source { device: queues.clone(), lane, health: health.clone() };
                    let queue = match (!is_on_demand).then(|| source.open()).transpose() {
                        // Each kind keeps one context, which tries the device again later.
                        Err(cause) if cause.is_busy() && round == 0 => None,
                        queue => queue?,
                    };
                    ring(Ring::on_device(label, source, queue))
                }
            };
            self.ports.push(Port {
                context,
                backend,
                device,
                lane,
                staging: Staging::default(),
                is_trusted,
            });
        }
        Ok(())
    }

    /// Takes one place at `port` for a request of `bytes`, and opens its queue if it has none yet.
    pub(crate) fn admit(&self, port: usize, bytes: usize, admission: Admission) -> bool {
        self.open_if_on_standby(&self.ports[port]);
        self.ports[port].context.admit(bytes, admission)
    }

    fn open_if_on_standby(&self, Port { context, backend, .. }: &Port<O>) {
        if let Backend::Ring(ring) = backend
            && context.gate.is_on_standby()
            && ring.open_on_demand()
            && context.mode().is_none()
        {
            self.idle_timer.watch(ring);
        }
    }

    /// Moves a queue to `port` from another of our contexts on the same device, or prepares to.
    pub(crate) fn free_a_queue_for(&self, port: usize) {
        let port = &self.ports[port];
        let siblings = self
            .ports
            .iter()
            .filter(|other| other.device == port.device && other.lane != port.lane);
        if !port.ring().has_on_demand_queue()
            && siblings.filter_map(Port::try_ring).any(Ring::hand_over)
        {
            port.ring().end_pause();
            // At once, or the other context's next request would take the queue back.
            self.open_if_on_standby(port);
        }
    }

    /// Reaps the rings that sync calls share with channels, whose owners may not be polling.
    pub(crate) fn reap_shared_rings(&self) {
        let is_shared =
            |port: &&Port<O>| port.context.mode().is_none() && port.context.in_flight() > 0;
        self.ports.iter().filter(is_shared).for_each(|port| port.ring().reap_for_others());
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
            return settings.contexts.unwrap_or(1);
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

    /// What results are checked against. It need not be one of the pool's devices.
    pub(crate) fn reference(&self) -> Option<&dyn Compute<O>> {
        self.reference.as_deref()
    }
}

/// Whether two drivers have found one device. The user's drivers come first, and keep it.
fn is_same_hardware<O: Operation>(old: &Device<O>, new: &Device<O>) -> bool {
    let (old, new) = (old.capabilities().info(), new.capabilities().info());
    (old.class, new.class) == (DeviceClass::Hardware, DeviceClass::Hardware)
        && (&old.name, old.is_simulated) == (&new.name, new.is_simulated)
        && old.driver != new.driver
}

/// For an operation that names no reference: the CPU device that has the last word serves as one.
fn trust_last_resort<O: Operation>(
    devices: &mut [(Device<O>, bool)],
) -> Option<Arc<dyn Compute<O>>> {
    let on_cpu = devices.iter_mut().rev().filter_map(|(device, is_trusted)| match device {
        Device::Compute(compute) if compute.info().class == DeviceClass::Cpu => {
            Some((compute, is_trusted))
        }
        _ => None,
    });
    let (compute, is_trusted) = on_cpu.min_by_key(|(compute, _)| compute.info().rank)?;
    *is_trusted = true;
    Some(compute.clone())
}

impl<O: Operation> Drop for Pool<O> {
    fn drop(&mut self) {
        if self.birthplace.is_an_ancestor() {
            mem::forget(mem::take(&mut self.ports));
        }
    }
}
