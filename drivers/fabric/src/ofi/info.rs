//! What libfabric says of a provider.

use std::{
    ffi::CStr,
    iter,
    net::{Ipv4Addr, SocketAddr, SocketAddrV6},
    ptr::NonNull,
};

use super::{Library, abi::*};

/// The registration rules of verbs.
pub(super) const MR_MODES: i32 = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

/// What a provider demands and allows.
#[derive(Clone, Copy)]
pub(crate) struct ProviderAttrs {
    pub registers_local: bool,
    pub uses_addresses: bool,
    /// A region belongs to an endpoint, and must be closed before it (`FI_MR_ENDPOINT`).
    pub binds_regions: bool,
    /// Closing a region also stops the reads of it that have begun.
    pub revokes_at_once: bool,
    /// Before libfabric 1.18, tcp cancels a half-received read twice, which crashes ofi_rxm.
    pub cannot_close_in_a_read: bool,
    pub key_bytes: usize,
    pub max_inject_len: usize,
    pub max_read_len: usize,
}

/// An owned list of `fi_info`, of which the first is used.
pub(crate) struct Info {
    pub(super) library: &'static Library,
    raw: NonNull<fi_info>,
}

// SAFETY: it is plain data that nothing else points to.
unsafe impl Send for Info {}

impl Info {
    /// # Safety
    /// `raw` is null, or a list from `library` that the caller owns.
    pub(super) unsafe fn own(library: &'static Library, raw: *mut fi_info) -> Option<Self> {
        Some(Self { library, raw: NonNull::new(raw)? })
    }

    pub(super) fn is_of(&self, provider: &str) -> bool {
        self.entries().next().is_some_and(|entry| entry.provider == provider)
    }

    /// The provider's name with its layers, such as `udp;ofi_rxd`.
    pub(crate) fn layers(&self) -> String {
        self.entries().next().map(|entry| entry.layers).unwrap_or_default()
    }

    /// Whether endpoints are named by IP address and port, and not in a card's own terms.
    pub(crate) fn uses_ip(&self) -> bool {
        matches!(self.fields().addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = ProviderEntry> {
        // SAFETY: every entry that `fi_getinfo` returns has its attributes, and terminated names.
        unsafe {
            let text = |name| {
                NonNull::new(name).map_or(String::new(), |name| {
                    CStr::from_ptr(name.as_ptr()).to_string_lossy().into()
                })
            };
            iter::successors(Some(self.raw.as_ref()), |info| info.next.as_ref()).map(move |info| {
                ProviderEntry {
                    provider: crate::address::provider(&text((*info.fabric_attr).prov_name)).into(),
                    layers: text((*info.fabric_attr).prov_name),
                    domain: text((*info.domain_attr).name),
                    endpoint_type: (*info.ep_attr).r#type,
                }
            })
        }
    }

    pub(super) fn raw(&self) -> *mut fi_info {
        self.raw.as_ptr()
    }

    pub(super) fn fields(&self) -> &fi_info {
        // SAFETY: it is owned.
        unsafe { self.raw.as_ref() }
    }

    pub(crate) fn register_as_verbs(&mut self) {
        // SAFETY: the attributes are owned too.
        unsafe { (*self.fields().domain_attr).mr_mode |= MR_MODES };
    }

    pub(super) fn attrs(&self) -> ProviderAttrs {
        let info = self.fields();
        // SAFETY: the attributes are owned too.
        let (domain, transmit, endpoint) =
            unsafe { (*info.domain_attr, *info.tx_attr, *info.ep_attr) };
        let registers_local = domain.mr_mode & FI_MR_LOCAL != 0;
        ProviderAttrs {
            registers_local,
            uses_addresses: domain.mr_mode & FI_MR_VIRT_ADDR != 0,
            binds_regions: domain.mr_mode & FI_MR_ENDPOINT != 0,
            revokes_at_once: self.is_of("verbs"),
            cannot_close_in_a_read: self.layers() == "tcp;ofi_rxm"
                && self.library.version() < (1, 18),
            key_bytes: if domain.mr_key_size == 0 { 8 } else { domain.mr_key_size.min(8) },
            // Do not inject on an RDMA card, where injects also complete but we cannot see it.
            // Plain sends keep the number in flight below that of the peer's receives, and show
            // when the last message has arrived.
            max_inject_len: if registers_local { 0 } else { transmit.inject_size },
            max_read_len: endpoint.max_msg_size.max(1),
        }
    }

    pub(crate) fn source(&self) -> Option<SocketAddr> {
        // SAFETY: an address is null, or as long as its length says.
        unsafe { socket_address(self.fields().src_addr, self.fields().src_addrlen) }
    }

    pub(crate) fn destination(&self) -> Option<SocketAddr> {
        // SAFETY: as for the source.
        unsafe { socket_address(self.fields().dest_addr, self.fields().dest_addrlen) }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: it is owned.
        unsafe { (self.library.freeinfo)(self.raw()) }
    }
}

pub(super) struct ProviderEntry {
    /// The core provider.
    pub provider: String,
    pub layers: String,
    pub domain: String,
    pub endpoint_type: i32,
}

/// The IP address and port in an endpoint's name.
pub(crate) fn socket_address_in(name: &[u8]) -> Option<SocketAddr> {
    // SAFETY: it is a slice, and is only read.
    unsafe { socket_address(name.as_ptr().cast_mut().cast(), name.len()) }
}

/// # Safety
/// `address` is null, or has `len` readable bytes.
pub(super) unsafe fn socket_address(address: Pointer, len: usize) -> Option<SocketAddr> {
    if address.is_null() || len < size_of::<libc::sockaddr_in>() {
        return None;
    }
    // SAFETY: each read comes after a check of the length.
    unsafe {
        let v4 = address.cast::<libc::sockaddr_in>().read_unaligned();
        let port = u16::from_be(v4.sin_port);
        match i32::from(v4.sin_family) {
            libc::AF_INET => Some((Ipv4Addr::from(u32::from_be(v4.sin_addr.s_addr)), port).into()),
            libc::AF_INET6 if len >= size_of::<libc::sockaddr_in6>() => {
                let v6 = address.cast::<libc::sockaddr_in6>().read_unaligned();
                Some(
                    SocketAddrV6::new(v6.sin6_addr.s6_addr.into(), port, 0, v6.sin6_scope_id)
                        .into(),
                )
            }
            _ => None,
        }
    }
}
