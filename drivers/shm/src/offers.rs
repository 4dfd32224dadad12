//! Our registered regions, and the updates (offers and withdrawals) that tell the peer about them.
//!
//! Updates travel on the socket and messages in the ring. A counter in shared memory orders the
//! two: a fetch waits until its end has read every update that was made before it.

use std::{
    collections::{HashMap, VecDeque},
    os::fd::AsFd,
    sync::{Arc, atomic::Ordering::Release},
};

use nix::errno::Errno;
use wd_core::{
    Error, ErrorKind, Result,
    link::{Access, Memory, Place},
};

use crate::{
    packet::Packet,
    shared::{SharedRings, Word},
    socket::Socket,
    system,
};

/// The most regions that one end may offer at a time.
pub const MAX_REGIONS: usize = 4096;
/// The most bytes in them, which bounds the address space that a peer can take.
pub const MAX_OFFERED: u64 = 1 << 40;

#[derive(Default)]
pub struct Offers {
    registered: HashMap<u64, (Arc<Memory>, Access)>,
    last_key: u64,
    regions: usize,
    bytes: u64,
    updates: u64,
    /// Updates for which the socket had no room.
    backlog: VecDeque<(Packet, Option<Arc<Memory>>)>,
    /// The last send failed with `ETOOMANYREFS`. No event signals the end of that, so the link must
    /// poll instead of sleeping.
    pub must_retry: bool,
}

impl Offers {
    pub fn add(
        &mut self,
        shared: &SharedRings,
        memory: &Arc<Memory>,
        access: Access,
    ) -> Option<Place> {
        let key = self.last_key + 1;
        if access == Access::Offered {
            let bytes = self.bytes + mapped_len(memory);
            if self.regions.max(self.backlog.len()) >= MAX_REGIONS || bytes > MAX_OFFERED {
                return None;
            }
            (self.regions, self.bytes) = (self.regions + 1, bytes);
            self.announce(shared, Packet::Offer { key }, Some(memory.clone()));
        }
        self.last_key = key;
        self.registered.insert(key, (memory.clone(), access));
        Some(Place { key, address: 0 })
    }

    pub fn remove(&mut self, shared: &SharedRings, key: u64) -> Result<()> {
        let unknown = Error::new(ErrorKind::InvalidSetting, "that memory is not registered");
        let (memory, access) = self.registered.remove(&key).ok_or(unknown)?;
        if access == Access::Offered {
            (self.regions, self.bytes) = (self.regions - 1, self.bytes - mapped_len(&memory));
            self.announce(shared, Packet::Withdraw { key }, None);
        }
        Ok(())
    }

    fn announce(&mut self, shared: &SharedRings, packet: Packet, memory: Option<Arc<Memory>>) {
        self.backlog.push_back((packet, memory));
        self.updates += 1;
        shared.ours().word(Word::RegionUpdates).store(self.updates, Release);
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Sends the updates that fit, and returns whether any did.
    pub fn send(&mut self, socket: &Socket) -> Result<bool> {
        let before = self.backlog.len();
        self.must_retry = false;
        while let Some((packet, memory)) = self.backlog.front() {
            match socket.send(*packet, memory.as_ref().map(|memory| memory.as_fd())) {
                // If the peer has hung up, a poll reports that after its last messages.
                Ok(()) | Err(Errno::EPIPE | Errno::ECONNRESET) => self.backlog.pop_front(),
                Err(errno @ (Errno::EAGAIN | Errno::ETOOMANYREFS)) => {
                    self.must_retry = errno == Errno::ETOOMANYREFS;
                    break;
                }
                Err(errno) => return Err(system("cannot offer memory to the peer", errno)),
            };
        }
        Ok(self.backlog.len() < before)
    }
}

/// The length that the peer sees: a memfd is never empty.
fn mapped_len(memory: &Memory) -> u64 {
    memory.bytes().len().max(1) as u64
}
