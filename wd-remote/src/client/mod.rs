//! The driver.

mod device;
mod follower;
mod link;
mod queue;
mod remote_job;

use std::{
    fmt,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use wd_core::{
    Error, ErrorKind, Result,
    comp::Compression,
    driver::{Device, Driver},
    sum::Summing,
};
use wd_rpc::{Endpoint, Network};

use self::{device::RemoteDevice, follower::Follower, link::ServerLink};
use crate::operation::Served;

/// Once one server has answered at the start, the others get this long. They are used when they do.
const STRAGGLER_WAIT: Duration = Duration::from_secs(2);

/// A driver with one device for each [`Server`](crate::Server), for
/// [`EngineBuilder::driver`](wd_sched::EngineBuilder::driver). Clones share their connections.
///
/// It is the driver for compression. [`summing`](Self::summing) gives the one for checksums.
#[derive(Clone)]
pub struct Remote(Servers);

impl Remote {
    /// Connects to each server, and asks what it offers. A URI that is repeated counts once.
    ///
    /// # Errors
    /// No server can be used: each cannot be reached within the network's peer timeout, has another
    /// key, or offers nothing. If only some fail, now or later, their requests run elsewhere until
    /// they are back, and [`failures`](Self::failures) has the causes.
    pub fn connect(
        network: &Network,
        uris: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        Ok(Self(Servers(open_devices(network, &endpoints(uris)?, 0)?)))
    }

    /// Uses the [group](wd_rpc::Membership) of the first of `seeds` that answers, and follows it as
    /// members come and go. Of a group of more than 64, it uses 64 at random.
    ///
    /// # Errors
    /// No seed answers, or no member can be used.
    pub fn follow(
        network: &Network,
        seeds: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        Follower::start(network, endpoints(seeds)?).map(|devices| Self(Servers(devices)))
    }

    /// For each server that is not being used now, the cause, which names it.
    pub fn failures(&self) -> Vec<Error> {
        self.links().filter_map(|link| link.failure()).collect()
    }

    /// The driver for checksums, on the same connections. It has the servers that offer them.
    pub fn summing(&self) -> impl Driver<Summing> + use<> {
        self.0.clone()
    }

    fn links(&self) -> impl Iterator<Item = Arc<ServerLink>> {
        self.0.0.iter().filter_map(|device| device.link())
    }
}

fn endpoints(uris: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Endpoint>> {
    let mut endpoints = Vec::new();
    for uri in uris {
        let endpoint = Endpoint::new(uri.as_ref())?;
        if !endpoints.contains(&endpoint) {
            endpoints.push(endpoint);
        }
    }
    Ok(endpoints)
}

/// Connects to all `servers` at once. Gives a device for each, and then `vacant` more.
fn open_devices(
    network: &Network,
    servers: &[Endpoint],
    vacant: usize,
) -> Result<Vec<Arc<RemoteDevice>>> {
    let links = servers.iter().map(|server| ServerLink::new(network, server, 0));
    let (links, (sender, attempts)) = (links.collect::<Result<Vec<_>>>()?, mpsc::channel());
    links.iter().for_each(|link| link.start(sender.clone()));
    drop(sender);
    if attempts.iter().any(|has_answered| has_answered) {
        let deadline = Instant::now() + STRAGGLER_WAIT;
        while attempts.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
    let Some(typical) = links.iter().find_map(|link| link.offers()) else {
        let failures = Vec::from_iter(links.iter().filter_map(|link| link.failure()));
        let causes = Vec::from_iter(failures.iter().map(Error::cause)).join("; ");
        return match &failures[..] {
            [] => Ok(Vec::new()),
            [only] => Err(only.clone()),
            [first, ..] => Err(Error::with_message(first.kind(), causes)),
        };
    };
    let links = links.into_iter().map(Some).chain(vec![None; vacant]).enumerate();
    Ok(links.map(|(index, link)| RemoteDevice::new(network, index, link, &typical)).collect())
}

impl Driver<Compression> for Remote {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        self.0.probe()
    }

    fn explain_absence(&self) -> Option<Error> {
        Driver::<Compression>::explain_absence(&self.0)
    }
}

/// The driver for any operation. [`Remote`] cannot be, since an engine's builder takes the
/// operation from its driver's type.
#[derive(Clone)]
struct Servers(Vec<Arc<RemoteDevice>>);

impl<O: Served> Driver<O> for Servers {
    fn probe(&self) -> Vec<Result<Device<O>>> {
        let offering = self.0.iter().filter(|device| O::offer(&device.offers()).is_usable());
        offering.map(|device| Ok(Device::Queue(device.clone()))).collect()
    }

    fn explain_absence(&self) -> Option<Error> {
        Some(Error::new(ErrorKind::Unavailable, "no server offers this operation"))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.links().map(|link| link.endpoint.uri().clone())).finish()
    }
}
