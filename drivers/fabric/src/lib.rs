//! Links to other machines through libfabric, at `tcp://HOST:PORT`, `verbs://HOST:PORT` and the like.
//!
//! Most programs use [`Fabric`] through `wd-copy` or `wd-rpc`, which have it built in. libfabric is
//! loaded on first use, so building needs none, and its absence is an error that names the remedy:
//!
//! ```
//! use wd_core::link::{Audience, Transport};
//! use wd_driver_fabric::Fabric;
//!
//! let fabric = Fabric::new().library("/nowhere/libfabric.so.1");
//! assert!(fabric.serves("tcp") && !fabric.serves("shm"));
//! let refusal = fabric.listen(&"tcp://127.0.0.1:0".parse()?, Audience::Local).err();
//! assert!(refusal.is_some_and(|error| error.cause().contains("install the package")));
//! # Ok::<(), wd_core::Error>(())
//! ```
//!
//! With libfabric installed:
//!
//! ```no_run
//! # use wd_core::link::{Audience, Transport};
//! # use wd_driver_fabric::Fabric;
//! let acceptor = Fabric::new().listen(&"tcp://127.0.0.1:0".parse()?, Audience::Local)?;
//! println!("listening on {}", acceptor.uri());
//! # Ok::<(), wd_core::Error>(())
//! ```

mod acceptor;
mod address;
mod connection;
mod descriptors;
mod fetches;
mod frames;
mod handshake;
mod linger;
mod link;
mod ofi;
mod outbox;
mod rdm;
mod regions;
mod sockets;

use std::{
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, Instant},
};

use wd_core::{
    Error, ErrorKind, Result,
    link::{Acceptor, Audience, Link, Transport, Uri},
};

use crate::{
    acceptor::Listener,
    link::FabricLink,
    ofi::{EndpointType, Info, Library, Query, Role},
};

/// Opens every connection request. Its last byte is the version of the framing, and a listener refuses
/// any other. It ignores what follows, which is left to later versions.
const GREETING: &[u8] = b"wd-link\x01";

/// Serves `PROVIDER://HOST:PORT`, for any libfabric provider that has connected or RDM endpoints.
///
/// Connected ones are preferred, unless the scheme ends in `+rdm`.
#[derive(Clone, Debug, Default)]
pub struct Fabric {
    library: Option<PathBuf>,
    domain: Option<String>,
    registers_as_verbs: bool,
}

impl Fabric {
    /// A transport that has loaded nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads this file, whatever `WD_LIBFABRIC` says. The default is `libfabric.so.1`.
    #[must_use]
    pub fn library(mut self, file: impl Into<PathBuf>) -> Self {
        self.library = Some(file.into());
        self
    }

    /// Uses this fabric domain, such as `eth0` or `mlx5_0`. By default the address decides.
    #[must_use]
    pub fn domain(mut self, name: impl Into<String>) -> Self {
        self.domain = Some(name.into());
        self
    }

    /// Whether to register memory by the rules of verbs on any provider: each buffer is registered, the
    /// provider picks the keys, and addresses are virtual. It tests a program for them without a card.
    #[must_use]
    pub fn register_as_verbs(mut self, enabled: bool) -> Self {
        self.registers_as_verbs = enabled;
        self
    }

    fn load(&self) -> Result<&'static Library> {
        let named =
            self.library.clone().or_else(|| Some(wd_core::trusted_var("WD_LIBFABRIC")?.into()));
        Library::load(&named.unwrap_or_else(|| "libfabric.so.1".into()))
    }

    fn endpoint_type(&self, uri: &Uri) -> Result<EndpointType> {
        let is_connected = !address::asks_for_rdm(uri.scheme())
            && match address::provider(uri.scheme()) {
                // Asking would slow every connection down.
                "tcp" | "verbs" => true,
                provider => Info::has_connected_endpoints(self.load()?, provider)?,
            };
        Ok(if is_connected { EndpointType::Connected } else { EndpointType::Rdm })
    }

    fn find(
        &self,
        uri: &Uri,
        endpoint_type: EndpointType,
        address: SocketAddr,
        role: Role,
    ) -> Result<Info> {
        let provider = match endpoint_type {
            EndpointType::Connected => address::provider(uri.scheme()),
            EndpointType::Rdm => address::layers(uri.scheme()),
        };
        let query =
            Query { provider, endpoint_type, domain: self.domain.as_deref(), address, role };
        let mut info = Info::find(self.load()?, &query)?;
        if self.registers_as_verbs {
            info.register_as_verbs();
        }
        Ok(info)
    }
}

impl Transport for Fabric {
    fn serves(&self, scheme: &str) -> bool {
        scheme != "shm"
    }

    fn listen(&self, uri: &Uri, audience: Audience) -> Result<Box<dyn Acceptor>> {
        let addresses = address::resolve(uri, Duration::MAX)?;
        let admit = |address: Option<SocketAddr>| {
            if audience == Audience::Anyone || address.is_some_and(|at| at.ip().is_loopback()) {
                return Ok(());
            }
            let message = format!(
                "{uri} is not a loopback address: listening on it needs a shared key (--key-file)"
            );
            Err(Error::with_message(ErrorKind::InvalidSetting, message))
        };
        addresses.iter().try_for_each(|&address| admit(Some(address)))?;
        // Listen only on the first address, with no fallback: clients that resolve the name try
        // that one first, and would reach whoever else holds it.
        let endpoint_type = self.endpoint_type(uri)?;
        let info = self.find(uri, endpoint_type, addresses[0], Role::Listen)?;
        if audience != Audience::Anyone && !info.uses_ip() {
            let message = format!(
                "the endpoints of {uri} are open to their whole fabric: listening on it needs a \
                 shared key (--key-file)"
            );
            return Err(Error::with_message(ErrorKind::InvalidSetting, message));
        }
        // Check again, because a domain can replace the address with its own.
        admit(info.source())?;
        Ok(match endpoint_type {
            EndpointType::Connected => Box::new(Listener::open(info, uri)?),
            EndpointType::Rdm => Box::new(rdm::Listener::open(self, uri, addresses[0])?),
        })
    }

    fn connect(&self, uri: &Uri, timeout: Duration) -> Result<Box<dyn Link>> {
        let start = Instant::now();
        let addresses = address::resolve(uri, timeout)?;
        let endpoint_type = self.endpoint_type(uri)?;
        let attempt = |index: usize| -> Result<Box<dyn Link>> {
            let info = self.find(uri, endpoint_type, addresses[index], Role::Connect)?;
            let share = timeout.saturating_sub(start.elapsed()) / (addresses.len() - index) as u32;
            Ok(match endpoint_type {
                EndpointType::Connected => Box::new(FabricLink::connect(&info, uri, share)?),
                EndpointType::Rdm => Box::new(rdm::connect(self, uri, addresses[index], share)?),
            })
        };
        (1..addresses.len()).fold(attempt(0), |earlier, index| {
            earlier.or_else(|first| attempt(index).map_err(|_| first))
        })
    }
}
