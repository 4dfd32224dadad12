//! Memory that transfers read and write.
#![allow(unsafe_code)]

use std::{
    fmt,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::Arc,
};

use memmap2::{Advice, MmapMut, MmapRaw};
use nix::sys::sysinfo::sysinfo;
use wd_core::{Error, ErrorKind, Result, link::Memory};

/// Owned bytes of a fixed length, to send or to receive into.
///
/// One from [`new`](Self::new) is *registered*: where nothing is encrypted, peers fetch straight
/// from it. One made from a vector is private, and sending it then costs one more copy.
///
/// A process of the same user that is sent any part of a registered region over shared memory can
/// read all of it. Any other peer can read only what is sent to it. No peer can ever write it.
pub struct Region {
    storage: Arc<Storage>,
    /// These bytes lie within the storage, and no other region has them.
    start: NonNull<u8>,
    len: usize,
}

pub(crate) enum Storage {
    Registered(Arc<Memory>),
    Private(Vec<u8>),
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
        Ok(Self { storage: Arc::new(Storage::Registered(Arc::new(memory))), start, len })
    }

    /// `len` zeroed bytes in a mapping of their own. `len` is not 0.
    pub(crate) fn anonymous(len: usize) -> Result<Self> {
        let mapping = MmapRaw::from(MmapMut::map_anon(len).map_err(|error| {
            Error::from_io(ErrorKind::Limit, format!("cannot get {len} bytes of memory"), error)
        })?);
        // If the kernel refuses, ordinary pages will do.
        let _ = mapping.advise(Advice::HugePage);
        let start = NonNull::new(mapping.as_mut_ptr()).expect("a mapping is never at address zero");
        Ok(Self { storage: Arc::new(Storage::Anonymous { _mapping: mapping }), start, len })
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
        let rest = Self { storage: self.storage.clone(), start, len: self.len - at };
        self.len = at;
        rest
    }

    /// Undoes [`split_off`](Self::split_off). It hands `rest` back if that does not follow on.
    pub fn join(&mut self, rest: Self) -> Result<(), Self> {
        let follows = self.start.addr().get() + self.len == rest.start.addr().get();
        if !(follows && Arc::ptr_eq(&self.storage, &rest.storage)) {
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
        Self { start, len: vector.len(), storage: Arc::new(Storage::Private(vector)) }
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
