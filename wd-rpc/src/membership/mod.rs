//! Groups that keep their own list of members, by SWIM.

mod address;
mod agent;
mod member;
#[cfg(test)]
mod simulation;
mod swim;
mod table;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    fmt, io, mem,
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::{Duration, Instant, SystemTime},
};

use wd_copy::Network;
use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, ForkCheck, Result, link::Uri};

pub use self::member::{Member, MemberState};
pub(crate) use self::wire::BASE;
use self::{
    agent::{Agent, HAS_LEFT, OnChange},
    swim::{Origin, Swim},
    table::UriTable,
    wire::JOIN,
};
use crate::{Endpoint, Node};

/// The pause before seeds that do not listen yet are tried again.
const JOIN_PAUSE: Duration = Duration::from_millis(50);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_SEEDS_AT_ONCE: usize = 64;

/// A node's place in a group whose members watch each other. It begins as a group of one, which
/// others can [join](Self::join). Dropping it without [leaving](Self::leave) looks like a crash.
pub struct Membership {
    agent: Arc<Agent>,
    /// It makes the agent's calls.
    caller: Node,
    fork: ForkCheck,
}

/// Settings for a [`Membership`].
#[derive(Clone)]
#[must_use]
pub struct MembershipBuilder {
    advertised: Option<String>,
    network: Option<Network>,
    period: Duration,
    on_change: Option<OnChange>,
}

impl MembershipBuilder {
    /// The URI at which the others reach this member. The default is where its node listens. If that
    /// is every interface, it is the one that leads to its seed, or the URI by which the first
    /// other member calls it.
    pub fn advertise(mut self, uri: &str) -> Self {
        self.advertised = Some(uri.into());
        self
    }

    /// The network on which it calls the others, in place of its node's. Members that have a
    /// [control key](wd_copy::NetworkBuilder::control_key) listen only to callers that prove it.
    pub fn network(mut self, network: &Network) -> Self {
        self.network = Some(network.clone());
        self
    }

    /// The time from one probe to the next, from 10 ms to a minute. Every other time is a multiple
    /// of it, so give all members the same. The default is 500 ms.
    pub fn period(mut self, period: Duration) -> Self {
        self.period = period;
        self
    }

    /// Runs `callback` for each change of another member's state, in order. It runs on the thread
    /// that probes, so it must be quick.
    pub fn on_change(mut self, callback: impl Fn(&Member) + Send + Sync + 'static) -> Self {
        self.on_change = Some(Arc::new(callback));
        self
    }

    /// Makes `node` a member. Its context 0 answers the probes, so it must be driven, and a handler
    /// that blocks it for seconds makes the member look dead.
    ///
    /// # Errors
    /// A setting is bad, or the node does not listen or has been given a membership before.
    pub fn start(self, node: &Node) -> Result<Membership> {
        let invalid = |cause| Error::new(ErrorKind::InvalidSetting, cause);
        if !(Duration::from_millis(10)..=Duration::from_secs(60)).contains(&self.period) {
            return Err(invalid("the period must be from 10 ms to a minute"));
        }
        let listening = node.uri().ok_or(invalid("a member's node must listen"))?;
        let advertised = self.advertised.as_deref().map(str::parse::<Uri>).transpose()?;
        let own = advertised.as_ref().unwrap_or(listening).to_string();

        let served = node.context(0);
        let network = self.network.as_ref().unwrap_or(&served.common().network);
        let mut caller = Node::builder().network(network).spin(Duration::ZERO).queue(64);
        caller.settings.max_message = served.common().settings.max_message;
        caller.settings.is_for_gossip = true;
        let caller = caller.build()?;

        // By the clock, so that a restarted member outranks what is remembered of it. If the clock
        // has gone back, it is told so, and objects.
        let incarnation = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let seed = getrandom::u64()
            .map_err(|_| Error::new(ErrorKind::Io, "the system gives no random bytes"))?;
        let swim = Swim::new(own, incarnation, UriTable::default(), fastrand::Rng::with_seed(seed));
        let agent = Arc::new(Agent {
            swim: Mutex::new(swim),
            context: caller.context(0),
            period: self.period,
            on_change: self.on_change,
            threads: OnceLock::new(),
        });
        agent.serve(node)?;
        Ok(Membership { agent, caller, fork: ForkCheck::new() })
    }
}

impl Membership {
    /// Starts from the defaults.
    pub fn builder() -> MembershipBuilder {
        let period = Duration::from_millis(500);
        MembershipBuilder { advertised: None, network: None, period, on_change: None }
    }

    /// The URI by which the others know it.
    pub fn uri(&self) -> Uri {
        self.agent.swim.lock().own.member.parse().expect("it has been checked")
    }

