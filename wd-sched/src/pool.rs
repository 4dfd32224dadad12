//! An engine's devices and queues for one operation.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use wd_core::{
    Error, ErrorKind, ForkCheck, Operation, Result,
    driver::{Compute, Device, DeviceClass, DeviceInfo, Driver},
};

use crate::{
    Mode,
    channel::ResultCheck,
    compute::Checks,
    context::Admission,
    engine::{self, Settings},
    health::{DeviceHealth, MaintenanceTimer},
    idle::IdleTimer,
    queue::{OpenQueue, WorkQueue},
};

/// How often devices that come and go are asked whether they are there.
const PRESENCE_PERIOD: Duration = Duration::from_millis(50);

/// A device, as one operation sees it.
pub(crate) struct PoolDevice<O: Operation> {
    pub(crate) driver: Device<O>,
    /// Its index in [`Pool::devices`].
    pub(crate) index: usize,
    /// Whether its results need no check.
    pub(crate) is_trusted: bool,
    pub(crate) health: Arc<DeviceHealth>,
    /// Whether a queue has ever been opened on it for this operation.
    pub(crate) has_opened: Arc<AtomicBool>,
}

impl<O: Operation> Clone for PoolDevice<O> {
    fn clone(&self) -> Self {
        let Self { driver, health, has_opened, .. } = self;
        Self {
            driver: driver.clone(),
            health: health.clone(),
            has_opened: has_opened.clone(),
            ..*self
        }
    }
}

pub(crate) struct Pool<O: Operation> {
    pub(crate) devices: Vec<Device<O>>,
    /// Grouped by node, then device. The rest of the scheduler names a queue by its index here.
    pub(crate) queues: Vec<Arc<WorkQueue<O>>>,
    /// Why each device or queue that is missing could not be used.
    pub(crate) problems: Vec<Error>,
    /// The drivers that found nothing at all.
    pub(crate) empty_drivers: Vec<Arc<dyn Driver<O>>>,
    reference: Option<Arc<dyn Compute<O>>>,
    pub(crate) checks: Arc<Checks<ResultCheck<O>>>,
    timer: Arc<MaintenanceTimer>,
    presence_changes: AtomicU64,
    idle_timer: IdleTimer<O>,
    fork: ForkCheck,
}

