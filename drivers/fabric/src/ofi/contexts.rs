//! The scratch space that a provider may use for each operation until it completes (`FI_CONTEXT`
//! and `FI_CONTEXT2`). Its address also identifies the operation.

use memmap2::{MmapMut, MmapRaw};
use wd_core::{Error, ErrorKind, Result};

use super::abi::fi_context2;

const SIZE: usize = size_of::<fi_context2>();

/// The driver never reads or writes them.
pub(super) struct Contexts(MmapRaw);

impl Contexts {
    pub(super) fn new(count: usize) -> Result<Self> {
        let mapping = MmapMut::map_anon(count * SIZE).map_err(|error| {
            Error::from_io(ErrorKind::Limit, "cannot get a link's buffers", error)
        })?;
        Ok(Self(mapping.into()))
    }

    pub(super) fn address(&self, index: usize) -> usize {
        assert!(index < self.0.len() / SIZE);
        self.0.as_mut_ptr().expose_provenance() + index * SIZE
    }

    /// An address that is not ours gives an index beyond the last.
    pub(super) fn index(&self, address: usize) -> usize {
        address.wrapping_sub(self.0.as_mut_ptr().addr()) / SIZE
    }
}