    /// The members that it knows of, itself included, in the order of their URIs.
    pub fn members(&self) -> Vec<Member> {
        let updates = self.agent.swim.lock().list(0).collect();
        member::sorted(updates)
    }

    /// Joins the group of the first of `seeds` that answers, and returns once it has that one's
    /// list. If it is in a group already, the two merge. It waits for up to the network's peer
    /// timeout while nobody listens, and goes on to [seek](Self::seek) the other seeds.
    ///
    /// If it is one of the seeds itself, no other need answer. So all members can have one list.
    ///
    /// # Errors
    /// No seed answers, or none can call this member back.
    pub fn join(&self, seeds: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let seeds = self.prepare(seeds)?;
        if !(1..=MAX_SEEDS_AT_ONCE).contains(&seeds.len()) {
            return Err(Error::new(ErrorKind::InvalidSetting, "joining takes from 1 to 64 seeds"));
        }
        let (began, timeout) = (Instant::now(), self.agent.context.common().network.peer_timeout());
        while let Err(failures) = self.ask_to_join(&seeds, timeout) {
            let is_early = |error: &Error| {
                error.io_error().is_some_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
            };
            if !failures.iter().any(is_early) || began.elapsed() >= timeout {
                let causes = Vec::from_iter(failures.iter().map(Error::cause)).join("; ");
                let message = format!("cannot join the group: {causes}");
                return Err(Error::with_message(ErrorKind::Unreachable, message));
            }
            thread::sleep(JOIN_PAUSE);
        }
        self.seek(seeds.iter().map(|seed| seed.uri().to_string()))
    }

    /// Like [`join`](Self::join), but it returns at once. Each seed is tried until it has answered.
    pub fn seek(&self, seeds: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let (seeds, mut swim) = (self.prepare(seeds)?, self.agent.swim.lock());
        seeds.iter().for_each(|seed| swim.seek(seed.uri().to_string()));
        Ok(())
    }

    fn prepare(&self, seeds: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Endpoint>> {
        let seeds = seeds.into_iter().map(|seed| Endpoint::new(seed.as_ref()));
        let (seeds, own) = (seeds.collect::<Result<Vec<_>>>()?, self.uri().to_string());
        let facing = seeds.iter().find_map(|seed| address::facing(&own, seed.uri()));
        let mut swim = self.agent.swim.lock();
        if swim.has_left() {
            return Err(HAS_LEFT);
        }
        if address::is_wildcard(&swim.own.member) && !seeds.is_empty() {
            let cause = "it listens on every interface, and none leads to a seed; advertise a URI";
            swim.own.member = facing.ok_or(Error::new(ErrorKind::InvalidSetting, cause))?;
        }
        drop(swim);
        self.agent.activate().map(|()| seeds)
    }

    /// Asks all seeds at once, so that a silent one delays no other.
    fn ask_to_join(&self, seeds: &[Endpoint], timeout: Duration) -> Result<(), Vec<Error>> {
        let (context, own) = (&self.agent.context, self.uri().to_string());
        let ((sender, answers), mut failures) = (mpsc::channel(), Vec::new());
        for seed in seeds {
            let request = context.request(seed, JOIN, &(seed.uri().to_string(), own.clone()));
            let (sender, seed) = (sender.clone(), seed.clone());
            let queued = request.timeout(timeout).then(move |it| drop(sender.send((seed, it))));
            failures.extend(queued.err());
        }
        drop(sender);
        let mut is_seed = false;
        for (seed, answer) in answers {
            if answer.as_ref().is_ok_and(|uri| *uri == own) {
                is_seed = true;
                continue;
            }
            match answer.and_then(|_| context.fetch_list(&seed, timeout)) {
                Ok(list) => {
                    let mut swim = self.agent.swim.lock();
                    list.into_iter().for_each(|update| swim.merge(update, Origin::FirstList));
                    return Ok(());
                }
                Err(error) => failures.push(error.about(seed.uri())),
            }
        }
        if is_seed { Ok(()) } else { Err(failures) }
    }

    /// Tells some members that this one is going, for good, and waits up to a second until they have
    /// heard it. They tell the rest.
    pub fn leave(&self) {
        let ((sender, answers), told) = (mpsc::channel(), self.agent.swim.lock().leave());
        for member in told {
            let sender = sender.clone();
            self.agent.ping(member, LEAVE_TIMEOUT, move |answer| drop(sender.send(answer)));
        }
        drop(sender);
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        while answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if self.fork.is_forked_child() {
            // Its threads and connections are the parent's.
            mem::forget(self.agent.clone());
        } else {
            self.caller.shut_down();
        }
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Membership").field(&self.uri()).finish()
    }
}

impl fmt::Debug for MembershipBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("MembershipBuilder");
        fields.field("advertised", &self.advertised).field("period", &self.period);
        fields.finish_non_exhaustive()
    }
}
