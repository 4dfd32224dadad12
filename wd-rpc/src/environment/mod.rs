//! CaRT's environment variables.

mod heap;
#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::{OsStr, OsString},
    net::Ipv4Addr,
    ops::RangeInclusive,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use wd_copy::{Network, NetworkBuilder, drivers::Fabric};
use wd_core::{Error, ErrorKind, Result, trusted_var};

use crate::{
    NodeBuilder,
    builder::{MAX_CONTEXTS, MAX_CREDITS},
};

const BOM: &str = "\u{feff}";
const INTERFACE: &str = "OFI_INTERFACE";

impl NodeBuilder {
    /// Starts from the defaults as CaRT's variables change them. Later calls on the builder win.
    ///
    /// | Variable | Acts as |
    /// |---|---|
    /// | `CRT_TIMEOUT` | [`timeout`](Self::timeout), from 1 to 3600 seconds |
    /// | `CRT_CREDIT_EP_CTX` | [`credits`](Self::credits); 0 and anything above 256 mean 256 |
    /// | `CRT_CTX_NUM` | [`contexts`](Self::contexts) |
    /// | `OFI_DOMAIN` | [`network`](Self::network), made by [`network_from_env`] |
    /// | `CRT_CTX_SHARE_ADDR`, `CRT_MRC_ENABLE` | Nothing; 0 cannot be honoured, and logs a warning |
    ///
    /// # Errors
    /// A value is bad. The message names the variable.
    pub fn from_env() -> Result<Self> {
        Environment(&|name| env::var_os(name)).client()
    }

    /// Like [`from_env`](Self::from_env), and it listens where `CRT_PHY_ADDR_STR`, `OFI_INTERFACE` and
    /// `OFI_PORT` say. With `CRT_ENABLE_MEM_PIN=1`, malloc stops trimming the process's heap.
    ///
    /// With no interface named, [`build`](Self::build) fails unless [`listen`](Self::listen) gives an
    /// address. Any interface but loopback needs a [`network`](Self::network) that has a key.
    pub fn server_from_env() -> Result<Self> {
        Environment(&|name| env::var_os(name)).server()
    }
}

/// A network in the fabric domain `OFI_DOMAIN`, if that is set, to which a key can be added.
pub fn network_from_env() -> Result<NetworkBuilder> {
    Ok(Environment(&|name| env::var_os(name)).network()?.unwrap_or_else(Network::builder))
}

/// The folder of attach files: `CRT_ATTACH_INFO_PATH`, or `/tmp`. Set-uid programs ignore the variable.
pub fn attach_dir() -> PathBuf {
    Environment(&trusted_var).attach_dir()
}

