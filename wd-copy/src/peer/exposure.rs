//! The program's handle on an exposed source.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use wd_core::{Result, wait::lock::Mutex};

use super::{Peer, exposed::Exposed, progress};
use crate::{Source, region::Lent};

/// A source that the peer may pull from, until this is dropped. Pulls that have begun go on.
#[derive(Debug)]
#[must_use = "dropping it withdraws the source"]
pub struct Exposure {
    peer: Peer,
    /// `None` once it is withdrawn, since the key may then be another source's.
    key: Option<u64>,
    pulls: Pulls,
}

/// The channel is closed once the source and its pulls are gone.
#[derive(Clone, Debug)]
pub(super) struct Pulls(Arc<Mutex<Receiver<()>>>);

impl Exposure {
    pub(super) fn new(peer: Peer, key: u64, source: Source) -> Result<Self> {
        let (user, in_use) = mpsc::channel();
        let exposed = Exposed::new(source, Lent::of(user));
        peer.0.shared.with(|state| state.expose(key, exposed))?;
        Ok(Self { peer, key: Some(key), pulls: Pulls(Arc::new(Mutex::new(in_use))) })
    }

    /// Withdraws the source, and waits for the pulls that have begun. Its memory is then the program's
    /// alone again. A source's [timeout](Source::timeout) bounds each pull.
    pub fn withdraw(mut self) {
        self.withdraw_timeout(Duration::MAX);
    }

    /// Like [`withdraw`](Self::withdraw), but waits for at most `timeout`. Returns whether the pulls have
    /// ended. If not, call it again.
    pub fn withdraw_timeout(&mut self, timeout: Duration) -> bool {
        self.refuse_pulls();
        !self.peer.0.is_in_own_process() || self.pulls.wait(timeout)
    }

    /// `None` in a forked child, which has no pulls to wait for.
    pub(super) fn into_pulls(self) -> Option<Pulls> {
        self.peer.0.is_in_own_process().then(|| self.pulls.clone())
    }

    fn refuse_pulls(&mut self) {
        if let Some(key) = self.key.take().filter(|_| self.peer.0.is_in_own_process()) {
            self.peer.0.shared.with(|state| state.withdraw(key));
        }
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        self.refuse_pulls();
    }
}

impl Pulls {
    /// Returns whether they have ended.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        progress::blocking(|| self.0.lock().recv_timeout(timeout)) != Err(RecvTimeoutError::Timeout)
    }
}
