//! Runs the protocol on calls and on a thread that ticks.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock, Weak, atomic::Ordering::Relaxed},
    thread,
    time::Duration,
};

use wd_core::wait::lock::Mutex;
use wd_core::{Error, ErrorKind, Result};

use super::{
    Member,
    address::is_wildcard,
    swim::{Action, Origin, PERIOD, Swim},
    table::{Table, UriTable},
    wire::{
        Gossip, JOIN, LIST, MAX_PAGE_LEN, MAX_UPDATE_LEN, PING, PING_FOR, Page, Status, check_uri,
    },
};
use crate::{Context, Endpoint, Message, Node, Procedure, Reply, accepting::spawn};

/// A call may outlast its probe, since a late answer still refutes a suspicion.
const CALL_TIMEOUT_IN_PERIODS: u32 = 6;

const NO_CONTROL: Error = Error::new(
    ErrorKind::Unsupported,
    "only holders of this server's control key can be members of its group",
);
pub(super) const HAS_LEFT: Error = Error::new(ErrorKind::Unavailable, "it has left its group");

pub(super) type OnChange = Arc<dyn Fn(&Member) + Send + Sync>;

pub(super) struct Agent {
    pub(super) swim: Mutex<Swim<String, UriTable>>,
    /// It belongs to a node of its own, so that no probe waits behind the program's calls.
    pub(super) context: Context,
    pub(super) period: Duration,
    pub(super) on_change: Option<OnChange>,
    pub(super) threads: OnceLock<Result<()>>,
}

impl Agent {
    /// Starts the threads, which a member that is alone does without.
    pub(super) fn activate(self: &Arc<Self>) -> Result<()> {
        let start = || {
            self.context.run_in_background()?;
            let (agent, tick) = (Arc::downgrade(self), self.period / PERIOD as u32);
            let run = move || {
                while agent.upgrade().is_some_and(|agent| agent.tick()) {
                    thread::sleep(tick);
                }
            };
            spawn("wd-swim", run).map(drop)
        };
        self.threads.get_or_init(start).clone()
    }

    /// Returns whether it is still a member.
    fn tick(self: &Arc<Self>) -> bool {
        let mut swim = self.swim.lock();
        let (actions, changes) = (swim.tick(), mem::take(&mut swim.changes));
        let has_left = swim.has_left();
        drop(swim);
        for (uri, status) in changes {
            self.report(&uri, status);
        }
        let timeout = self.period * CALL_TIMEOUT_IN_PERIODS;
        for action in actions {
            match action {
                Action::Ping(member) => self.ping(member, timeout, drop),
                Action::PingThrough { relay, target } => self.ping_through(relay, target, timeout),
                Action::FetchList(member) => self.fetch_page(member, 0, timeout),
            }
        }
        !has_left
    }

    fn report(&self, uri: &str, status: Status) {
        let Some(member) = Member::new(uri, status) else { return };
        let level = if status == Status::Dead { log::Level::Warn } else { log::Level::Info };
        log::log!(target: "swim", level, "member {uri}: {}", member.state);
        if let Some(on_change) = &self.on_change {
            // The panic has been printed, and must not end the probing.
            let _ = catch_unwind(AssertUnwindSafe(|| on_change(&member)));
        }
    }

    /// `done` gets the output, unless the call cannot even be queued.
    fn call<I: Message, O: Message>(
        self: &Arc<Self>,
        member: &str,
        (procedure, input): (Procedure<I, O>, I),
        timeout: Duration,
        done: impl FnOnce(&Arc<Self>, Result<O>) + Send + 'static,
    ) {
        let agent = Arc::downgrade(self);
        let done = move |output| {
            if let Some(agent) = agent.upgrade() {
                done(&agent, output);
            }
        };
        let queued = Endpoint::new(member).and_then(|endpoint| {
            self.context.request(&endpoint, procedure, &input).timeout(timeout).then(done)
        });
        if let Err(error) = queued {
            log::debug!(target: "swim", "cannot call {member}: {error}");
        }
    }

