//! The thread that hands new connections to their contexts.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Waker,
    thread::{self, JoinHandle},
    time::Duration,
};

use wd_copy::Listener;
use wd_core::{Error, ErrorKind, Result};

use crate::{context, frame::Purpose, node::NodeShared};

/// How often ended bulk connections are swept away, while any bulk connection exists.
const SWEEP_PERIOD: Duration = Duration::from_secs(2);
/// How long to back off after an accept error, such as running out of descriptors.
const ERROR_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) struct AcceptThread {
    thread: JoinHandle<()>,
    interrupter: Waker,
}

impl AcceptThread {
    pub(crate) fn start(
        mut listener: Listener,
        common: Arc<NodeShared>,
        contexts: Vec<Arc<context::Shared>>,
    ) -> Result<Self> {
        let interrupter = listener.interrupter()?;
        let thread = spawn("wd-rpc-accept", move || {
            while !common.is_draining.load(Relaxed) {
                if let Err(error) = accept(&mut listener, &common, &contexts) {
                    log::warn!("cannot accept a connection: {}", error.cause());
                    thread::sleep(ERROR_BACKOFF);
                }
            }
        })?;
        Ok(Self { thread, interrupter })
    }

    /// Call once the node is draining. The address is free afterwards.
    pub(crate) fn stop(self) {
        self.interrupter.wake();
        if self.thread.thread().id() != thread::current().id() {
            let _ = self.thread.join();
        }
    }
}

fn accept(
    listener: &mut Listener,
    common: &NodeShared,
    contexts: &[Arc<context::Shared>],
) -> Result<()> {
    let idle = common.settings.idle_timeout;
    let timeout =
        if common.peers.sweep(idle) == 0 { Duration::MAX } else { SWEEP_PERIOD.min(idle) };
    let Some(mut connection) = listener.accept_connection(timeout)? else { return Ok(()) };
    match Purpose::parse(connection.purpose()) {
        Some(Purpose::Calls { session, tag }) => match contexts.get(usize::from(tag)) {
            Some(context) => context.admit(connection, session),
            None => {
                context::refuse(&mut connection, &format!("it has no context with the tag {tag}"))
            }
        },
        Some(Purpose::Bulk { session }) => common.peers.admit(common, connection, session)?,
        None if connection.purpose().starts_with(Purpose::PREFIX) => {
            context::refuse(&mut connection, "it speaks only version 1 of the protocol of calls")
        }
        None => log::warn!("dropped {}, which did not come for calls", connection.peer()),
    }
    Ok(())
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let started = thread::Builder::new().name(name.into()).spawn(work);
    started.map_err(|error| Error::from_io(ErrorKind::Io, "cannot start a thread", error))
}
