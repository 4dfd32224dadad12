//! A region whose pages are rewritten while others are being sent.
#![allow(unsafe_code)]

use std::{fmt, ops::Range, sync::Arc};

use wd_core::{Error, ErrorKind, Result, wait::lock::Mutex};

use super::Region;
use crate::{Source, source::Segment};

/// In place of a count of readers.
const TAKEN: u32 = u32::MAX;

/// A region in pages of one length, for a store that stays exposed while its content changes. Clones share it.
///
/// A transfer holds only the pages that it reads, and only until it has finished. Any other page can be
/// [taken](Self::take) and rewritten meanwhile. So no transfer ever sees a page half written.
///
/// ```
/// use wd_copy::{PagePool, Region};
///
/// let pool = PagePool::new(Region::new(1 << 20)?, 64 << 10)?;
/// let sending = pool.source([0..100])?;
/// assert!(pool.take(0..1).is_err());
/// pool.take(1..2)?.fill(7);
/// drop(sending);
/// pool.take(0..1)?.fill(8);
/// # Ok::<(), wd_copy::Error>(())
/// ```
#[derive(Clone)]
pub struct PagePool(Arc<Pages>);

struct Pages {
    /// Its bytes are reached only through leases.
    region: Region,
    page_len: usize,
    readers: Mutex<Vec<u32>>,
}

/// The right to read some pages, or the sole right to them.
pub(super) struct Lease {
    pool: Arc<Pages>,
    pages: Range<usize>,
}

impl PagePool {
    /// Divides `region` into pages. The last may be shorter.
    ///
    /// # Errors
    /// `page_len` is 0.
    pub fn new(region: impl Into<Region>, page_len: usize) -> Result<Self> {
        let region = region.into();
        if page_len == 0 {
            return Err(Error::new(ErrorKind::InvalidSetting, "a page cannot be empty"));
        }
        let readers = Mutex::new(vec![0; region.len.div_ceil(page_len)]);
        Ok(Self(Arc::new(Pages { region, page_len, readers })))
    }

    /// How many pages it has.
    pub fn page_count(&self) -> usize {
        self.len().div_ceil(self.0.page_len)
    }

    /// The length of a page.
    pub fn page_len(&self) -> usize {
        self.0.page_len
    }

    pub(crate) fn len(&self) -> usize {
        self.0.region.len
    }

    /// Takes `pages`, by their numbers, to write them or to receive into them. Dropping the region gives
    /// them back. Until then, a pull of any of them fails.
    ///
    /// # Errors
    /// [`Unavailable`](ErrorKind::Unavailable) if a transfer or a source reads one of them, or one is taken.
    pub fn take(&self, pages: Range<usize>) -> Result<Region> {
        let mut readers = self.0.readers.lock();
        let count = readers.len();
        let Some(wanted) = readers.get_mut(pages.clone()) else {
            let message = format!("{pages:?} lies outside the pool's {count} pages");
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        };
        if let Some(index) = wanted.iter().position(|&readers| readers > 0) {
            let message = format!("page {} of the pool is in use", pages.start + index);
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        wanted.fill(TAKEN);
        let offset = |page: usize| page.saturating_mul(self.0.page_len).min(self.len());
        // SAFETY: the lease is the only one on these pages.
        Ok(unsafe { self.leased(offset(pages.start)..offset(pages.end), pages) })
    }

    /// These `ranges` of bytes, to send. Their pages cannot be taken until the source, its clones and their
    /// transfers are gone. To expose all of the pool, convert a reference to it into a [`Source`] instead.
    ///
    /// # Errors
    /// [`Unavailable`](ErrorKind::Unavailable) if one of the pages is taken.
    pub fn source(&self, ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Source> {
        let mut source = Source::new();
        for range in ranges {
            source.segments.push(self.read(range)?);
        }
        Ok(source)
    }

    pub(crate) fn read(&self, range: Range<usize>) -> Result<Segment> {
        if range.start > range.end || range.end > self.len() {
            let message = format!("{range:?} lies outside the pool's {} bytes", self.len());
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        }
        let first = range.start / self.0.page_len;
        let pages =
            first..if range.is_empty() { first } else { range.end.div_ceil(self.0.page_len) };
        let wanted = &mut self.0.readers.lock()[pages.clone()];
        if let Some(index) = wanted.iter().position(|&readers| readers >= TAKEN - 1) {
            let message = format!("page {} of the pool is being rewritten", first + index);
            return Err(Error::with_message(ErrorKind::Unavailable, message));
        }
        wanted.iter_mut().for_each(|readers| *readers += 1);
        // SAFETY: no page is taken, and a segment never lets anyone write its region.
        let region = unsafe { self.leased(range.clone(), pages) };
        Ok(Segment { region: Arc::new(region), range: 0..range.len() })
    }

    /// # Safety
    /// `bytes` lie in `pages`, which have been counted. The region is written only if they are taken.
    unsafe fn leased(&self, bytes: Range<usize>, pages: Range<usize>) -> Region {
        let (whole, lease) = (&self.0.region, Lease { pool: self.0.clone(), pages });
        // SAFETY: the bytes lie within the whole.
        let start = unsafe { whole.start.add(bytes.start) };
        Region {
            storage: whole.storage.clone(),
            lease: Some(Arc::new(lease)),
            start,
            len: bytes.len(),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        for readers in &mut self.pool.readers.lock()[self.pages.clone()] {
            *readers = if *readers == TAKEN { 0 } else { *readers - 1 };
        }
    }
}

impl fmt::Debug for PagePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PagePool({} pages of {} bytes)", self.page_count(), self.page_len())
    }
}