impl<O: Operation> Pool<O> {
    /// `reference` is the algorithm's own, for the case that none of `drivers` gives one.
    pub(crate) fn open(
        engine: &engine::Shared,
        drivers: impl Iterator<Item = Arc<dyn Driver<O>>>,
        reference: Option<Arc<dyn Compute<O>>>,
        first_id: usize,
    ) -> Self {
        let (devices, queues, problems, empty_drivers, timer) = Default::default();
        let mut pool = Self {
            devices,
            queues,
            problems,
            empty_drivers,
            reference,
            checks: Arc::new(Checks::new(engine.settings.threads)),
            timer,
            presence_changes: AtomicU64::new(0),
            idle_timer: IdleTimer::new(&engine.settings),
            fork: engine.fork,
        };
        // Each with whether it is trusted.
        let mut devices = Vec::new();
        for driver in drivers {
            let (found, reference) = (driver.probe(), driver.reference());
            if found.is_empty() {
                pool.empty_drivers.push(driver);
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
        pool.follow_presence();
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
        let earlier = self.devices[..device].iter().map(|other| other.capabilities().info());
        let namesakes = earlier.filter(|other| is_same_device(other, &info)).count();
        let (driver, health) = (self.devices[device].clone(), engine.health_of(&info, namesakes));
        health.add_timer(self.timer.clone());
        let shared =
            PoolDevice { driver, index: device, is_trusted, health, has_opened: Arc::default() };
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
            let id = first_id + self.queues.len();
            let queue = WorkQueue::new(engine, id, shared.clone(), (mode, lane));
            if queue.is_on_device() && !is_on_demand && queue.context.is_present() {
                match queue.open_ahead() {
                    // It has just gone, and may come back.
                    Err(_) if queue.context.presence().is_some() => {}
                    // Each kind keeps one context, which tries the device again later.
                    Err(cause) if cause.is_busy() && round == 0 => {}
                    opened => opened?,
                }
            }
            self.queues.push(queue);
        }
        Ok(())
    }

    /// Takes one place in `queue` for a request of `bytes`. If that is on standby, it is opened: in
    /// the background unless `may_wait`.
    pub(crate) fn admit(
        &self,
        queue: usize,
        bytes: usize,
        admission: Admission,
        may_wait: bool,
    ) -> bool {
        if self.queues[queue].context.is_on_standby() {
            self.open_queue(&self.queues[queue], None, may_wait);
        }
        self.queues[queue].context.admit(bytes, admission)
    }

    fn open_queue(
        &self,
        queue: &Arc<WorkQueue<O>>,
        replaced: Option<OpenQueue<O>>,
        may_wait: bool,
    ) {
        if queue.open_on_demand(replaced, may_wait) && queue.is_on_demand() {
            self.idle_timer.watch(queue);
        }
    }

    /// Moves a device queue to `queue` from our context for another lane, or prepares to.
    pub(crate) fn hand_over_to(&self, queue: usize, may_wait: bool) {
        let queue = &self.queues[queue];
        let is_sibling = |other: &&Arc<WorkQueue<O>>| {
            other.device.index == queue.device.index && other.lane != queue.lane
        };
        if !queue.has_on_demand_queue()
            && let Some(replaced) =
                self.queues.iter().filter(is_sibling).find_map(|it| it.hand_over())
        {
            queue.end_pause();
            // At once, or the other context's next request would take the queue back.
            self.open_queue(queue, Some(replaced), may_wait);
        }
    }

    /// Reaps the queues that sync calls share with channels, whose owners may not be polling.
    pub(crate) fn reap_shared_queues(&self) {
        let shared = self.queues.iter().filter(|queue| queue.is_on_demand());
        shared.filter(|queue| queue.context.in_flight() > 0).for_each(|queue| queue.reap());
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

    /// Reopens the contexts whose pause is over. It costs one load while all is well, and no device
    /// comes and goes.
    #[inline(always)]
    pub(crate) fn maintain(&self) {
        if self.timer.is_set() {
            self.maintain_if_due();
        }
    }

    #[cold]
    fn maintain_if_due(&self) {
        if self.timer.take_if_due() {
            self.follow_presence();
            self.queues.iter().for_each(|queue| queue.maintain());
        }
    }

    fn follow_presence(&self) {
        if self.queues.iter().filter(|queue| queue.follow_presence()).count() > 0 {
            self.presence_changes.fetch_add(1, Ordering::Release);
        }
        if self.queues.iter().any(|queue| queue.context.presence().is_some()) {
            self.timer.set_for(Instant::now() + PRESENCE_PERIOD);
        }
    }

    /// A count that rises when a device has come or gone.
    pub(crate) fn presence_changes(&self) -> u64 {
        self.presence_changes.load(Ordering::Acquire)
    }

    /// What results are checked against. It need not be one of the pool's devices.
    pub(crate) fn reference(&self) -> Option<&dyn Compute<O>> {
        self.reference.as_deref()
    }
}

/// Whether two drivers have found one device. The user's drivers come first, and keep it.
fn is_same_hardware<O: Operation>(old: &Device<O>, new: &Device<O>) -> bool {
    let (old, new) = (old.capabilities().info(), new.capabilities().info());
    old.class == DeviceClass::Hardware && is_same_device(&old, &new) && old.driver != new.driver
}

pub(crate) fn is_same_device(one: &DeviceInfo, other: &DeviceInfo) -> bool {
    (one.class, &one.name, one.is_simulated) == (other.class, &other.name, other.is_simulated)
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
        if self.fork.is_forked_child() {
            mem::forget(mem::take(&mut self.queues));
        }
        self.queues.iter().for_each(|queue| queue.join_thread());
    }
}
