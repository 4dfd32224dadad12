//! A caller's side of a call.

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    task::{self, Poll},
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Result};

use crate::{
    CallId, Context, Endpoint, Message, Opcode, Procedure,
    context::{OutgoingCall, Waiter},
    frame::{self, Body},
};

pub(crate) const COLLECTED: Error =
    Error::new(ErrorKind::InvalidSetting, "the call has been collected already");

/// A call that is ready to be made, in one of five ways.
#[must_use = "nothing is sent until it is called, started, submitted or notified"]
pub struct Request<'a, O> {
    context: &'a Context,
    endpoint: &'a Endpoint,
    opcode: Opcode,
    body: Result<Body>,
    timeout: Duration,
    output: PhantomData<fn() -> O>,
}

/// A call under way. It is also a future, which any executor can poll: the first to be polled starts
/// the context's [background thread](Context::run_in_background). Dropping it cancels the call.
#[must_use = "dropping a call cancels it"]
pub struct Call<O> {
    context: Context,
    id: Result<CallId>,
    output: PhantomData<fn() -> O>,
}

impl<'a, O: Message> Request<'a, O> {
    #[inline]
    pub(crate) fn new<I: Message>(
        context: &'a Context,
        endpoint: &'a Endpoint,
        procedure: Procedure<I, O>,
        input: &I,
    ) -> Self {
        let settings = &context.common().settings;
        let (opcode, body) = (procedure.opcode(), frame::encode(input, settings.max_message));
        Self { context, endpoint, opcode, body, timeout: settings.timeout, output: PhantomData }
    }

    /// How long it may take from its submission, the wait for a connection and a credit included.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Makes the call, and drives the context until it is over.
    pub fn call(self) -> Result<O> {
        let shared = self.context.shared();
        let id = self.enqueue(Waiter::Handle(None))?;
        frame::decode(&shared.wait_for(id, None).expect("a call has a deadline")?)
    }

    /// Starts the call. A refusal is its result.
    pub fn start(self) -> Call<O> {
        Call {
            context: self.context.clone(),
            id: self.enqueue(Waiter::Handle(None)),
            output: PhantomData,
        }
    }

    /// Starts the call. `callback` runs exactly once, inside a later [`Context::poll`]. While other calls
    /// to the endpoint are in flight, it waits for that poll, so that many share one packet.
    ///
    /// # Errors
    /// The input is too long, the endpoint's queue is full, or the node has shut down. The callback does
    /// not run then.
    pub fn submit(self, callback: impl FnOnce(Result<O>) + Send + 'static) -> Result<CallId> {
        self.enqueue(Waiter::Poller(Self::decode_then(callback)))
    }

    /// Like [`submit`](Self::submit), but the callback runs where handlers do: on any thread that drives
    /// the context. A handler uses this to make a call of its own without blocking.
    pub fn then(self, callback: impl FnOnce(Result<O>) + Send + 'static) -> Result<CallId> {
        self.enqueue(Waiter::Driver(Self::decode_then(callback)))
    }

    /// Makes it a one-way call: nobody waits, and its failure is only logged. It takes a credit until
    /// its handler is done, so the context must be driven now and then; [`Context::flush`] waits for it.
    ///
    /// # Errors
    /// As for [`submit`](Self::submit).
    pub fn notify(self) -> Result<()> {
        self.enqueue(Waiter::Nobody).map(drop)
    }

    fn decode_then(
        callback: impl FnOnce(Result<O>) + Send + 'static,
    ) -> Box<dyn FnOnce(Result<Body>) + Send> {
        Box::new(move |body| callback(body.and_then(|body| frame::decode(&body))))
    }

    #[inline]
    fn enqueue(self, waiter: Waiter) -> Result<CallId> {
        let Self { endpoint, opcode, timeout, .. } = self;
        self.context
            .shared()
            .enqueue(OutgoingCall { endpoint, opcode, body: self.body?, timeout }, waiter)
    }
}

impl<O: Message> Call<O> {
    /// Drives the context until the call is over.
    pub fn wait(mut self) -> Result<O> {
        self.wait_timeout(Duration::MAX).expect("a call has a deadline")
    }

    /// Drives the context for at most `timeout`. With `None` the call goes on.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<O>> {
        let deadline = Instant::now().checked_add(timeout);
        let answer = self.id.clone().map(|id| self.context.shared().wait_for(id, deadline));
        self.collect(answer)
    }

    /// Fails it as [`Cancelled`](ErrorKind::Cancelled), unless it is over. Its handler may still run.
    pub fn cancel(&self) -> bool {
        self.id.as_ref().is_ok_and(|&id| self.context.cancel(id))
    }

    fn collect(&mut self, answer: Result<Option<Result<Body>>>) -> Option<Result<O>> {
        let body = answer.transpose()?.flatten();
        self.id = Err(COLLECTED);
        Some(body.and_then(|body| frame::decode(&body)))
    }
}

impl<O: Message> Future for Call<O> {
    type Output = Result<O>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<O>> {
        if let Err(error) = self.context.run_in_background() {
            return Poll::Ready(Err(error));
        }
        let answer = self.id.clone().map(|id| self.context.shared().poll_call(id, context.waker()));
        self.collect(answer).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<O> Drop for Call<O> {
    fn drop(&mut self) {
        if let Ok(id) = self.id {
            self.context.shared().forget(id);
        }
    }
}

impl<O> fmt::Debug for Request<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(self.endpoint).field(&self.opcode).finish()
    }
}

impl<O> fmt::Debug for Call<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.id).finish()
    }
}