struct Environment<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Environment<'_> {
    fn client(&self) -> Result<NodeBuilder> {
        let mut builder = NodeBuilder::new();
        if let Some(seconds) = self.number("CRT_TIMEOUT", 1..=3600)? {
            builder = builder.timeout(Duration::from_secs(seconds as u64));
        }
        if let Some(credits) = self.number("CRT_CREDIT_EP_CTX", 0..=u32::MAX as usize)? {
            let is_unbounded = credits == 0 || credits > MAX_CREDITS;
            builder = builder.credits(if is_unbounded { MAX_CREDITS } else { credits });
        }
        if let Some(count) = self.number("CRT_CTX_NUM", 1..=MAX_CONTEXTS)? {
            builder = builder.contexts(count);
        }
        if self.flag("CRT_CTX_SHARE_ADDR")? == Some(false) {
            log::warn!(target: "rpc", "CRT_CTX_SHARE_ADDR is off, but contexts always share an address");
        }
        if self.flag("CRT_MRC_ENABLE")? == Some(true) {
            log::warn!(target: "rpc", "CRT_MRC_ENABLE is on, but wd uses no registration cache");
        }
        if let Some(network) = self.network()? {
            builder = builder.network(&network.build()?);
        }
        Ok(builder)
    }

    fn server(&self) -> Result<NodeBuilder> {
        const PIN: &str = "CRT_ENABLE_MEM_PIN";
        let unset =
            || self.invalid(INTERFACE, "a server with no URI needs an interface, such as eth0");
        let builder = NodeBuilder { uri: Some(self.uri()?.ok_or_else(unset)), ..self.client()? };
        if self.flag(PIN)? == Some(true) && !heap::pin() {
            return Err(self.invalid(PIN, "this C library's malloc has no such setting"));
        }
        Ok(builder)
    }

    fn network(&self) -> Result<Option<NetworkBuilder>> {
        let fabric = self.text("OFI_DOMAIN")?.map(|domain| Fabric::new().domain(domain));
        Ok(fabric.map(|fabric| Network::builder().transport(fabric)))
    }

    /// `None` if the provider needs an interface, and none is named.
    fn uri(&self) -> Result<Option<String>> {
        const PROVIDER: &str = "CRT_PHY_ADDR_STR";
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let provider = self.text(PROVIDER)?.unwrap_or("tcp".into()).to_ascii_lowercase();
        let provider: String = provider.split_whitespace().collect();
        let layers = provider.strip_prefix("ofi+").unwrap_or(&provider);
        let scheme = match layers.strip_suffix(";ofi_rxm").unwrap_or(layers) {
            "sm" | "na+sm" | "shm" => {
                let number = NEXT.fetch_add(1, Relaxed);
                return Ok(Some(format!("shm://node-{}-{number}", process::id())));
            }
            "tcp" | "sockets" => "tcp",
            "udp;ofi_rxd" => "udp",
            scheme @ ("verbs" | "udp" | "psm2" | "psm3" | "opx" | "cxi" | "efa") => scheme,
            _ => {
                let why = "expected sm, ofi+sockets, ofi+tcp;ofi_rxm, ofi+verbs;ofi_rxm, or \
                           ofi+ and one of udp, psm2, psm3, opx, cxi and efa";
                return Err(self.invalid(PROVIDER, why));
            }
        };
        let port = self.number("OFI_PORT", 0..=u16::MAX.into())?.unwrap_or(0);
        let host = self.text(INTERFACE)?.map(|name| self.host(&name)).transpose()?;
        Ok(host.map(|host| format!("{scheme}://{host}:{port}")))
    }

    fn host(&self, wanted: &str) -> Result<Ipv4Addr> {
        let entries = nix::ifaddrs::getifaddrs().map_err(|error| {
            Error::from_io(ErrorKind::Io, "OFI_INTERFACE: cannot list the interfaces", error.into())
        })?;
        let hosts: Vec<_> = entries
            .filter_map(|entry| Some((entry.address?.as_sockaddr_in()?.ip(), entry.interface_name)))
            .collect();
        let exact = hosts.iter().find(|(_, name)| name == wanted);
        let found = exact.or(hosts.iter().find(|(_, name)| name.eq_ignore_ascii_case(wanted)));
        found.map(|(host, _)| *host).ok_or_else(|| {
            let names = hosts.iter().map(|(_, name)| &**name).collect::<Vec<_>>().join(", ");
            self.invalid(INTERFACE, &format!("expected an interface with an IPv4 address: {names}"))
        })
    }

    fn attach_dir(&self) -> PathBuf {
        self.trimmed("CRT_ATTACH_INFO_PATH").map_or("/tmp".into(), PathBuf::from)
    }

    /// The value without a byte order mark or outer whitespace. An empty value counts as unset.
    fn trimmed(&self, name: &str) -> Option<OsString> {
        let value = self.0(name)?;
        let bytes = value.as_bytes();
        let bytes = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes).trim_ascii();
        (!bytes.is_empty()).then(|| OsStr::from_bytes(bytes).into())
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        let text = self.trimmed(name).map(OsString::into_string).transpose();
        text.map_err(|_| self.invalid(name, "it is not UTF-8"))
    }

    fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        let why = || format!("expected a whole number from {} to {}", range.start(), range.end());
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.map(Some).ok_or_else(|| self.invalid(name, &why()))
    }

    fn flag(&self, name: &str) -> Result<Option<bool>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(Some(true)),
            "false" | "no" | "off" => Ok(Some(false)),
            text => match text.parse::<u32>() {
                Ok(number) => Ok(Some(number != 0)),
                Err(_) => Err(self.invalid(name, "expected 0 or 1")),
            },
        }
    }

    fn invalid(&self, name: &str, why: &str) -> Error {
        let value = self.trimmed(name).unwrap_or_default();
        Error::with_message(ErrorKind::InvalidSetting, format!("{name}: {value:?}: {why}"))
    }
}
