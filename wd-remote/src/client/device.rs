//! A server as an engine sees it, or a place for one that may join.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Weak},
};

use arc_swap::ArcSwapOption;
use wd_core::{
    Error, ErrorKind, Result,
    driver::{Capabilities, DeviceClass, DeviceInfo, Presence, Queue, QueueDevice},
};
use wd_rpc::{Endpoint, Network};

use super::{link::ServerLink, queue::RemoteQueue};
use crate::operation::{Offers, Served};

const VACANT: Error = Error::new(ErrorKind::Unavailable, "no server has joined in this place");

pub(super) struct RemoteDevice {
    network: Network,
    index: usize,
    /// What it is taken to offer until its server has answered, since a session's routes are fixed.
    typical: Arc<Offers>,
    /// It has no lock, which a forked child might find held.
    link: ArcSwapOption<ServerLink>,
    this: Weak<Self>,
}

impl RemoteDevice {
    pub(super) fn new(
        network: &Network,
        index: usize,
        link: Option<Arc<ServerLink>>,
        typical: &Arc<Offers>,
    ) -> Arc<Self> {
        let (network, typical, link) = (network.clone(), typical.clone(), link.into());
        Arc::new_cyclic(|this| Self { network, index, typical, link, this: this.clone() })
    }

    /// `None` while it is vacant.
    pub(super) fn link(&self) -> Option<Arc<ServerLink>> {
        self.link.load_full()
    }

    pub(super) fn offers(&self) -> Arc<Offers> {
        self.link().and_then(|link| link.offers()).unwrap_or_else(|| self.typical.clone())
    }

    /// Gives the place to `server`, which is not connected yet.
    pub(super) fn assign(&self, server: &Endpoint) -> Result<Arc<ServerLink>> {
        let arrivals = self.link().map_or(0, |link| link.arrivals());
        let link = ServerLink::new(&self.network, server, arrivals)?;
        self.link.store(Some(link.clone()));
        Ok(link)
    }
}

impl<O: Served> Capabilities<O> for RemoteDevice {
    fn info(&self) -> DeviceInfo {
        let name = self.link().map(|link| link.endpoint.uri().to_string());
        let name = name.unwrap_or_else(|| format!("vacant-{}", self.index));
        DeviceInfo::new("remote", name, DeviceClass::Remote)
    }

    fn accepts(&self, setup: &O::Setup, task: O::Task) -> Option<RangeInclusive<usize>> {
        offered_lengths::<O>(&self.offers(), setup, task)
    }
}

pub(super) fn offered_lengths<O: Served>(
    offers: &Offers,
    setup: &O::Setup,
    task: O::Task,
) -> Option<RangeInclusive<usize>> {
    let (wanted, _) = O::encode(setup, task)?;
    let (_, lengths) = O::offer(offers).work.iter().find(|(work, _)| *work == wanted)?;
    Some(lengths.clone())
}

impl<O: Served> QueueDevice<O> for RemoteDevice {
    fn open(&self, _lane: usize) -> Result<Box<dyn Queue<O>>> {
        let mut link = self.link().ok_or(VACANT)?;
        if link.is_inherited() {
            link = self.assign(&link.endpoint)?;
            link.reach(self.network.peer_timeout());
        }
        link.peer()?;
        let this = self.this.upgrade().expect("the caller has a reference");
        Ok(Box::new(RemoteQueue::new(this, link)?))
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.link().map_or(Presence::Vacant, |link| link.presence()))
    }
}
