//! Equal buffers cut from one mapping.
//!
//! While a buffer is in use, the word before it holds a reference to its pool.
#![allow(unsafe_code)]

use std::{fmt, ptr::NonNull, sync::Arc};

use crate::wait::lock::Mutex;

use super::{Buffer, POOLED, pages::Pages};
use crate::{Error, ErrorKind, Result, topology::MAX_NODES};

/// A cache line of Kunpeng's L3, and the pair of lines that x86 fetches together.
const ALIGNMENT: usize = 128;

/// A fixed number of equal buffers, pre-faulted on one NUMA node. Clones share the buffers.
///
/// Dropping a buffer returns it, from any thread. The memory is unmapped once the pool and all its
/// buffers have been dropped, so a leaked buffer keeps it for ever.
///
/// ```
/// let pool = wd_core::BufferPool::builder(4096, 1).node(0).build()?;
/// let buffer = pool.take().unwrap();
/// assert!(pool.take().is_none());
/// drop(buffer);
/// assert_eq!(pool.available(), 1);
/// # Ok::<(), wd_core::Error>(())
/// ```
#[derive(Clone)]
pub struct BufferPool {
    inner: Arc<PoolInner>,
    buffer_size: usize,
}

/// What a pool shares with its buffers.
struct PoolInner {
    pages: Pages,
    /// Offsets of the free buffers. The last one returned is taken first, as it may be in cache.
    free: Mutex<Vec<usize>>,
}

type Header = Arc<PoolInner>;

/// # Safety
/// `start` must come from [`BufferPool::take`], and must not be used again.
pub(super) unsafe fn put_back(start: NonNull<u8>) {
    // SAFETY: `take` wrote the header, which lies outside every buffer, and we read it only once.
    let inner = unsafe { start.cast::<Header>().sub(1).read() };
    inner.free.lock().push(start.addr().get() - inner.pages.at(0).addr().get());
}

impl BufferPool {
    /// Starts a pool of `count` buffers with `buffer_size` bytes of room each.
    pub fn builder(buffer_size: usize, count: usize) -> BufferPoolBuilder {
        BufferPoolBuilder { buffer_size, count, node: None }
    }

    /// An empty, cache-line aligned buffer, or `None` while all are out. It allocates nothing.
    ///
    /// The room still holds what the buffer's last user left there.
    pub fn take(&self) -> Option<Buffer> {
        let offset = self.inner.free.lock().pop()?;
        let start = self.inner.pages.at(offset);
        // SAFETY: `build` left an aligned word before each buffer, and this buffer is ours alone.
        unsafe { start.cast::<Header>().sub(1).write(Arc::clone(&self.inner)) };
        Some(Buffer { start, len: 0, capacity_and_flags: self.buffer_size << 2 | POOLED })
    }

    /// The capacity of each buffer.
    pub fn buffer_size(&self) -> usize {
        self.buffer_size
    }

    /// How many buffers are in the pool now.
    pub fn available(&self) -> usize {
        self.inner.free.lock().len()
    }

    /// Whether the kernel has put every page on the node asked for, and keeps it there.
    pub fn is_bound(&self) -> bool {
        self.inner.pages.is_bound()
    }

    /// Whether huge pages back any of the pool now. It may read `/proc`, so it is slow.
    pub fn has_huge_pages(&self) -> bool {
        self.inner.pages.are_huge()
    }
}

impl fmt::Debug for BufferPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferPool({} free, of {} bytes each)", self.available(), self.buffer_size)
    }
}

/// The settings of a [`BufferPool`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BufferPoolBuilder {
    buffer_size: usize,
    count: usize,
    node: Option<u32>,
}

impl BufferPoolBuilder {
    /// The NUMA node to bind the memory to. By default the building thread's policy places it.
    ///
    /// Where the node is absent, full or forbidden, the pool works but is
    /// [not bound](BufferPool::is_bound).
    pub fn node(mut self, node: impl Into<Option<u32>>) -> Self {
        self.node = node.into();
        self
    }

    /// Maps the memory and faults it in.
    pub fn build(self) -> Result<BufferPool> {
        let Self { buffer_size, count, node } = self;
        let invalid = |message: String| Error::with_message(ErrorKind::InvalidSetting, message);
        let refused =
            |why| invalid(format!("a pool of {count} buffers of {buffer_size} bytes {why}"));
        if let Some(node) = node.filter(|&node| node >= MAX_NODES) {
            return Err(invalid(format!("NUMA node {node} is not below {MAX_NODES}")));
        }
        if buffer_size == 0 || count == 0 {
            return Err(refused("holds nothing"));
        }
        let (stride, len) = buffer_size
            .checked_add(size_of::<Header>())
            .and_then(|size| size.checked_next_multiple_of(ALIGNMENT))
            .and_then(|stride| Some((stride, stride.checked_mul(count)?.checked_add(ALIGNMENT)?)))
            .filter(|&(_, len)| isize::try_from(len).is_ok())
            .ok_or_else(|| refused("exceeds the address space"))?;
        let pages = Pages::new(len, node).map_err(|error| {
            Error::from_io(ErrorKind::Limit, format!("cannot map {len} bytes of buffers"), error)
        })?;
        let free = Mutex::new((0..count).rev().map(|index| ALIGNMENT + index * stride).collect());
        Ok(BufferPool { inner: Arc::new(PoolInner { pages, free }), buffer_size })
    }
}
