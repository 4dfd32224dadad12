//! A listening endpoint.

use std::{mem, net::SocketAddr, ptr, sync::Arc};

use wd_core::{Error, ErrorKind, Result};

use super::{
    Info, Network,
    abi::*,
    events::{Events, Refusal},
    info::socket_address,
    object::Object,
    process::preserving_signal_handlers,
};

pub(crate) struct Passive {
    endpoint: Object<fid_pep>,
    pub events: Events,
    // Some providers keep pointing into it.
    _info: Info,
}

impl Passive {
    pub(crate) fn listen(info: Info, action: &str) -> Result<Self> {
        let network = Network::open(&info)?;
        let library = network.library;
        // SAFETY: all are open objects of one fabric, and the endpoint is dropped first.
        preserving_signal_handlers(|| unsafe {
            let events = Events::open(&network)?;
            let endpoint = Object::open(
                library,
                action,
                |out| call!(network.object.raw(), ops => passive_ep(info.raw(), out, ptr::null_mut())),
            )?;
            library
                .check(call!(endpoint.fid(), ops => bind(events.queue.fid().cast(), 0)), action)?;
            // A provider without this setting keeps its own.
            let mut backlog = libc::SOMAXCONN;
            call!(endpoint.fid(), ops => control(FI_BACKLOG, (&raw mut backlog).cast()));
            library.check(call!(endpoint.raw(), cm => listen()), action)?;
            Ok(Self { endpoint, events, _info: info })
        })
    }

    pub(crate) fn network(&self) -> &Arc<Network> {
        &self.events.network
    }

    pub(crate) fn address(&self) -> Result<SocketAddr> {
        // SAFETY: the call is told the buffer's length, and no more than that is read.
        unsafe {
            let mut name: libc::sockaddr_storage = mem::zeroed();
            let (mut len, name) = (size_of_val(&name), (&raw mut name).cast());
            let code = call!(self.endpoint.raw(), cm => getname(name, &mut len));
            self.network().library.check(code, "get the listener's address")?;
            socket_address(name, len)
                .ok_or(Error::new(ErrorKind::Unsupported, "the provider does not use IP addresses"))
        }
    }

    /// Turns down a request whose handle no endpoint has taken.
    pub(crate) fn reject(&mut self, request: Info, refusal: Refusal) {
        let data = refusal.to_bytes();
        if !request.fields().handle.is_null() {
            // SAFETY: the handle is unused, as `Endpoint::connect` clears one that it takes.
            unsafe {
                call!(self.endpoint.raw(), cm => reject(request.fields().handle, data.as_ptr(), data.len()))
            };
        }
    }
}
