//! The memory that a transfer is received into, and its callback.

use std::{fmt, ops::Range, time::Duration};

use wd_core::Buffer;
use wd_sched::Priority;

use crate::{CallbackError, Chunk, Region};

pub(crate) type Callback = Box<dyn FnMut(Chunk<'_>) -> Result<(), CallbackError> + Send>;

/// Where the bytes go, and the options for receiving them.
///
/// Make one from a [`Region`] or a list of them, which must hold the whole transfer and come back
/// when it has finished, or with [`scattered`](Self::scattered) or [`stream`](Self::stream).
#[must_use]
pub struct Destination {
    /// `None` for a stream.
    pub(crate) regions: Option<Vec<Region>>,
    /// The parts of the one region to fill, if not all of it.
    pub(crate) places: Option<Vec<Range<usize>>>,
    pub(crate) callback: Option<Callback>,
    pub(crate) is_in_background: bool,
    pub(crate) priority: Option<Priority>,
    pub(crate) limit: u64,
    pub(crate) timeout: Option<Duration>,
}

impl Destination {
    fn new(regions: Option<Vec<Region>>) -> Self {
        let (places, callback, is_in_background, priority, timeout) = Default::default();
        Self { regions, places, callback, is_in_background, priority, limit: u64::MAX, timeout }
    }

    /// Fills `places` of `region`, one after another, and leaves the rest alone. The region comes back whole.
    /// The transfer fails if places overlap or lie outside it.
    pub fn scattered(
        region: impl Into<Region>,
        places: impl IntoIterator<Item = Range<usize>>,
    ) -> Self {
        Self { places: Some(places.into_iter().collect()), ..Self::from(region.into()) }
    }

    /// A transfer of any length that only `callback` sees. Chunks land in buffers that are used
    /// again, within the network's [receive window](crate::NetworkBuilder::window).
    pub fn stream(
        callback: impl FnMut(Chunk<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Self {
        Self::new(None).on_chunk(callback)
    }

    /// Calls `callback` for each chunk, in order and one at a time, while later ones arrive. Its
    /// error or panic fails the transfer on both sides.
    ///
    /// It runs on the thread that waits for, polls or awaits the [`Transfer`](crate::Transfer),
    /// unless the network has [workers](crate::NetworkBuilder::callback_workers). If chunks have waited
    /// 100 ms for such a thread, a worker runs it until one comes.
    pub fn on_chunk(
        mut self,
        callback: impl FnMut(Chunk<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }

    /// Has a worker run the callback at once whenever no thread waits for the transfer. That suits a
    /// caller that will first wait for something else.
    pub fn in_background(mut self) -> Self {
        self.is_in_background = true;
        self
    }

    /// Its class on this side, in place of the [source's](crate::Source::priority). For a pull, it holds
    /// on both sides.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = Some(priority);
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

    /// Its [`timeout`](Self::timeout), if it has one.
    pub fn time_limit(&self) -> Option<Duration> {
        self.timeout
    }

    /// The regions that it was made from. A stream has none.
    pub fn into_regions(self) -> Vec<Region> {
        self.regions.unwrap_or_default()
    }
}

impl From<Vec<Region>> for Destination {
    fn from(regions: Vec<Region>) -> Self {
        Self::new(Some(regions))
    }
}

impl From<Region> for Destination {
    fn from(region: Region) -> Self {
        vec![region].into()
    }
}

/// All of its room.
impl From<Buffer> for Destination {
    fn from(buffer: Buffer) -> Self {
        Region::from(buffer).into()
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Destination").field("regions", &self.regions).finish_non_exhaustive()
    }
}
