//! Asks libfabric for a provider, and explains a refusal.

use std::{
    ffi::{CStr, CString},
    iter,
    net::{Ipv4Addr, SocketAddr, SocketAddrV6},
    ptr::{self, NonNull},
};

use wd_core::{Error, ErrorKind, Result};

use super::{Endpoint, Library, abi::*, process::preserving_signal_handlers};

/// The registration rules that the driver can follow, which are those of verbs.
const MR_MODES: i32 = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Listen,
    Connect,
}

pub(crate) struct Query<'a> {
    pub provider: &'a str,
    pub domain: Option<&'a str>,
    pub address: SocketAddr,
    pub role: Role,
}

impl Query<'_> {
    fn matches(&self, entry: &ProviderEntry) -> bool {
        self.domain.is_none_or(|domain| entry.domain == domain)
    }
}

/// What a provider demands and allows.
#[derive(Clone, Copy)]
pub(crate) struct ProviderAttrs {
    pub registers_local: bool,
    pub uses_addresses: bool,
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

    pub(crate) fn find(library: &'static Library, query: &Query<'_>) -> Result<Self> {
        let hints = Self::hints(library, query)?;
        let flags = if query.role == Role::Listen { FI_SOURCE } else { 0 };
        let found = Self::get(library, Some(query.address), flags | FI_NUMERICHOST, Some(&hints));
        // Check the domain ourselves, because tcp 1.17 ignores it if the address belongs to
        // another.
        let found =
            found.filter(|info| info.entries().next().is_some_and(|entry| query.matches(&entry)));
        found.ok_or_else(|| Self::explain(library, query, &hints))
    }

    fn hints(library: &'static Library, query: &Query<'_>) -> Result<Self> {
        let text = |name| {
            CString::new(name).map_err(|_| {
                Error::new(ErrorKind::InvalidSetting, "a fabric domain's name holds a NUL")
            })
        };
        let (provider, domain) = (text(query.provider)?, query.domain.map(text).transpose()?);
        // SAFETY: a copy of null is a new, zeroed `fi_info` with all its attributes. The names are
        // from `malloc`, as `fi_freeinfo` expects.
        unsafe {
            let hints = Self::own(library, (library.dupinfo)(ptr::null()))
                .ok_or(Error::new(ErrorKind::Unavailable, "libfabric is out of memory"))?;
            let raw = &mut *hints.raw();
            raw.caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ;
            raw.mode = FI_RX_CQ_DATA;
            raw.addr_format =
                if query.address.is_ipv4() { FI_SOCKADDR_IN } else { FI_SOCKADDR_IN6 };
            (*raw.ep_attr).r#type = FI_EP_MSG;
            (*raw.tx_attr).msg_order = FI_ORDER_SAS;
            (*raw.rx_attr).msg_order = FI_ORDER_SAS;
            // The default queues of verbs are longer than the completion queue, which could then
            // overrun.
            if query.provider == "verbs" {
                (*raw.tx_attr).size = Endpoint::SENDS + Endpoint::READS;
                (*raw.rx_attr).size = Endpoint::RECEIVES;
            }
            (*raw.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            let attributes = &mut *raw.domain_attr;
            attributes.threading = FI_THREAD_DOMAIN;
            attributes.resource_mgmt = FI_RM_ENABLED;
            attributes.mr_mode = MR_MODES;
            attributes.name = domain.map_or(ptr::null_mut(), |name| libc::strdup(name.as_ptr()));
            Ok(hints)
        }
    }

    fn get(
        library: &'static Library,
        address: Option<SocketAddr>,
        flags: u64,
        hints: Option<&Self>,
    ) -> Option<Self> {
        let node = address.map(|address| match address {
            SocketAddr::V6(v6) if v6.scope_id() != 0 => format!("{}%{}\0", v6.ip(), v6.scope_id()),
            _ => format!("{}\0", address.ip()),
        });
        let service = address.map(|address| format!("{}\0", address.port()));
        let text =
            |text: &Option<String>| text.as_ref().map_or(ptr::null(), |text| text.as_ptr().cast());
        let (hints, mut found) = (hints.map_or(ptr::null_mut(), Self::raw), ptr::null_mut());
        // SAFETY: the strings are terminated, and a success hands over the list.
        preserving_signal_handlers(|| unsafe {
            let code = (library.getinfo)(
                API_VERSION,
                text(&node),
                text(&service),
                flags,
                hints,
                &mut found,
            );
            if code == 0 { Self::own(library, found) } else { None }
        })
    }

    fn explain(library: &'static Library, query: &Query<'_>, hints: &Self) -> Error {
        let Query { provider, address, .. } = query;
        if Self::get(library, None, 0, Some(hints))
            .is_some_and(|all| all.entries().any(|entry| query.matches(&entry)))
        {
            let place =
                query.domain.map_or(String::new(), |domain| format!(" in the domain {domain:?}"));
            let message = format!("libfabric's {provider} provider cannot use {address}{place}");
            return Error::with_message(ErrorKind::Unavailable, message);
        }
        let all = Self::get(library, None, 0, None);
        let entries: Vec<_> = all.iter().flat_map(Self::entries).collect();
        let connected = || entries.iter().filter(|entry| entry.is_connected);
        let domains =
            || connected().filter(|entry| entry.provider == *provider).map(|entry| &entry.domain);
        let usable = listed(connected().map(|entry| &entry.provider));
        let message = if let (Some(domain), Some(_)) = (query.domain, domains().next()) {
            format!(
                "libfabric's {provider} provider has no domain {domain:?} for {address}; it has: {}",
                listed(domains())
            )
        } else if domains().next().is_some() {
            format!(
                "libfabric's {provider} provider cannot carry messages and remote reads for {address}"
            )
        } else if entries.iter().any(|entry| entry.provider == *provider) {
            format!(
                "libfabric's {provider} provider has no connected endpoints (FI_EP_MSG); these have: {usable}"
            )
        } else {
            format!("libfabric has no provider {provider:?}, or no device for it; it has: {usable}")
        };
        Error::with_message(ErrorKind::Unsupported, message)
    }

    pub(super) fn is_of(&self, provider: &str) -> bool {
        self.entries().next().is_some_and(|entry| entry.provider == provider)
    }

    fn entries(&self) -> impl Iterator<Item = ProviderEntry> {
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
                    domain: text((*info.domain_attr).name),
                    is_connected: (*info.ep_attr).r#type == FI_EP_MSG,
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

struct ProviderEntry {
    provider: String,
    domain: String,
    is_connected: bool,
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = std::collections::BTreeSet::from_iter(names.map(String::as_str));
    if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") }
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
