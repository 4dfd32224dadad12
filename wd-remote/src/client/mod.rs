//! The driver.

mod link;
mod queue;
mod remote_job;

use std::{fmt, ops::RangeInclusive, sync::Arc};

use arc_swap::ArcSwap;
use wd_core::{
    Error, ErrorKind, Result,
    comp::Compression,
    driver::{Capabilities, Device, DeviceClass, DeviceInfo, Driver, Queue, QueueDevice},
    sum::Summing,
};
use wd_rpc::{Endpoint, Network};

use self::{link::ServerLink, queue::RemoteQueue};
use crate::operation::{Offers, Served};

/// A driver with one device for each [`Server`](crate::Server), for
/// [`EngineBuilder::driver`](wd_sched::EngineBuilder::driver). Clones share their connections.
///
/// It is the driver for compression. [`summing`](Self::summing) gives the one for checksums.
#[derive(Clone)]
pub struct Remote(Vec<Arc<RemoteDevice>>);

struct RemoteDevice {
    network: Network,
    endpoint: Endpoint,
    offers: Offers,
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
                let (link, offers) = ServerLink::connect(&network, &endpoint)?;
                if !offers.is_usable() {
                    let cause = "it offers nothing that this version of wd can use";
                    return Err(Error::new(ErrorKind::Unsupported, cause).about(endpoint.uri()));
                }
                let link = ArcSwap::new(link);
                devices.push(Arc::new(RemoteDevice { network, endpoint, offers, link }));
            }
        }
        Ok(Self(devices))
    }

    /// The driver for checksums, on the same connections. It has the servers that offer them.
    pub fn summing(&self) -> impl Driver<Summing> + use<> {
        Servers(self.0.clone())
    }
}

impl Driver<Compression> for Remote {
    fn probe(&self) -> Vec<Result<Device<Compression>>> {
        Servers(self.0.clone()).probe()
    }

    fn explain_absence(&self) -> Option<Error> {
        Driver::<Compression>::explain_absence(&Servers(self.0.clone()))
    }
}

/// The driver for any operation. [`Remote`] cannot be, since an engine's builder takes the
/// operation from its driver's type.
struct Servers(Vec<Arc<RemoteDevice>>);

impl<O: Served> Driver<O> for Servers {
    fn probe(&self) -> Vec<Result<Device<O>>> {
        let offering = self.0.iter().filter(|device| O::offer(&device.offers).is_usable());
        offering.map(|device| Ok(Device::Queue(device.clone()))).collect()
    }

    fn explain_absence(&self) -> Option<Error> {
        Some(Error::new(ErrorKind::Unavailable, "no server offers this operation"))
    }
}

impl<O: Served> Capabilities<O> for RemoteDevice {
    fn info(&self) -> DeviceInfo {
        DeviceInfo::new("remote", self.endpoint.uri().to_string(), DeviceClass::Remote)
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        let (wanted, _) = O::encode(setup, task)?;
        let (_, lengths) = O::offer(&self.offers).work.iter().find(|(work, _)| *work == wanted)?;
        Some(lengths.clone())
    }
}

impl<O: Served> QueueDevice<O> for RemoteDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<O>>> {
        let mut link = self.link.load_full();
        if link.is_inherited() {
            let connected = ServerLink::connect(&self.network, &self.endpoint);
            (link, _) = connected.map_err(|error| error.with_kind(ErrorKind::Unavailable))?;
            self.link.store(link.clone());
        }
        link.peer()?;
        Ok(Box::new(RemoteQueue::new(link, O::offer(&self.offers).max_output)?))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|device| device.endpoint.uri())).finish()
    }
}
