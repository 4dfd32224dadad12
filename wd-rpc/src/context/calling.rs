//! The client side of a context: submitting calls, and completing them.

use std::{
    mem,
    task::Waker,
    time::{Duration, Instant},
};

use wd_core::{Error, ErrorKind, Result};

use super::{routes::Route, state::State};
use crate::{
    CallId, Endpoint, Opcode, faults,
    frame::{self, Body, Frame, Kind, violation},
};

/// A longer timeout counts as this.
const MAX_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const CANCELLED: Error = Error::new(ErrorKind::Cancelled, "the call was cancelled");

pub(super) type Callback = Box<dyn FnOnce(Result<Body>) + Send>;

pub(crate) struct OutgoingCall<'a> {
    pub(crate) endpoint: &'a Endpoint,
    pub(crate) opcode: Opcode,
    pub(crate) body: Body,
    pub(crate) timeout: Duration,
}

/// Who gets a call's answer.
pub(crate) enum Waiter {
    /// The answer stays in the call's slot until it is collected.
    Handle(Option<Waker>),
    Poller(Callback),
    Driver(Callback),
    Nobody,
}

pub(super) struct CallSlot {
    serial: u64,
    pub(super) endpoint: Endpoint,
    pub(super) route: usize,
    opcode: Opcode,
    deadline: Instant,
    /// Kept after sending, because the call is sent again if the server closes an idle connection
    /// without having read it.
    body: Body,
    pub(super) stage: CallStage,
    waiter: Waiter,
}

pub(super) enum CallStage {
    Waiting,
    Sent,
    Done(Result<Body>),
}

impl CallSlot {
    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, CallStage::Done(_))
    }
}

