//! The built-in policies, by name.

use std::{collections::BTreeSet, fmt, str::FromStr};

use wd_core::{Error, ErrorKind, Result};
use wd_sched::{
    Engine, Mode,
    policy::{Adaptive, Fixed, NumaAffine, OnDevice, OnNode, RoundRobin, Throughput},
};

const MAX_DEVICE_NAME_LEN: usize = 255;
const UNKNOWN: Error = Error::new(
    ErrorKind::InvalidSetting,
    "a policy is adaptive, throughput, numa-affine, round-robin, node:N, device:NAME or context:N",
);

/// A built-in [policy](wd_sched::policy), parsed from `adaptive`, `throughput`, `numa-affine`,
/// `round-robin`, `node:N`, `device:NAME` or `context:N`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedPolicy(Kind);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Kind {
    Adaptive,
    Throughput,
    NumaAffine,
    RoundRobin,
    Node(u32),
    Device(String),
    Context(usize),
}

impl NamedPolicy {
    /// Fails if `engine` lacks the device, node or context that it names. An engine has devices and
    /// contexts once it has a codec.
    pub fn check(&self, engine: &Engine) -> Result<()> {
        let contexts = engine.stats().contexts;
        match &self.0 {
            Kind::Device(name) => {
                find("device", name, contexts.iter().map(|context| context.device.name.clone()))
            }
            Kind::Node(node) => {
                let nodes = engine.topology().nodes().iter().map(|node| node.id);
                find("node", node, nodes.chain(contexts.iter().filter_map(|it| it.device.node)))
            }
            Kind::Context(index) => {
                // It is an index among the contexts that one request could go to.
                let count = |operation| {
                    let of_operation = contexts.iter().filter(|it| it.operation == operation);
                    of_operation.filter(|context| context.mode == Mode::Async).count()
                };
                let most = contexts.iter().map(|context| count(context.operation)).max();
                find("context", index, 0..most.unwrap_or(0))
            }
            _ => Ok(()),
        }
    }

    /// Makes it `engine`'s policy.
    pub fn apply(&self, engine: &Engine) {
        match &self.0 {
            Kind::Adaptive => engine.set_policy(Adaptive::default()),
            Kind::Throughput => engine.set_policy(Throughput),
            Kind::NumaAffine => engine.set_policy(NumaAffine),
            Kind::RoundRobin => engine.set_policy(RoundRobin),
            Kind::Node(node) => engine.set_policy(OnNode(*node)),
            Kind::Device(name) => engine.set_policy(OnDevice::new(name)),
            Kind::Context(id) => engine.set_policy(Fixed(*id)),
        }
    }
}

fn find<T: Ord + fmt::Display>(what: &str, wanted: &T, all: impl Iterator<Item = T>) -> Result<()> {
    let all = BTreeSet::from_iter(all);
    if all.contains(wanted) {
        return Ok(());
    }
    let names = Vec::from_iter(all.iter().map(T::to_string)).join(", ");
    let message = format!("there is no {what} {wanted}; there are: {names}");
    Err(Error::with_message(ErrorKind::InvalidSetting, message))
}

impl FromStr for NamedPolicy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, detail) = text.split_once(':').unwrap_or((text, ""));
        let name = name.trim().replace(['-', '_', ' '], "").to_ascii_lowercase();
        Ok(Self(match (&*name, detail.trim()) {
            ("adaptive", "") => Kind::Adaptive,
            ("throughput", "") => Kind::Throughput,
            ("numaaffine", "") => Kind::NumaAffine,
            ("roundrobin", "") => Kind::RoundRobin,
            ("node", node) => Kind::Node(node.parse().or(Err(UNKNOWN))?),
            ("context", id) => Kind::Context(id.parse().or(Err(UNKNOWN))?),
            ("device", name) if (1..=MAX_DEVICE_NAME_LEN).contains(&name.len()) => {
                Kind::Device(name.into())
            }
            _ => return Err(UNKNOWN),
        }))
    }
}

impl fmt::Display for NamedPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Adaptive => f.write_str("adaptive"),
            Kind::Throughput => f.write_str("throughput"),
            Kind::NumaAffine => f.write_str("numa-affine"),
            Kind::RoundRobin => f.write_str("round-robin"),
            Kind::Node(node) => write!(f, "node:{node}"),
            Kind::Device(name) => write!(f, "device:{name}"),
            Kind::Context(id) => write!(f, "context:{id}"),
        }
    }
}
