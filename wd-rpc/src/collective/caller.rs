//! A caller's side of a collective call.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use wd_copy::Region;
use wd_core::{Error, ErrorKind, Result};

use super::{
    Collective, CollectiveCall, MAX_PAYLOAD_LEN, MAX_TIMEOUT, Outcome, PAYLOAD_TOO_LONG,
    TOO_MANY_CALLS, Tree,
    fanout::{Event, FanoutPlan},
    wire::{Header, RelayRequest, Report, TreeNode},
};
use crate::{Context, Endpoint, Group, Message, Procedure, Rank, frame};

type Job<O> = Box<dyn FnOnce() -> Result<Outcome<O>> + Send>;

/// A collective call that is ready to be made. Making it starts the context's
/// [background thread](Context::run_in_background).
#[must_use = "nothing is sent until it is called or started"]
pub struct CollectiveRequest<O> {
    context: Context,
    procedure: Procedure<RelayRequest, Report<O>>,
    combine: fn(O, O) -> O,
    group: Option<(String, u64)>,
    members: Vec<(Rank, Endpoint)>,
    left_out: BTreeSet<Rank>,
    /// The encoded input, or an error in the settings, which is reported when the call is made.
    input: Result<Vec<u8>>,
    payload: Option<Arc<Region>>,
    tree: Tree,
    timeout: Duration,
}

impl Context {
    /// Prepares a call to every member of `group`, this node included if it is one.
    pub fn collective<I: Message, O: Message + Send>(
        &self,
        group: &Group,
        collective: Collective<I, O>,
        input: &I,
    ) -> CollectiveRequest<O> {
        let snapshot = group.snapshot();
        CollectiveRequest {
            group: Some((group.name().into(), snapshot.version())),
            members: snapshot.members().map(|(rank, member)| (rank, member.clone())).collect(),
            ..self.collective_to(&[], collective, input)
        }
    }

    /// Prepares a call to endpoints that form no group. Their ranks are their indexes in the list.
    pub fn collective_to<I: Message, O: Message + Send>(
        &self,
        endpoints: &[Endpoint],
        collective: Collective<I, O>,
        input: &I,
    ) -> CollectiveRequest<O> {
        let settings = &self.common().settings;
        CollectiveRequest {
            context: self.clone(),
            procedure: collective.wire_procedure(),
            combine: collective.combine,
            group: None,
            members: (0..).zip(endpoints.iter().cloned()).collect(),
            left_out: BTreeSet::new(),
            input: frame::encode(input, settings.max_message).map(|body| body.into_vec()),
            payload: None,
            tree: Tree::default(),
            timeout: settings.timeout,
        }
    }
}

impl<O: Message + Send> CollectiveRequest<O> {
    /// How it spreads. The default is `Tree::Knomial(4)`.
    pub fn tree(mut self, tree: Tree) -> Self {
        self.tree = tree;
        self
    }

    /// Leaves these ranks out, whatever [`only`](Self::only) says. They do not relay either.
    pub fn except(mut self, ranks: &[Rank]) -> Self {
        self.left_out.extend(ranks);
        self
    }

    /// Calls only these ranks. The call fails if one is no member.
    pub fn only(mut self, ranks: &[Rank]) -> Self {
        let mut ranks = BTreeSet::from_iter(ranks);
        self.members.retain(|(rank, _)| ranks.remove(rank));
        if let Some(rank) = ranks.first() {
            let message = format!("rank {rank} is not a member");
            self.input = Err(Error::with_message(ErrorKind::InvalidSetting, message));
        }
        self
    }

    /// Lets members answer that have [joined](crate::Node::join) another version of the group.
    pub fn any_version(mut self) -> Self {
        self.group = None;
        self
    }

    /// Bulk data for every handler, of at most 256 MiB. Relays pass each chunk on as it lands.
    /// To keep it, also if the call fails, give a clone of its [`Arc`].
    pub fn payload(mut self, payload: impl Into<Arc<Region>>) -> Self {
        self.payload = Some(payload.into());
        self
    }

    /// How long the whole call may take. More than an hour counts as an hour.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Makes the call and waits for it. A plain handler must use [`then`](Self::then) instead.
    ///
    /// # Errors
    /// Nothing was sent, because of a bad setting or a limit. Members' failures are in the outcome.
    pub fn call(self) -> Result<Outcome<O>> {
        self.prepare()?.0()
    }

    /// Starts the call. A refusal is its result.
    pub fn start(self) -> CollectiveCall<O> {
        CollectiveCall::new(|callback| self.launch(callback))
    }

    /// Starts the call. `callback` runs exactly once, on another thread.
    ///
    /// # Errors
    /// As for [`call`](Self::call). The callback does not run then.
    pub fn then(self, callback: impl FnOnce(Result<Outcome<O>>) + Send + 'static) -> Result<()> {
        self.launch(callback).map(drop)
    }

    fn launch(
        self,
        callback: impl FnOnce(Result<Outcome<O>>) + Send + 'static,
    ) -> Result<Sender<Event<O>>> {
        let context = self.context.clone();
        let callers = &context.common().collectives.callers;
        if !callers.has_room() {
            return Err(TOO_MANY_CALLS);
        }
        let (run, events) = self.prepare()?;
        callers.run(move || callback(run()))?;
        Ok(events)
    }

    /// Returns the job that makes the call, and a sender through which it can be cancelled.
    fn prepare(self) -> Result<(Job<O>, Sender<Event<O>>)> {
        let now = Instant::now();
        let Self { context, procedure, combine, group, input, payload, tree, timeout, .. } = self;
        let mut members = self.members;
        members.retain(|(rank, _)| !self.left_out.contains(rank));
        let (input, payload_len) = (input?, payload.as_ref().map(|payload| payload.len()));
        if payload_len > Some(MAX_PAYLOAD_LEN) {
            return Err(PAYLOAD_TOO_LONG);
        }
        let arranged = tree.arrange(members, |(_, member)| member.is_dead())?;
        let nodes = Vec::from_iter(arranged.iter().map(|&((rank, ref member), span)| TreeNode {
            rank,
            uri: member.uri().to_string(),
            tag: member.tag(),
            span,
        }));
        let mut id = [0; 16];
        getrandom::fill(&mut id)
            .map_err(|_| Error::new(ErrorKind::Io, "the system gives no random bytes"))?;
        let header = Header { id: u128::from_le_bytes(id), group, input, payload_len };
        log::debug!(target: "corpc", "{:032x}: {procedure:?} to {} members", header.id, nodes.len());
        context.run_in_background()?;

        let (deadline, (sender, event_receiver)) =
            (now + timeout.min(MAX_TIMEOUT), mpsc::channel());
        payload.into_iter().for_each(|payload| drop(sender.send(Event::Chunk(payload))));
        let (expiry, is_relay, events) = (deadline, false, sender.clone());
        let plan = FanoutPlan {
            context,
            procedure,
            combine,
            header,
            nodes,
            is_relay,
            deadline,
            expiry,
            events,
        };
        let members = Vec::from_iter(arranged.into_iter().map(|(member, _)| member));
        Ok((Box::new(move || Ok(Outcome::new(&members, plan.run(&event_receiver)?))), sender))
    }
}

impl<O> fmt::Debug for CollectiveRequest<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CollectiveRequest").field(&self.procedure).field(&self.tree).finish()
    }
}