    pub(super) fn ping(
        self: &Arc<Self>,
        member: String,
        timeout: Duration,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        let input = (member.clone(), self.swim.lock().gossip_for(&member));
        self.call(&member.clone(), (PING, input), timeout, move |agent, answer| {
            if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
                agent.disconnect_if_dead(&member);
            }
            done(answer.and_then(|gossip| agent.take_answer(&member, gossip)));
        });
    }

    /// After a cut, TCP retransmits ever more seldom. A new connection finds the member sooner.
    fn disconnect_if_dead(&self, member: &String) {
        let is_live = self.swim.lock().table.get(member).is_some_and(|it| it.is_live());
        if !is_live && let Ok(endpoint) = Endpoint::new(member) {
            self.context.disconnect(&endpoint);
        }
    }

    fn take_answer(&self, asked: &String, gossip: Gossip<String>) -> Result<()> {
        gossip.check()?;
        let is_from_asked = self.swim.lock().receive_answer(asked, gossip);
        is_from_asked
            .then_some(())
            .ok_or(Error::new(ErrorKind::Unreachable, "another member answers there"))
    }

    fn ping_through(self: &Arc<Self>, relay: String, target: String, timeout: Duration) {
        let input = (relay.clone(), self.swim.lock().gossip_for(&relay), target.clone());
        self.call(&relay.clone(), (PING_FOR, input), timeout, move |agent, answer| {
            if let Ok((gossip, has_answered)) = answer
                && agent.take_answer(&relay, gossip).is_ok()
                && has_answered
            {
                agent.swim.lock().acknowledge(&target);
            }
        });
    }

    fn fetch_page(self: &Arc<Self>, member: String, offset: u32, timeout: Duration) {
        self.call(&member.clone(), (LIST, offset), timeout, move |agent, page| {
            let Ok((next, page)) = page.and_then(|page| Ok((page.check(offset)?, page))) else {
                return;
            };
            let mut swim = agent.swim.lock();
            page.updates.into_iter().for_each(|update| swim.merge(update, Origin::List));
            drop(swim);
            if let Some(offset) = next {
                agent.fetch_page(member, offset, timeout);
            }
        });
    }

    pub(super) fn serve(self: &Arc<Self>, node: &Node) -> Result<()> {
        let agent = Arc::downgrade(self);
        node.register(PING, move |(called, gossip), reply| {
            let agent = gossip.check().and_then(|()| admit(&agent, called, &reply));
            reply.finish(agent.map(|agent| {
                let (sender, mut swim) = (gossip.sender.member.clone(), agent.swim.lock());
                swim.receive(gossip);
                swim.gossip_for(&sender)
            }));
        })?;

        let agent = Arc::downgrade(self);
        node.register(PING_FOR, move |(called, gossip, target), reply| {
            let checked = gossip.check().and_then(|()| check_uri(&target));
            let agent = match checked.and_then(|()| admit(&agent, called, &reply)) {
                Ok(agent) => agent,
                Err(error) => return reply.fail(error),
            };
            let (sender, this) = (gossip.sender.member.clone(), agent.clone());
            agent.swim.lock().receive(gossip);
            agent.ping(target, 2 * agent.period, move |answer| {
                let gossip = this.swim.lock().gossip_for(&sender);
                reply.send(&(gossip, answer.is_ok()));
            });
        })?;

        let agent = Arc::downgrade(self);
        node.register(JOIN, move |(called, joiner), reply| {
            match check_uri(&joiner).and_then(|()| admit(&agent, called, &reply)) {
                Ok(agent) => agent.welcome(joiner, reply),
                Err(error) => reply.fail(error),
            }
        })?;

        let agent = Arc::downgrade(self);
        let room = self.context.common().settings.max_message / MAX_UPDATE_LEN;
        node.register(LIST, move |offset, reply| {
            reply.finish(agent.upgrade().ok_or(HAS_LEFT).map(|agent| {
                let swim = agent.swim.lock();
                let mut rest = swim.list(offset as usize);
                let updates = rest.by_ref().take(room.min(MAX_PAGE_LEN)).collect();
                Page { updates, has_more: rest.next().is_some() }
            }));
        })
    }

    /// Calls the joiner back, so that one which nobody can reach hears that, and is no member.
    fn welcome(self: &Arc<Self>, joiner: String, reply: Reply<String>) {
        let swim = self.swim.lock();
        let (own, has_left) = (swim.own.member.clone(), swim.has_left());
        drop(swim);
        if has_left || joiner == own {
            return reply.finish(if has_left { Err(HAS_LEFT) } else { Ok(own) });
        }
        let timeout = reply.time_left().min(self.context.common().network.peer_timeout());
        self.ping(joiner.clone(), timeout * 3 / 4, move |answer| {
            reply.finish(answer.map(|()| own).map_err(|error| {
                let message = format!("{joiner} cannot be called back: {}", error.cause());
                Error::with_message(ErrorKind::Unavailable, message)
            }));
        });
    }
}

/// Lets a call of a member in, which has reached this one at `called`.
fn admit<O: Message>(agent: &Weak<Agent>, called: String, reply: &Reply<O>) -> Result<Arc<Agent>> {
    if !reply.caller().has_control() {
        return Err(NO_CONTROL);
    }
    check_uri(&called)?;
    let agent = agent.upgrade().ok_or(HAS_LEFT)?;
    reply.caller().0.is_gossiping.store(true, Relaxed);
    let mut swim = agent.swim.lock();
    if is_wildcard(&swim.own.member) {
        swim.own.member = called;
    }
    drop(swim);
    agent.activate().map(|()| agent)
}
