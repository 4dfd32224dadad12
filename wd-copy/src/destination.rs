//! The memory that a transfer is received into, and its callback.

use std::{fmt, time::Duration};

use crate::{CallbackError, Chunk, Region};

pub(crate) type Callback = Box<dyn FnMut(Chunk<'_>) -> Result<(), CallbackError> + Send>;

/// Where the bytes go, and the options for receiving them.
///
/// Make one from a [`Region`] or a list of them, which must hold the whole transfer and come back
/// when it has finished, or with [`stream`](Self::stream).
#[must_use]
pub struct Destination {
    /// `None` for a stream.
    pub(crate) regions: Option<Vec<Region>>,
    pub(crate) callback: Option<Callback>,
    pub(crate) limit: u64,
    pub(crate) timeout: Option<Duration>,
}

impl Destination {
    /// A transfer of any length that only `callback` sees. Chunks land in buffers that are used
    /// again, within the network's [receive window](crate::NetworkBuilder::window).
    pub fn stream(
        callback: impl FnMut(Chunk<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Self {
        Self { regions: None, callback: None, limit: u64::MAX, timeout: None }.on_chunk(callback)
    }

    /// Calls `callback` for each chunk, in order and one at a time, while later ones arrive. Its
    /// error or panic fails the transfer on both sides.
    ///
    /// It runs on the thread that waits for, polls or awaits the [`Transfer`](crate::Transfer),
    /// unless the network has [workers](crate::NetworkBuilder::callback_workers).
    pub fn on_chunk(
        mut self,
        callback: impl FnMut(Chunk<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// Refuses a transfer of more than `bytes`.
    pub fn limit(mut self, bytes: u64) -> Self {
        self.limit = bytes;
        self
    }

    /// Fails the transfer if it has not finished this long after it was posted.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The regions that it was made from. A stream has none.
    pub fn into_regions(self) -> Vec<Region> {
        self.regions.unwrap_or_default()
    }
}

impl From<Vec<Region>> for Destination {
    fn from(regions: Vec<Region>) -> Self {
        Self { regions: Some(regions), callback: None, limit: u64::MAX, timeout: None }
    }
}

impl From<Region> for Destination {
    fn from(region: Region) -> Self {
        vec![region].into()
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Destination").field("regions", &self.regions).finish_non_exhaustive()
    }
}
