//! What a transfer sends, and how.

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use wd_core::comp::Format;

use crate::Region;

/// The bytes to send, as a list of segments, and the options for sending them.
///
/// A transfer shares its regions until it has finished. Then [`Arc::get_mut`] works again. To keep
/// a region whatever happens, also when a call fails, give a clone of its [`Arc`] or of the source.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Source {
    pub(crate) segments: Segments,
    pub(crate) checksums: bool,
    pub(crate) compression: Option<(Format, i32)>,
    pub(crate) timeout: Option<Duration>,
}

impl Source {
    /// No bytes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a part of `region`.
    ///
    /// # Panics
    /// If `range` does not lie within it.
    pub fn segment(mut self, region: &Arc<Region>, range: Range<usize>) -> Self {
        self.segments.push(Segment::new(region.clone(), range));
        self
    }

    /// Whether each chunk carries a CRC-32, which the receiver checks in its own memory.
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

    /// Fails the transfer if it has not finished this long after it began.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The length of all segments.
    pub fn len(&self) -> u64 {
        self.segments.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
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

    /// The bytes from `start` to `end`.
    pub(crate) fn part(&self, start: u64, end: u64) -> Self {
        let (mut part, mut offset) = (Self::default(), 0);
        for Segment { region, range } in &self.list {
            let within =
                |at: u64| range.start + at.saturating_sub(offset).min(range.len() as u64) as usize;
            if within(start) < within(end) {
                part.push(Segment { region: region.clone(), range: within(start)..within(end) });
            }
            offset += range.len() as u64;
        }
        part
    }

    /// Copies all segments to the start of `dst`.
    pub(crate) fn gather(&self, mut dst: &mut [u8]) {
        for slice in self.slices() {
            dst.split_off_mut(..slice.len()).expect("the room holds them").copy_from_slice(slice);
        }
    }
}
