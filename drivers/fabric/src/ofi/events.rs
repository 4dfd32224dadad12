//! The event queue, which reports connection requests, connections and shutdowns.

use std::{mem, os::fd::BorrowedFd, ptr, slice, sync::Arc};

use nix::errno::Errno;
use wd_core::Result;

use super::{Info, Network, abi::*, object::Object};

pub(crate) enum Change {
    /// A connection request. `is_greeted` says whether it starts with the right greeting.
    Request {
        info: Info,
        is_greeted: bool,
    },
    Connected,
    Closed,
    /// Nobody listens, or the listener turned the call down.
    Refused,
    Failed(String),
}

/// Why a listener turns a caller away. It travels with the rejection.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    OtherProtocol,
    TooManyCallers,
    NoDescriptors,
    NoEndpoint,
    OtherProvider,
    OtherAddress,
}

impl Refusal {
    pub(crate) const ALL: [Self; 6] = [
        Self::OtherProtocol,
        Self::TooManyCallers,
        Self::NoDescriptors,
        Self::NoEndpoint,
        Self::OtherProvider,
        Self::OtherAddress,
    ];

    pub(crate) fn to_bytes(self) -> [u8; 3] {
        [b'w', b'd', self as u8]
    }

    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::OtherProtocol => "the caller does not speak the listener's protocol",
            Self::TooManyCallers => "the listener has too many callers waiting",
            Self::NoDescriptors => "the listener is out of file descriptors (ulimit -n)",
            Self::NoEndpoint => "the listener cannot open an endpoint; its log has the cause",
            Self::OtherProvider => "the two ends use different libfabric providers",
            Self::OtherAddress => {
                "an endpoint is not at the address of its side socket, as happens behind NAT"
            }
        }
    }
}

pub(crate) struct Events {
    pub(super) queue: Object<fid_eq>,
    pub(super) network: Arc<Network>,
}

impl Events {
    pub(super) fn open(network: &Arc<Network>) -> Result<Self> {
        // SAFETY: zero is every attribute's default, and the queue keeps its fabric.
        let queue = unsafe {
            let mut attributes = fi_eq_attr { wait_obj: FI_WAIT_FD, ..mem::zeroed() };
            Object::open(
                network.library,
                "open an event queue",
                |out| call!(network.object.raw(), ops => eq_open(&mut attributes, out, ptr::null_mut())),
            )?
        };
        Ok(Self { queue, network: network.clone() })
    }

    pub(crate) fn next(&mut self) -> Option<Change> {
        #[repr(C)]
        struct Entry(fi_eq_cm_entry, [u8; 1024]);
        let (library, queue) = (self.network.library, self.queue.raw());
        // Clear errno: after a short read, tcp 1.17 mistakes a stale EAGAIN for a new one, and
        // keeps the dead socket.
        Errno::clear();
        // SAFETY: zero is valid for the entries, which are as long as the calls expect. A request
        // hands over its `fi_info`.
        unsafe {
            let (mut event, mut entry) = (0, mem::zeroed::<Entry>());
            let len = call!(queue, ops => read(&mut event, (&raw mut entry).cast(), size_of::<Entry>(), 0));
            match (len, event) {
                (0.., FI_CONNREQ) => Some(Change::Request {
                    info: Info::own(library, entry.0.info)?,
                    is_greeted: entry.1.starts_with(crate::GREETING),
                }),
                (0.., FI_CONNECTED) => Some(Change::Connected),
                (0.., FI_SHUTDOWN) => Some(Change::Closed),
                _ if len >= 0 || len == -FI_EAGAIN => None,
                _ if len == -FI_EAVAIL => {
                    let mut error: fi_eq_err_entry = mem::zeroed();
                    call!(queue, ops => readerr(&mut error, 0));
                    let data = (!error.err_data.is_null()).then(|| {
                        slice::from_raw_parts(error.err_data.cast::<u8>(), error.err_data_size)
                    });
                    let is_given =
                        |it: &Refusal| data.is_some_and(|data| data.starts_with(&it.to_bytes()));
                    Some(match (error.err, Refusal::ALL.into_iter().find(is_given)) {
                        (_, Some(refusal)) => Change::Failed(refusal.cause().into()),
                        (libc::ECONNREFUSED, None) => Change::Refused,
                        (code, None) => Change::Failed(library.explain(
                            code,
                            (queue.cast(), (*(*queue).ops).strerror),
                            (error.prov_errno, error.err_data),
                        )),
                    })
                }
                _ => Some(Change::Failed(library.describe(len as i32))),
            }
        }
    }

    pub(crate) fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.queue.descriptor(self.network.library)
    }

    pub(crate) fn may_sleep(&mut self) -> bool {
        Errno::clear();
        self.network.may_sleep_on(&self.queue)
    }
}
