//! Asks libfabric for a provider, and explains a refusal.

use std::{ffi::CString, net::SocketAddr, ptr};

use wd_core::{Error, ErrorKind, Result};

use super::{
    Endpoint, Info, Library,
    abi::*,
    info::{MR_MODES, ProviderEntry},
    process::preserving_signal_handlers,
};

/// Whether a query's address is our own or the peer's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Listen,
    Connect,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(i32)]
pub(crate) enum EndpointType {
    Connected = FI_EP_MSG,
    Rdm = FI_EP_RDM,
}

pub(crate) struct Query<'a> {
    /// A core provider, which for RDM may have a layer: `tcp;ofi_rxm`.
    pub provider: &'a str,
    pub endpoint_type: EndpointType,
    pub domain: Option<&'a str>,
    pub address: SocketAddr,
    pub role: Role,
}

impl Query<'_> {
    fn matches(&self, entry: &ProviderEntry) -> bool {
        self.domain.is_none_or(|domain| entry.domain == domain)
    }
}

impl Info {
    pub(crate) fn find(library: &'static Library, query: &Query<'_>) -> Result<Self> {
        let hints = Self::hints(library, query)?;
        let flags = if query.role == Role::Listen { FI_SOURCE } else { 0 };
        let found = Self::get(library, Some(query.address), flags | FI_NUMERICHOST, Some(&hints));
        // Check the domain ourselves, because tcp 1.17 ignores it if the address belongs to
        // another.
        let found =
            found.filter(|info| info.entries().next().is_some_and(|entry| query.matches(&entry)));
        found
            .or_else(|| Self::find_card(library, query, &hints))
            .ok_or_else(|| Self::explain(library, query, &hints))
    }

    /// Looks for an RDM provider whose endpoints have no IP address, such as efa or cxi.
    fn find_card(library: &'static Library, query: &Query<'_>, hints: &Self) -> Option<Self> {
        if query.endpoint_type != EndpointType::Rdm {
            return None;
        }
        // SAFETY: the hints are owned, and no reference to them exists.
        unsafe { (*hints.raw()).addr_format = FI_FORMAT_UNSPEC };
        // Names that are strings have no fixed length, by which a peer's could be checked.
        Self::get(library, None, 0, Some(hints)).filter(|info| {
            !info.uses_ip()
                && info.fields().addr_format != FI_ADDR_STR
                && info.entries().next().is_some_and(|entry| query.matches(&entry))
        })
    }

    /// Whether the core provider has connected endpoints on any device.
    pub(crate) fn has_connected_endpoints(
        library: &'static Library,
        provider: &str,
    ) -> Result<bool> {
        let hints = Self::naming(library, provider, None, EndpointType::Connected)?;
        // SAFETY: the hints are owned, and have all their attributes.
        unsafe {
            (*hints.raw()).mode = FI_RX_CQ_DATA;
            (*(*hints.raw()).domain_attr).mr_mode = MR_MODES;
        }
        Ok(Self::get(library, None, 0, Some(&hints)).is_some())
    }

    /// Hints that hold only these.
    fn naming(
        library: &'static Library,
        provider: &str,
        domain: Option<&str>,
        endpoint_type: EndpointType,
    ) -> Result<Self> {
        let text = |name| {
            CString::new(name).map_err(|_| {
                Error::new(ErrorKind::InvalidSetting, "a fabric domain's name holds a NUL")
            })
        };
        let (provider, domain) = (text(provider)?, domain.map(text).transpose()?);
        // SAFETY: a copy of null is a new, zeroed `fi_info` with all its attributes. The names are
        // from `malloc`, as `fi_freeinfo` expects.
        unsafe {
            let hints = Self::own(library, (library.dupinfo)(ptr::null()))
                .ok_or(Error::new(ErrorKind::Unavailable, "libfabric is out of memory"))?;
            let raw = &mut *hints.raw();
            (*raw.ep_attr).r#type = endpoint_type as i32;
            (*raw.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
            (*raw.domain_attr).name =
                domain.map_or(ptr::null_mut(), |name| libc::strdup(name.as_ptr()));
            Ok(hints)
        }
    }

    fn hints(library: &'static Library, query: &Query<'_>) -> Result<Self> {
        let hints = Self::naming(library, query.provider, query.domain, query.endpoint_type)?;
        // SAFETY: the hints are owned, and have all their attributes.
        unsafe {
            let raw = &mut *hints.raw();
            raw.caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ;
            raw.mode = FI_RX_CQ_DATA;
            raw.addr_format =
                if query.address.is_ipv4() { FI_SOCKADDR_IN } else { FI_SOCKADDR_IN6 };
            (*raw.tx_attr).msg_order = FI_ORDER_SAS;
            (*raw.rx_attr).msg_order = FI_ORDER_SAS;
            // The default queues of verbs are longer than the completion queue, which could then
            // overrun.
            if query.provider == "verbs" && query.endpoint_type == EndpointType::Connected {
                (*raw.tx_attr).size = Endpoint::SENDS + Endpoint::READS;
                (*raw.rx_attr).size = Endpoint::RECEIVES;
            }
            let attributes = &mut *raw.domain_attr;
            attributes.threading = FI_THREAD_DOMAIN;
            attributes.resource_mgmt = FI_RM_ENABLED;
            attributes.mr_mode = MR_MODES;
            if query.endpoint_type == EndpointType::Rdm {
                raw.mode |= FI_CONTEXT | FI_CONTEXT2;
                attributes.mr_mode |= FI_MR_ENDPOINT;
            }
            // With keys of its own choice, cxi caches registrations, and a closed one stays readable.
            if query.provider == "cxi" {
                attributes.mr_mode &= !FI_MR_PROV_KEY;
            }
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
        let core = crate::address::provider(provider);
        let fitting = || entries.iter().filter(|it| it.endpoint_type == query.endpoint_type as i32);
        let domains = || fitting().filter(|it| it.provider == core).map(|entry| &entry.domain);
        let usable = entries.iter().filter(|it| matches!(it.endpoint_type, FI_EP_MSG | FI_EP_RDM));
        let usable = listed(usable.map(|entry| &entry.provider));
        let absent = query.domain.filter(|wanted| !domains().any(|domain| domain == wanted));
        let message = if let (Some(domain), Some(_)) = (absent, domains().next()) {
            format!(
                "libfabric's {provider} provider has no domain {domain:?} for {address}; it has: {}",
                listed(domains())
            )
        } else if domains().next().is_some() {
            format!(
                "libfabric's {provider} provider cannot carry messages and remote reads for {address}"
            )
        } else if entries.iter().any(|entry| entry.provider == core) {
            format!(
                "libfabric's {provider} provider has no reliable endpoints; these have: {usable}"
            )
        } else {
            format!("libfabric has no provider {provider:?}, or no device for it; it has: {usable}")
        };
        Error::with_message(ErrorKind::Unsupported, message)
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = std::collections::BTreeSet::from_iter(names.map(String::as_str));
    if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") }
}
