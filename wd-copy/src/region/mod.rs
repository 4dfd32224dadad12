//! Memory that transfers read and write.
#![allow(unsafe_code)]

mod lent;
mod pages;

use std::{
    fmt,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::Arc,
};

use memmap2::{Advice, MmapMut, MmapRaw};
use nix::sys::sysinfo::sysinfo;
use wd_core::{Buffer, Error, ErrorKind, Result, link::Memory};

pub(crate) use self::lent::{Lent, defer_releases};
pub use self::pages::PagePool;
use self::{lent::OnDrop, pages::Lease};

/// Owned bytes of a fixed length, to send or to receive into.
///
/// One from [`new`](Self::new) is *registered*: where nothing is encrypted, peers fetch straight
/// from it. One made from a vector or [another owner](Self::from_owner) is private. Sending that costs
/// one more copy, and receiving into it costs none.
///
/// A process of the same user that is sent any part of a registered region over shared memory can
/// read all of it. Any other peer can read only what is sent to it. No peer can ever write it.
pub struct Region {
    storage: Arc<Storage>,
    /// For a part of a [`PagePool`].
    lease: Option<Arc<Lease>>,
    /// These bytes lie within the storage. No other region has them, unless this one is only ever read.
    start: NonNull<u8>,
    len: usize,
}

pub(crate) enum Storage {
    Registered(Arc<Memory>),
    Private(Vec<u8>),
    Lent(Lent),
    /// Whole private pages, which take no descriptor.
    Anonymous {
        _mapping: MmapRaw,
    },
}

