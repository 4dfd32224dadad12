//! The driver.

mod link;
mod queue;
mod remote_job;

use std::{fmt, ops::RangeInclusive, sync::Arc};

use arc_swap::ArcSwap;
use wd_core::{
    Error, ErrorKind, Result,
    comp::{Compression, Setup, Task},
    driver::{Capabilities, Device, DeviceClass, DeviceInfo, Driver, Queue, QueueDevice},
};
use wd_rpc::{Endpoint, Network};

use self::{link::ServerLink, queue::RemoteQueue};
use crate::protocol::{Offer, Work};

/// A driver with one device for each [`Server`](crate::Server), for
/// [`EngineBuilder::driver`](wd_sched::EngineBuilder::driver). Clones share their connections.
#[derive(Clone)]
pub struct Remote(Vec<Arc<RemoteDevice>>);

struct RemoteDevice {
    network: Network,
    endpoint: Endpoint,
    offer: Offer,
    /// It has no lock, which a forked child might find held.
    link: ArcSwap<ServerLink>,
}

impl Remote {
    /// Connects to each server, and asks what it offers. A URI that is repeated counts once.
    ///
    /// # Errors
    /// A server cannot be reached within the network's peer timeout, has another key, or offers nothing.
    /// One that fails later is no error: its requests run elsewhere until it is back.
    pub fn connect(
        network: &Network,
        uris: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut devices = Vec::<Arc<RemoteDevice>>::new();
        for uri in uris {
            let (network, endpoint) = (network.clone(), Endpoint::new(uri.as_ref())?);
            if devices.iter().all(|device| device.endpoint != endpoint) {
                let (link, offer) = ServerLink::connect(&network, &endpoint)?;
                if offer.work.iter().all(|(work, _)| work.parse().is_err()) {
                    let cause = "it offers nothing that this version of wd can use";
                    return Err(Error::new(ErrorKind::Unsupported, cause).about(endpoint.uri()));
                }
                let link = ArcSwap::new(link);
                devices.push(Arc::new(RemoteDevice { network, endpoint, offer, link }));
            }
        }
        Ok(Self(devices))
    }
}

impl Driver<Compression> for Remote {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        self.0.iter().map(|device| Ok(Device::Queue(device.clone()))).collect()
    }
}

impl Capabilities<Compression> for RemoteDevice {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("remote", self.endpoint.uri().to_string(), DeviceClass::Remote)
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        let wanted = Work::new(setup, task)?;
        let (_, lengths) = self.offer.work.iter().find(|(work, _)| *work == wanted)?;
        Some(lengths.clone())
    }
}

impl QueueDevice<Compression> for RemoteDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<Compression>>> {
        let mut link = self.link.load_full();
        if link.is_inherited() {
            let connected = ServerLink::connect(&self.network, &self.endpoint);
            (link, _) = connected.map_err(|error| error.with_kind(ErrorKind::Unavailable))?;
            self.link.store(link.clone());
        }
        link.peer()?;
        Ok(Box::new(RemoteQueue::new(link, self.offer.max_output)?))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|device| device.endpoint.uri())).finish()
    }
}
