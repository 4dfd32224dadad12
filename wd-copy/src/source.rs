//! What a transfer sends, and how.
#![allow(unsafe_code)]

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use wd_core::{Buffer, Result, comp::Format};
use wd_sched::Priority;

use crate::{PagePool, Region};

/// The bytes to send, as a list of segments, and the options for sending them.
///
/// A transfer shares its regions until it has finished. Then [`Arc::get_mut`] works again. To keep
/// a region whatever happens, also when a call fails, give a clone of its [`Arc`] or of the source.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Source {
    /// Its bytes come before the segments'. Its pages are held only once a transfer begins.
    pub(crate) pool: Option<PagePool>,
    pub(crate) segments: Segments,
    pub(crate) priority: Priority,
    pub(crate) checksums: bool,
    pub(crate) compression: Option<(Format, i32)>,
    pub(crate) timeout: Option<Duration>,
}

impl Source {
    /// No bytes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes of `owner`, such as a mapping or a `Bytes`. It is dropped, on any thread, once the source,
    /// its clones and their transfers are gone.
    pub fn from_owner<T: AsRef<[u8]> + Send + 'static>(owner: T) -> Self {
        Region::read_only(owner).into()
    }

    /// `len` bytes at `start`. `release` is called once, on any thread, when nothing can read them again.
    /// If a failed device or link cannot prove that, it is never called.
    ///
    /// # Safety
    /// The bytes must be initialised. Until `release` is called they must stay valid and unchanged.
    /// `start` may be null only if `len` is 0.
    pub unsafe fn from_raw(
        start: *const u8,
        len: usize,
        release: impl FnOnce() + Send + 'static,
    ) -> Self {
        // SAFETY: the caller's promise, and nothing writes a region that only a segment has.
        unsafe { Region::from_raw(start.cast_mut(), len, release) }.into()
    }

    /// Appends a part of `region`.
    ///
    /// # Panics
    /// If `range` does not lie within it.
    pub fn segment(mut self, region: &Arc<Region>, range: Range<usize>) -> Self {
        self.segments.push(Segment::new(region.clone(), range));
        self
    }

    /// Appends the bytes of `other`, whose options are ignored.
    ///
    /// # Errors
    /// `other` is a whole [`PagePool`], one of whose pages is taken.
    pub fn append(mut self, other: impl Into<Self>) -> Result<Self> {
        let segments = other.into().into_segments()?.list;
        segments.into_iter().for_each(|segment| self.segments.push(segment));
        Ok(self)
    }

    /// Whether each chunk carries a CRC-32C, which the receiver checks in its own memory.
    pub fn checksums(mut self, enabled: bool) -> Self {
        self.checksums = enabled;
        self
    }

    /// Compresses each chunk on the network's engine. One that does not shrink by an eighth goes
    /// as it is, and the next few are not tried.
    pub fn compress(mut self, format: Format, level: i32) -> Self {
        self.compression = Some((format, level));
        self
    }

    /// Its class on the link, and on the engines of both sides. One of high priority overtakes others
    /// that are under way.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// Fails the transfer if it has not finished this long after it began.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Its [`timeout`](Self::timeout), if it has one.
    pub fn time_limit(&self) -> Option<Duration> {
        self.timeout
    }

    /// The length of all segments.
    pub fn len(&self) -> u64 {
        self.pool.as_ref().map_or(0, |pool| pool.len() as u64) + self.segments.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// It fails if a page of its pool is being rewritten.
    pub(crate) fn into_segments(self) -> Result<Segments> {
        let Some(pool) = self.pool else { return Ok(self.segments) };
        let mut segments = Segments::default();
        segments.push(pool.read(0..pool.len())?);
        self.segments.list.into_iter().for_each(|segment| segments.push(segment));
        Ok(segments)
    }
}

/// All of the pool. Exposing it holds no page: each pull holds those that it reads.
impl From<&PagePool> for Source {
    fn from(pool: &PagePool) -> Self {
        Self { pool: Some(pool.clone()), ..Self::default() }
    }
}

/// Its content.
impl From<Buffer> for Source {
    fn from(buffer: Buffer) -> Self {
        Self::from_owner(buffer)
    }
}

impl From<Arc<Region>> for Source {
    fn from(region: Arc<Region>) -> Self {
        Self::new().segment(&region, 0..region.len())
    }
}

impl From<Region> for Source {
    fn from(region: Region) -> Self {
        Arc::new(region).into()
    }
}

impl From<Vec<u8>> for Source {
    fn from(vector: Vec<u8>) -> Self {
        Region::from(vector).into()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) region: Arc<Region>,
    pub(crate) range: Range<usize>,
}

impl Segment {
    pub(crate) fn new(region: Arc<Region>, range: Range<usize>) -> Self {
        assert!(region.get(range.clone()).is_some(), "{range:?} lies outside the {region:?}");
        Self { region, range }
    }
}

/// A queue of segments, none of them empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segments {
    list: VecDeque<Segment>,
    len: u64,
}

impl Segments {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Segment> {
        self.list.iter()
    }

    pub(crate) fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.iter().map(|segment| &segment.region[segment.range.clone()])
    }

    pub(crate) fn push(&mut self, segment: Segment) {
        self.len += segment.range.len() as u64;
        self.list.extend((!segment.range.is_empty()).then_some(segment));
    }

    /// Removes up to `len` bytes from the front.
    pub(crate) fn take(&mut self, len: u64) -> Self {
        let mut taken = Self::default();
        while let Some(front) = self.list.front_mut().filter(|_| taken.len < len) {
            let Range { start, end } = front.range;
            front.range.start += ((end - start) as u64).min(len - taken.len) as usize;
            taken.push(Segment { region: front.region.clone(), range: start..front.range.start });
            if front.range.is_empty() {
                self.list.pop_front();
            }
        }
        self.len -= taken.len;
        taken
    }
}