// SAFETY: a region owns its bytes, as a vector does.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// `len` zeroed bytes, registered. It takes one file descriptor, so make few and split them. A
    /// forked child shares its pages, and must leave them alone.
    ///
    /// # Errors
    /// It is larger than the machine's memory and swap, or the system refuses it.
    pub fn new(len: usize) -> Result<Self> {
        // Otherwise the kernel would overcommit, and kill some process as the region fills.
        let most = sysinfo().map_or(u64::MAX, |info| info.ram_total() + info.swap_total());
        if len as u64 > most {
            let message = format!("a region of {len} bytes is larger than this machine's memory");
            return Err(Error::with_message(ErrorKind::Limit, message));
        }
        let region = Self::untouched(len)?;
        region.memory().inspect(|memory| memory.populate());
        Ok(region)
    }

    /// Like `new`, but its pages are allocated only as they are used.
    pub(crate) fn untouched(len: usize) -> Result<Self> {
        let memory = Memory::new(len)?;
        let start = memory.bytes().cast();
        Ok(Self::whole(Storage::Registered(Arc::new(memory)), start, len))
    }

    /// `len` zeroed bytes in a mapping of their own. `len` is not 0.
    pub(crate) fn anonymous(len: usize) -> Result<Self> {
        let mapping = MmapRaw::from(MmapMut::map_anon(len).map_err(|error| {
            Error::from_io(ErrorKind::Limit, format!("cannot get {len} bytes of memory"), error)
        })?);
        // If the kernel refuses, ordinary pages will do.
        let _ = mapping.advise(Advice::HugePage);
        let start = NonNull::new(mapping.as_mut_ptr()).expect("a mapping is never at address zero");
        Ok(Self::whole(Storage::Anonymous { _mapping: mapping }, start, len))
    }

    /// The bytes of `owner`, such as a mapping or a `BytesMut`, without a copy. It is dropped with the last
    /// part of the region, on any thread, unless it is [taken back](Self::into_owner).
    ///
    /// ```
    /// let mut region = wd_copy::Region::from_owner(vec![0; 9].into_boxed_slice());
    /// region.fill(7);
    /// assert_eq!(*region.into_owner::<Box<[u8]>>().unwrap(), [7; 9]);
    /// ```
    pub fn from_owner<T: AsMut<[u8]> + Send + 'static>(owner: T) -> Self {
        Self::lent(owner, |owner| owner.as_mut())
    }

    /// `len` bytes at `start`, without a copy. `release` is called once, on any thread, when nothing
    /// can touch them again. If a failed device or link cannot prove that, it is never called.
    ///
    /// # Safety
    /// The bytes must be initialised and writable. Until `release` is called they must stay valid, and
    /// be used only through this region. `start` may be null only if `len` is 0.
    pub unsafe fn from_raw(
        start: *mut u8,
        len: usize,
        release: impl FnOnce() + Send + 'static,
    ) -> Self {
        Self::lent(OnDrop(Some(release)), |_| std::ptr::slice_from_raw_parts_mut(start, len))
    }

    /// Nothing may write the result, so it goes only into a segment that users cannot reach.
    pub(crate) fn read_only<T: AsRef<[u8]> + Send + 'static>(owner: T) -> Self {
        Self::lent(owner, |owner| std::ptr::from_ref((*owner).as_ref()).cast_mut())
    }

    fn lent<T: Send + 'static>(owner: T, show: impl FnOnce(&mut T) -> *mut [u8]) -> Self {
        let (lent, bytes) = Lent::new(owner, show);
        Self::whole(
            Storage::Lent(lent),
            NonNull::new(bytes.cast()).unwrap_or(NonNull::dangling()),
            bytes.len(),
        )
    }

    fn whole(storage: Storage, start: NonNull<u8>, len: usize) -> Self {
        Self { storage: Arc::new(storage), lease: None, start, len }
    }

    /// What it was [made from](Self::from_owner). It hands the region back if that is no `T`, or if another
    /// region has a part of it.
    pub fn into_owner<T: 'static>(mut self) -> Result<T, Self> {
        let is_match = |storage: &mut Storage| match storage {
            Storage::Lent(lent) => lent.is::<T>(),
            _ => false,
        };
        if !Arc::get_mut(&mut self.storage).is_some_and(is_match) {
            return Err(self);
        }
        let Some(Storage::Lent(lent)) = Arc::into_inner(self.storage) else {
            unreachable!("it was checked")
        };
        Ok(*lent.into_owner().downcast().expect("it was checked"))
    }

    /// Keeps the first `at` bytes and returns the rest, without a copy.
    ///
    /// # Panics
    /// If `at` exceeds the length.
    #[must_use]
    pub fn split_off(&mut self, at: usize) -> Self {
        assert!(at <= self.len, "a region of {} bytes cannot be split at {at}", self.len);
        // SAFETY: `at` lies within our bytes, or at their end.
        let start = unsafe { self.start.add(at) };
        let rest = Self {
            storage: self.storage.clone(),
            lease: self.lease.clone(),
            start,
            len: self.len - at,
        };
        self.len = at;
        rest
    }

    /// Undoes [`split_off`](Self::split_off). It hands `rest` back if that does not follow on.
    pub fn join(&mut self, rest: Self) -> Result<(), Self> {
        let follows = self.start.addr().get() + self.len == rest.start.addr().get();
        let has_same_lease =
            self.lease.as_ref().map(Arc::as_ptr) == rest.lease.as_ref().map(Arc::as_ptr);
        if !(follows && has_same_lease && Arc::ptr_eq(&self.storage, &rest.storage)) {
            return Err(rest);
        }
        self.len += rest.len;
        Ok(())
    }

    /// The bytes as a vector, without a copy if they are one from its start and nothing else has a
    /// part of it.
    pub fn into_vec(mut self) -> Vec<u8> {
        match Arc::get_mut(&mut self.storage) {
            Some(Storage::Private(vector)) if vector.as_ptr() == self.start.as_ptr() => {
                vector.truncate(self.len);
                std::mem::take(vector)
            }
            _ => self.to_vec(),
        }
    }

    /// Whether the program expects its bytes at this address, and not in whichever region it gets back.
    pub(crate) fn is_borrowed(&self) -> bool {
        self.lease.is_some() || matches!(*self.storage, Storage::Lent(_))
    }

    /// For bytes that a failed device may still read.
    pub(crate) fn keep_for_ever(&self) {
        std::mem::forget(self.storage.clone());
    }

    /// Leaks the bytes, which a failed device may still write, and returns the zeroed ones that replace them.
    pub(crate) fn surrender(&mut self) -> Result<&mut [u8]> {
        let mut new = Buffer::try_with_capacity(self.len)?;
        new.set_len(self.len);
        std::mem::forget(std::mem::replace(self, new.into_vec().into()));
        Ok(self)
    }

    /// A raw pointer to the bytes, for a reader that outlives a borrow.
    pub(crate) fn as_raw(&self) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.start.as_ptr(), self.len)
    }

    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    pub(crate) fn memory(&self) -> Option<&Arc<Memory>> {
        match &*self.storage {
            Storage::Registered(memory) => Some(memory),
            _ => None,
        }
    }

    /// How far into its memory a registered region begins.
    pub(crate) fn offset(&self) -> usize {
        self.memory().map_or(0, |memory| self.start.addr().get() - memory.bytes().addr().get())
    }
}

impl From<Vec<u8>> for Region {
    fn from(mut vector: Vec<u8>) -> Self {
        let start = NonNull::new(vector.as_mut_ptr()).expect("a vector's pointer is never null");
        let len = vector.len();
        Self::whole(Storage::Private(vector), start, len)
    }
}

/// All of its room, which becomes its content. [`Region::into_owner`] gives it back.
impl From<Buffer> for Region {
    fn from(mut buffer: Buffer) -> Self {
        buffer.set_len(buffer.capacity());
        Self::lent(buffer, |buffer| buffer.room_mut())
    }
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and ours alone, and the storage keeps them.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Region {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.memory().is_some() { "registered" } else { "private" };
        write!(f, "Region({} bytes, {kind})", self.len)
    }
}
