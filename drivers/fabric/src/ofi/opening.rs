//! Opens an endpoint of either type, and points it at its peer.

use std::{mem, ptr, sync::Arc};

use wd_core::{Error, ErrorKind, Result};

use super::{
    Endpoint, Info, Network, RegionAccess,
    abi::*,
    buffers::Buffers,
    cache,
    contexts::Contexts,
    endpoint::{BUFFERS, NO_ADDRESS},
    events::Events,
    object::Object,
    process::preserving_signal_handlers,
};
use crate::GREETING;

const MAX_NAME_LEN: usize = 256;

impl Endpoint {
    /// Accepts the connection request that `info` describes, or else connects to its destination.
    pub(crate) fn connect(network: &Arc<Network>, info: &Info, action: &str) -> Result<Self> {
        let is_request = !info.fields().handle.is_null();
        preserving_signal_handlers(|| {
            let this = Self::open(network, info, Some(Events::open(network)?), action)?;
            let (raw, to) = (this.endpoint.raw(), info.fields().dest_addr);
            // SAFETY: it is open, and the address and the greeting are copied during the call.
            let code = unsafe {
                if is_request {
                    call!(raw, cm => accept(ptr::null(), 0))
                } else {
                    call!(raw, cm => connect(to, GREETING.as_ptr(), GREETING.len()))
                }
            };
            network.library.check(code, action).map(|()| this)
        })
    }

    /// An RDM endpoint, which needs [`set_peer`](Self::set_peer) before it sends or reads.
    pub(crate) fn open_rdm(network: &Arc<Network>, info: &Info) -> Result<Self> {
        preserving_signal_handlers(|| Self::open(network, info, None, "open an RDM endpoint"))
    }

    fn open(
        network: &Arc<Network>,
        info: &Info,
        events: Option<Events>,
        action: &str,
    ) -> Result<Self> {
        let (library, none, is_rdm) = (network.library, ptr::null_mut(), events.is_none());
        let (buffers, bounces) = (Buffers::new(BUFFERS)?, Buffers::new(Self::BOUNCES)?);
        let contexts = Contexts::new(BUFFERS + Self::READS)?;
        // SAFETY: all are open objects of one fabric, and children are dropped first, here as in
        // `Self`. Zero is every attribute's default.
        let mut this = unsafe {
            let domain: Object<fid_domain> = Object::open(
                library,
                action,
                |out| call!(network.object.raw(), ops => domain(info.raw(), out, none)),
            )?;
            let open_queue = |wait_obj| {
                let mut attributes =
                    fi_cq_attr { size: 256, format: FI_CQ_FORMAT_MSG, wait_obj, ..mem::zeroed() };
                Object::open(
                    library,
                    action,
                    |out| call!(domain.raw(), ops => cq_open(&mut attributes, out, none)),
                )
            };
            // Some RDM providers refuse such a queue, and some open it but give no descriptor.
            let works = |queue: &Object<fid_cq>| {
                queue.descriptor(library).is_ok()
                    && [0, -libc::EAGAIN].contains(&network.try_wait(queue))
            };
            let (completions, can_wait) = match open_queue(FI_WAIT_FD) {
                Ok(queue) if !is_rdm || works(&queue) => (queue, true),
                Err(error) if !is_rdm => return Err(error),
                _ => (open_queue(FI_WAIT_NONE)?, false),
            };
            let open_addresses = || {
                let wanted = (*info.fields().domain_attr).av_type;
                let r#type = if wanted == 0 { FI_AV_TABLE } else { wanted };
                let mut attributes = fi_av_attr { r#type, count: 4, ..mem::zeroed() };
                Object::open(
                    library,
                    action,
                    |out| call!(domain.raw(), ops => av_open(&mut attributes, out, none)),
                )
            };
            let addresses = is_rdm.then(open_addresses).transpose()?;
            let endpoint = Object::open(
                library,
                action,
                |out| call!(domain.raw(), ops => endpoint(info.raw(), out, none)),
            );
            // Even a failed call may have used up the request.
            (*info.raw()).handle = none;
            Self {
                endpoint: endpoint?,
                buffer_region: None,
                bounce_region: None,
                completions,
                addresses,
                domain,
                events,
                network: network.clone(),
                buffers,
                bounces,
                contexts,
                posted_buffers: 0,
                peer: NO_ADDRESS,
                can_wait,
                attrs: info.attrs(),
            }
        };
        this.enable(info, action).map(|()| this)
    }

    fn enable(&mut self, info: &Info, action: &str) -> Result<()> {
        let (library, fid) = (self.network.library, self.endpoint.fid());
        let events = self.events.iter().map(|events| (events.queue.fid(), 0));
        let addresses = self.addresses.iter().map(|addresses| (addresses.fid(), 0));
        let completions = (self.completions.fid(), FI_SEND | FI_RECV);
        // SAFETY: all are open objects of one fabric, and the buffers outlive their regions.
        unsafe {
            for (object, flags) in events.chain(addresses).chain([completions]) {
                library.check(call!(fid, ops => bind(object.cast(), flags)), action)?;
            }
            library.check(call!(fid, ops => control(FI_ENABLE, ptr::null_mut())), action)?;
            if self.attrs.registers_local {
                self.buffer_region =
                    Some(self.register(self.buffers.all(), RegionAccess::Messages)?);
                self.bounce_region =
                    Some(self.register(self.bounces.all(), RegionAccess::OurReads)?);
            }
        }
        if info.is_of("verbs") {
            cache::refuse_if_on(self)?;
        }
        (Self::SENDS..BUFFERS).try_for_each(|buffer| self.receive(buffer))
    }

    /// Its address, in the provider's own format.
    pub(crate) fn name(&self) -> Result<Vec<u8>> {
        let (mut name, mut len) = (vec![0_u8; MAX_NAME_LEN], MAX_NAME_LEN);
        // SAFETY: the call is told the buffer's length.
        let code = unsafe {
            call!(self.endpoint.raw(), cm => getname(name.as_mut_ptr().cast(), &mut len))
        };
        self.network.library.check(code, "get an endpoint's address")?;
        name.truncate(len);
        Ok(name)
    }

    /// Makes the endpoint of this [`name`](Self::name) the target of all sends and reads.
    pub(crate) fn set_peer(&mut self, name: &[u8]) -> Result<()> {
        const REFUSED: Error =
            Error::new(ErrorKind::Unavailable, "the provider refuses the peer's address");
        let addresses = self.addresses.as_ref().expect("only an RDM endpoint is given a peer");
        // The provider reads as much as its format says, with that format's alignment.
        #[repr(align(16))]
        struct Padded([u8; MAX_NAME_LEN]);
        let mut padded = Padded([0; MAX_NAME_LEN]);
        padded.0.get_mut(..name.len()).ok_or(REFUSED)?.copy_from_slice(name);
        // SAFETY: no name is longer than `padded`, and one address comes back.
        let count = unsafe {
            call!(addresses.raw(), ops => insert(padded.0.as_ptr(), 1, &mut self.peer, 0, ptr::null_mut()))
        };
        if count == 1 { Ok(()) } else { Err(REFUSED) }
    }
}
