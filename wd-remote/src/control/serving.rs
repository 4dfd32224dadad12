//! The server's handlers for control calls.

use std::{process, sync::Arc};

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result, fault};
use wd_rpc::{Caller, Group, Message, Node, Rank};
use wd_sched::Engine;

use super::{
    ControlCall, DESCRIBE, Description, DriverTotals, FAULTS, NamedPolicy, POLICY, STATISTICS,
    Statistics,
};

const NOT_ALLOWED: Error = Error::new(
    ErrorKind::Unsupported,
    "fault injection is refused: the server was started without --allow-faults",
);

const NO_CONTROL: Error = Error::new(
    ErrorKind::Unsupported,
    "steering this server needs its control key (--control-key-file)",
);

/// How a server treats a [`Controller`](super::Controller).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Control {
    membership: Option<(Group, Rank)>,
    allows_faults: bool,
}

impl Control {
    /// In no group, and refusing faults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it `rank` of `group`. Its node [joins](Node::join) that, which controllers ignore.
    pub fn member(self, group: &Group, rank: Rank) -> Self {
        Self { membership: Some((group.clone(), rank)), ..self }
    }

    /// Whether peers may set fault rules and switch injection, which acts on the whole process.
    pub fn allow_faults(self, allows_faults: bool) -> Self {
        Self { allows_faults, ..self }
    }

    pub(crate) fn serve(self, node: &Node, engine: &Engine) -> Result<()> {
        if let Some((group, rank)) = &self.membership {
            if group.endpoint(*rank).is_none() {
                let message = format!("rank {rank} is not a member of group {}", group.name());
                return Err(Error::with_message(ErrorKind::InvalidSetting, message));
            }
            node.join(group);
        }
        let policy = Arc::new(Mutex::new(None));
        let (current_policy, policy_engine, stats_engine) =
            (policy.clone(), engine.clone(), engine.clone());
        register(node, DESCRIBE, move |(), _| Ok(describe(policy.lock().clone())))?;
        register(node, STATISTICS, move |(), _| Ok(statistics(&stats_engine)))?;
        register(node, POLICY, move |name, caller| {
            check_control(caller)?;
            let (policy, mut latest) = (name.parse::<NamedPolicy>()?, current_policy.lock());
            policy.check(&policy_engine)?;
            policy.apply(&policy_engine);
            *latest = Some(policy.to_string());
            Ok(())
        })?;
        register(node, FAULTS, move |change, caller| {
            check_control(caller)?;
            if !self.allows_faults {
                return Err(NOT_ALLOWED);
            }
            log::warn!(target: "fi", "a peer changes fault injection: {change:?}");
            change.apply();
            Ok(())
        })
    }
}

fn check_control(caller: &Caller) -> Result<()> {
    if caller.has_control() {
        return Ok(());
    }
    log::warn!("refused {}: {}", caller.name(), NO_CONTROL.cause());
    Err(NO_CONTROL)
}

fn register<I: Message, O: Message + Send>(
    node: &Node,
    collective: ControlCall<I, O>,
    handler: impl Fn(I, &Caller) -> Result<O> + Send + Sync + 'static,
) -> Result<()> {
    node.register_collective(collective, move |input, call| {
        Ok(vec![(call.rank(), handler(input, call.caller())?)])
    })
}

fn describe(policy: Option<String>) -> Description {
    let host = nix::sys::utsname::uname().map(|names| names.nodename().to_string_lossy().into());
    let (host, injects_faults) = (host.unwrap_or_default(), fault::is_enabled());
    Description { host, pid: process::id(), policy, injects_faults }
}

fn statistics(engine: &Engine) -> Statistics {
    let drivers = engine.stats().by_driver().into_iter().map(|(name, totals)| DriverTotals {
        driver: name.into(),
        requests: totals.requests,
        errors: totals.errors,
        bytes_in: totals.bytes_in,
        bytes_out: totals.bytes_out,
        fallbacks: totals.fallbacks.total(),
        resets: totals.resets,
    });
    Statistics { drivers: drivers.collect() }
}