impl State {
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        route: usize,
        call: OutgoingCall<'_>,
        waiter: Waiter,
        now: Instant,
    ) -> CallId {
        let OutgoingCall { endpoint, opcode, body, timeout } = call;
        let deadline = now + timeout.min(MAX_TIMEOUT);
        self.last_serial += 1;
        let (serial, endpoint) = (self.last_serial, endpoint.clone());
        let slot = CallSlot {
            serial,
            endpoint,
            route,
            opcode,
            deadline,
            body,
            stage: CallStage::Waiting,
            waiter,
        };
        let id = CallId { index: self.calls.insert(slot) as u32, serial };
        self.next_deadline = Some(self.next_deadline.map_or(deadline, |next| next.min(deadline)));
        let Route { queue, waiting, .. } = &mut self.routes[route];
        if queue.len() > 2 * *waiting + 64 {
            let calls = &self.calls;
            queue.retain(|id| {
                calls
                    .get(id.index as usize)
                    .is_some_and(|slot| slot.serial == id.serial && !slot.is_done())
            });
        }
        queue.push_back(id);
        *waiting += 1;
        self.send_waiting(route, now);
        id
    }

    /// Sends in order, as far as the credits and the link allow.
    #[inline]
    pub(super) fn send_waiting(&mut self, key: usize, now: Instant) {
        let route = &mut self.routes[key];
        while let Some(conn) = route.conn
            && route.in_flight < route.credits
            && self.conns.all[conn].queued_frames == 0
            && let Some(id) = route.queue.pop_front()
        {
            let slot = self.calls.get_mut(id.index as usize);
            let Some(slot) = slot.filter(|slot| slot.serial == id.serial && !slot.is_done()) else {
                continue;
            };
            let milliseconds =
                (slot.deadline - now).as_micros().div_ceil(1000).try_into().unwrap_or(u32::MAX);
            let is_one_way = matches!(slot.waiter, Waiter::Nobody);
            if !faults::fires(&faults::SEND, || self.common.settings.is_for_gossip) {
                self.conns.post(
                    conn,
                    Kind::Call { id, opcode: slot.opcode, is_one_way, milliseconds },
                    &slot.body,
                );
            }
            slot.stage = CallStage::Sent;
            (route.waiting, route.in_flight) = (route.waiting - 1, route.in_flight + 1);
        }
    }

    /// Handles a frame from a server. An error closes the connection.
    #[inline]
    pub(super) fn handle_answer(&mut self, route: usize, (kind, body): Frame) -> Result<()> {
        let body = body.map_err(|len| frame::too_long(len, self.common.settings.max_message));
        let failure =
            |code, cause: Body| Error::from_peer(code, "server", &String::from_utf8_lossy(&cause));
        let (id, answer) = match kind {
            Kind::Reply { id } => (id, body),
            Kind::Failure { id, code } => (id, body.and_then(|cause| Err(failure(code, cause)))),
            Kind::Refusal => return Err(failure(ErrorKind::Unreachable.code(), body?)),
            Kind::Welcome { credits } => {
                self.routes[route].credits = self.common.settings.credits.min(credits as usize);
                return Ok(());
            }
            Kind::Idle => {
                self.reconnect(route);
                return Ok(());
            }
            Kind::Call { .. } | Kind::More => return Err(violation("a call from a server")),
        };
        // An answer that matches no call in flight is ignored: its call has timed out or been
        // cancelled.
        if let Some(slot) = self
            .slot(id)
            .filter(|slot| slot.route == route && matches!(slot.stage, CallStage::Sent))
        {
            slot.endpoint.set_dead(
                answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unreachable),
            );
            self.finish(id.index as usize, answer);
        }
        Ok(())
    }

    #[inline]
    fn slot(&mut self, id: CallId) -> Option<&mut CallSlot> {
        self.calls.get_mut(id.index as usize).filter(|slot| slot.serial == id.serial)
    }

    /// Completes a call with `answer`. Returns false if it was complete already.
    #[inline]
    pub(super) fn finish(&mut self, index: usize, answer: Result<Body>) -> bool {
        let slot = &mut self.calls[index];
        match slot.stage {
            CallStage::Waiting => self.routes[slot.route].waiting -= 1,
            CallStage::Sent => self.routes[slot.route].in_flight -= 1,
            CallStage::Done(_) => return false,
        }
        if let Waiter::Handle(waker) = &mut slot.waiter {
            self.wakers.extend(waker.take());
            slot.stage = CallStage::Done(answer);
            return true;
        }
        let CallSlot { waiter, opcode, .. } = self.calls.remove(index);
        match (waiter, answer) {
            (Waiter::Poller(callback), answer) => self.for_pollers.push_back((callback, answer)),
            (Waiter::Driver(callback), answer) => self.for_drivers.push_back((callback, answer)),
            (_, Err(error)) => log::warn!("a one-way call of {opcode} failed: {error}"),
            (_, Ok(_)) => {}
        }
        true
    }

    /// Frees a handle's slot if its call is over.
    #[inline]
    pub(super) fn collect(&mut self, id: CallId) -> Option<Result<Body>> {
        self.slot(id).filter(|slot| slot.is_done())?;
        let CallStage::Done(answer) = self.calls.remove(id.index as usize).stage else {
            return None;
        };
        Some(answer)
    }

    /// Returns the earlier waker.
    pub(super) fn set_waker(&mut self, id: CallId, waker: Option<Waker>) -> Option<Waker> {
        let Waiter::Handle(current) = &mut self.slot(id)?.waiter else { return None };
        mem::replace(current, waker)
    }

    pub(super) fn cancel(&mut self, id: CallId) -> bool {
        let Some(route) = self.slot(id).map(|slot| slot.route) else { return false };
        let was_unfinished = self.finish(id.index as usize, Err(CANCELLED));
        if was_unfinished {
            self.send_waiting(route, Instant::now());
        }
        was_unfinished
    }

    pub(super) fn cancel_all(&mut self, endpoint: &Endpoint) -> usize {
        let ids = self
            .route_of
            .get(endpoint)
            .map_or_else(Vec::new, |&route| self.unfinished(|slot| slot.route == route));
        ids.iter().filter(|id| self.finish(id.index as usize, Err(CANCELLED))).count()
    }

    /// The unfinished calls that `is_wanted` selects, in the order of their submission.
    pub(super) fn unfinished(&self, is_wanted: impl Fn(&CallSlot) -> bool) -> Vec<CallId> {
        let slots = self.calls.iter().filter(|(_, slot)| !slot.is_done() && is_wanted(slot));
        let mut ids: Vec<_> = slots
            .map(|(index, slot)| CallId { index: index as u32, serial: slot.serial })
            .collect();
        ids.sort_unstable_by_key(|id| id.serial);
        ids
    }

    /// Fails the calls whose deadlines have passed. Returns whether there were any.
    #[cold]
    pub(super) fn expire_calls(&mut self, now: Instant) -> bool {
        let (expired, mut freed) = (self.unfinished(|slot| slot.deadline <= now), Vec::new());
        for id in &expired {
            let CallSlot { endpoint, opcode, route, stage, .. } = &self.calls[id.index as usize];
            let is_sent = matches!(stage, CallStage::Sent);
            // A call that only waited for a credit is no sign that the endpoint is dead.
            if is_sent || self.routes[*route].credits == 0 {
                endpoint.set_dead(true);
            }
            freed.extend(is_sent.then_some(*route));
            let what = if is_sent { "did not answer" } else { "was not yet sent" };
            let message = format!("{} {what} the call of {opcode}", endpoint.uri());
            self.finish(id.index as usize, Err(Error::with_message(ErrorKind::TimedOut, message)));
        }
        freed.into_iter().for_each(|route| self.send_waiting(route, now));
        // This function scans every call, so the more calls there are, the longer the next scan is
        // put off.
        let earliest = now + Duration::from_nanos(200 * self.calls.capacity() as u64);
        let deadlines =
            self.calls.iter().filter(|(_, slot)| !slot.is_done()).map(|(_, slot)| slot.deadline);
        self.next_deadline = deadlines.min().map(|deadline| deadline.max(earliest));
        !expired.is_empty()
    }
}
