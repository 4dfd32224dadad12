//! Keeps a driver's devices in step with a group.
//!
//! The group's list only says whom to probe. A server is used for as long as it answers this client,
//! since the member that was asked may be cut off, or may have just restarted.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use wd_core::{Error, ErrorKind, Result};
use wd_rpc::{Context, Endpoint, Member, Network, Node};

use super::{device::RemoteDevice, link::PROBE_TIMEOUT, open_devices};

const MAX_SERVERS: usize = 64;
/// The pause between two lists, for each [`MEMBERS_PER_PAUSE`] members or part of that.
const PAUSE: Duration = Duration::from_millis(500);
const MEMBERS_PER_PAUSE: usize = 256;

pub(super) struct Follower {
    /// It ends when these are gone.
    devices: Vec<Weak<RemoteDevice>>,
    seeds: Vec<Endpoint>,
    /// For the seeds, which need not be members by those names.
    context: Context,
    turn: usize,
}

impl Follower {
    pub(super) fn start(network: &Network, seeds: Vec<Endpoint>) -> Result<Vec<Arc<RemoteDevice>>> {
        if seeds.is_empty() {
            return Err(Error::new(ErrorKind::InvalidSetting, "following a group takes a seed"));
        }
        let context = Node::builder().network(network).spin(Duration::ZERO).build()?.context(0);
        let (_, members) = context.members_from_any(&seeds, network.peer_timeout())?;
        let mut servers = live(&members);
        servers.truncate(MAX_SERVERS);
        let devices = open_devices(network, &servers, MAX_SERVERS - servers.len())?;
        if devices.is_empty() {
            return Err(Error::new(ErrorKind::Unreachable, "the group has no live member"));
        }
        let follower =
            Self { devices: devices.iter().map(Arc::downgrade).collect(), seeds, context, turn: 0 };
        let thread = thread::Builder::new().name("wd-remote-follow".into());
        let started = thread.spawn(move || follower.run(members.len()));
        started.map_err(|error| Error::from_io(ErrorKind::Io, "cannot start a thread", error))?;
        Ok(devices)
    }

    fn run(mut self, mut size: usize) {
        loop {
            thread::sleep(PAUSE * (size / MEMBERS_PER_PAUSE + 1) as u32);
            let devices = Vec::from_iter(self.devices.iter().filter_map(Weak::upgrade));
            if devices.is_empty() {
                return;
            }
            match self.fetch_members(&devices) {
                Ok(members) => {
                    size = members.len();
                    follow(&devices, live(&members));
                }
                Err(error) => log::debug!(target: "grp", "cannot list the group: {error}"),
            }
        }
    }

    /// Asks the servers in turn, on the connections that there are. With none, it asks the seeds.
    fn fetch_members(&mut self, devices: &[Arc<RemoteDevice>]) -> Result<Vec<Member>> {
        let links = devices.iter().filter_map(|device| device.link());
        let (up, down): (Vec<_>, Vec<_>) = links.partition(|link| link.failure().is_none());
        self.turn += 1;
        let Some(index) = self.turn.checked_rem(up.len()) else {
            down.iter().for_each(|link| link.probe());
            return Ok(self.context.members_from_any(&self.seeds, PROBE_TIMEOUT)?.1);
        };
        let link = &up[index];
        link.context.members(&link.endpoint, PROBE_TIMEOUT).inspect_err(|_| link.probe())
    }
}

/// In random order, so that the clients of a large group spread over it.
fn live(members: &[Member]) -> Vec<Endpoint> {
    let live = members.iter().filter(|member| member.is_live());
    let mut live = Vec::from_iter(live.filter_map(|it| Endpoint::new(&it.uri.to_string()).ok()));
    let random = RandomState::new();
    live.sort_by_cached_key(|endpoint| random.hash_one(endpoint));
    live
}

fn follow(devices: &[Arc<RemoteDevice>], live: Vec<Endpoint>) {
    let mut newcomers = HashSet::<_>::from_iter(live.iter().map(Endpoint::uri));
    let (mut vacant, mut given_up) = (Vec::new(), Vec::new());
    for device in devices {
        let Some(link) = device.link() else {
            vacant.push(device);
            continue;
        };
        let (is_listed, is_down) =
            (newcomers.remove(link.endpoint.uri()), link.failure().is_some());
        link.set_retired(!is_listed);
        // The group and this client disagree.
        if is_listed == is_down {
            link.probe();
        } else if is_down {
            given_up.push(device);
        }
    }
    // A server that has gone keeps its place, and its statistics, for as long as there are others.
    let newcomers = live.iter().filter(|server| newcomers.contains(server.uri()));
    for (device, server) in vacant.into_iter().chain(given_up).zip(newcomers) {
        log::info!(target: "grp", "{} has joined", server.uri());
        match device.assign(server) {
            Ok(link) => link.probe(),
            Err(error) => log::warn!(target: "grp", "cannot use {}: {error}", server.uri()),
        }
    }
}
