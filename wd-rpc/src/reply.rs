//! A handler's side of a call.

use std::{
    fmt,
    marker::PhantomData,
    sync::{Arc, atomic::AtomicBool},
    thread,
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Result};

use crate::{
    CallId, Context, Message, context,
    frame::{self, Body, Session},
    node::NodeShared,
};

/// The right to answer one call. Dropping it fails the call with [`NoReply`](ErrorKind::NoReply), or
/// in a panic with [`Panicked`](ErrorKind::Panicked).
pub struct Reply<O>(PendingReply, PhantomData<fn(O)>);

/// Who made a call. Clones are cheap.
#[derive(Clone)]
pub struct Caller(pub(crate) Arc<CallerInfo>);

pub(crate) struct CallerInfo {
    pub(crate) name: String,
    pub(crate) has_control: bool,
    /// Whether it is another member of the node's group, and no client.
    pub(crate) is_gossiping: AtomicBool,
    pub(crate) session: Session,
    pub(crate) common: Arc<NodeShared>,
}

/// A call that has been accepted and not answered.
pub(crate) struct PendingReply {
    context: Arc<context::Shared>,
    reply_to: ReplyAddress,
    is_sent: bool,
}

/// Where an answer goes.
pub(crate) struct ReplyAddress {
    pub(crate) conn: usize,
    /// Distinguishes the connection from a later one that reuses its key.
    pub(crate) caller: Caller,
    pub(crate) id: CallId,
    pub(crate) is_one_way: bool,
    pub(crate) deadline: Instant,
}

impl PendingReply {
    pub(crate) fn new(context: Arc<context::Shared>, reply_to: ReplyAddress) -> Self {
        Self { context, reply_to, is_sent: false }
    }

    pub(crate) fn send(mut self, answer: Result<Body>) {
        self.is_sent = true;
        self.context.answer(&self.reply_to, answer);
    }
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        let answer = match self.reply_to.is_one_way {
            _ if self.is_sent => return,
            _ if thread::panicking() => {
                Err(Error::new(ErrorKind::Panicked, "the handler panicked"))
            }
            true => Ok(Body::new()),
            false => Err(Error::new(ErrorKind::NoReply, "the handler dropped the call")),
        };
        self.context.answer(&self.reply_to, answer);
    }
}

impl<O: Message> Reply<O> {
    pub(crate) fn new(pending: PendingReply) -> Self {
        Self(pending, PhantomData)
    }

    /// Answers. If the output is too long or cannot be serialised, the caller gets that error.
    pub fn send(self, output: &O) {
        let limit = self.0.context.common.settings.max_message;
        let body =
            if self.0.reply_to.is_one_way { Ok(Body::new()) } else { frame::encode(output, limit) };
        self.0.send(body);
    }

    /// Fails the call with `error`. A kind that would speak of the call itself, such as `TimedOut` or
    /// `Unreachable`, arrives as [`Callback`](ErrorKind::Callback).
    pub fn fail(self, error: Error) {
        self.0.send(Err(wrap_handler_error(error)));
    }

    /// [`send`](Self::send) or [`fail`](Self::fail).
    pub fn finish(self, result: Result<O>) {
        match result {
            Ok(output) => self.send(&output),
            Err(error) => self.fail(error),
        }
    }

    /// Like `finish`, but keeps the error's kind. It is for wd's own handlers, whose errors do
    /// describe the call itself.
    pub(crate) fn finish_internal(self, result: Result<O>) {
        match result {
            Ok(output) => self.send(&output),
            Err(error) => self.0.send(Err(error)),
        }
    }

    /// Who called.
    pub fn caller(&self) -> &Caller {
        &self.0.reply_to.caller
    }

    /// The context that was called, for further calls.
    pub fn context(&self) -> Context {
        Context::new(self.0.context.clone(), None)
    }

    /// How much longer the caller waits, at most.
    pub fn time_left(&self) -> Duration {
        self.0.reply_to.deadline.saturating_duration_since(Instant::now())
    }
}

/// Changes the kind of a handler's error to `Callback` if the caller could mistake it for a failure
/// of the call itself.
pub(crate) fn wrap_handler_error(error: Error) -> Error {
    use ErrorKind::*;
    match error.kind() {
        TimedOut | Cancelled | Unreachable | UnknownOpcode | NoReply | Panicked | GroupVersion => {
            Error::with_message(Callback, error.to_string())
        }
        _ => error,
    }
}

impl Caller {
    /// The caller, in words for messages.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it has proved the network's [control key](wd_copy::NetworkBuilder::control_key). If
    /// there is none, every caller has control.
    pub fn has_control(&self) -> bool {
        self.0.has_control
    }

    /// A number that all calls from one node have in common, over all its connections.
    pub fn id(&self) -> u128 {
        u128::from_le_bytes(self.0.session)
    }
}

impl<O> fmt::Debug for Reply<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&self.0.reply_to.caller).finish()
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(&self.name()).finish()
    }
}
