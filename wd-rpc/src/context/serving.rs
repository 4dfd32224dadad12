//! The server side of a context: accepting clients and their calls, and sending answers.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use wd_copy::Connection;
use wd_core::{Error, ErrorKind, Result};

use super::{
    conns::{Conn, ConnRole},
    state::State,
};
use crate::{
    CallId, Caller, Opcode,
    builder::LONG_IDLE_FACTOR,
    faults,
    frame::{self, Body, Frame, Kind, Session, violation},
    membership,
    reply::{CallerInfo, ReplyAddress},
};

/// A client that leaves this many refusals unread is cut off.
const MAX_REFUSALS: usize = 4096;

/// A call that waits for its handler.
pub(super) struct QueuedCall {
    pub(super) reply_to: ReplyAddress,
    pub(super) opcode: Opcode,
    pub(super) body: Body,
}

/// Tells a new connection why it is about to be closed.
pub(crate) fn refuse(connection: &mut Connection, cause: &str) {
    log::warn!("refused {}: {cause}", connection.peer());
    let mut message = Vec::new();
    frame::write_message(Kind::Refusal, cause.len(), cause.as_bytes(), &mut message);
    // If this fails, the client only misses the cause.
    let _ = connection.send(&message).and_then(|_| connection.flush());
}

impl State {
    pub(super) fn admit(&mut self, mut connection: Connection, session: Session) {
        let limit = self.common.settings.max_clients;
        if self.is_closed || self.clients >= limit {
            return refuse(&mut connection, &format!("it serves at most {limit} clients"));
        }
        let identity = CallerInfo {
            name: connection.peer(),
            has_control: connection.has_control(),
            is_gossiping: false.into(),
            session,
            common: self.common.clone(),
        };
        log::debug!("{} has connected", identity.name);
        let caller = Caller(Arc::new(identity));
        let key = self.conns.add(
            connection,
            ConnRole::Server { caller, unanswered: 0, last_deadline: Instant::now() },
        );
        let credits = self.common.settings.calls_per_client.try_into().unwrap_or(u32::MAX);
        self.conns.post(key, Kind::Welcome { credits }, &[]);
        self.clients += 1;
        self.next_sweep = self.next_sweep.or_else(|| self.sweep_after(Instant::now()));
    }

    /// Handles a frame from a client. An error closes the connection.
    #[inline]
    pub(super) fn handle_call(
        &mut self,
        key: usize,
        (kind, body): Frame,
        now: Instant,
    ) -> Result<()> {
        let (conn, settings) = (&mut self.conns.all[key], &self.common.settings);
        let (
            Kind::Call { id, opcode, is_one_way, milliseconds },
            ConnRole::Server { caller, unanswered, last_deadline },
        ) = (kind, &mut conn.role)
        else {
            return Err(violation("an answer from a client"));
        };
        let refusal = match body {
            _ if conn.queued_frames > settings.calls_per_client.saturating_add(MAX_REFUSALS) => {
                return Err(violation("calls whose answers it does not read"));
            }
            _ if faults::fires(&faults::RECEIVE, || opcode.base == membership::BASE) => {
                return Ok(());
            }
            _ if self.common.is_draining.load(Relaxed) => {
                Error::new(ErrorKind::Unreachable, "it is shutting down")
            }
            _ if *unanswered + conn.queued_frames >= settings.calls_per_client => {
                Error::new(ErrorKind::Limit, "this client has too many calls unanswered")
            }
            _ if self.pending_replies
                >= settings.max_clients.saturating_mul(settings.calls_per_client) =>
            {
                Error::new(ErrorKind::Limit, "it has too many calls unanswered")
            }
            Err(len) => frame::too_long(len, settings.max_message),
            Ok(body) => {
                (*unanswered, self.pending_replies) = (*unanswered + 1, self.pending_replies + 1);
                let deadline = now + Duration::from_millis(milliseconds.into());
                *last_deadline = deadline.max(*last_deadline);
                let reply_to =
                    ReplyAddress { conn: key, caller: caller.clone(), id, is_one_way, deadline };
                self.requests.push_back(QueuedCall { reply_to, opcode, body });
                return Ok(());
            }
        };
        self.post_failure(key, id, &refusal);
        Ok(())
    }

    /// Sends the answer to a call, or discards it if the caller has disconnected.
    #[inline]
    pub(super) fn answer(&mut self, reply_to: &ReplyAddress, answer: &Result<Body>) {
        self.pending_replies -= 1;
        let Some(conn) = self.conns.all.get_mut(reply_to.conn) else { return };
        match &mut conn.role {
            ConnRole::Server { caller, unanswered, .. }
                if Arc::ptr_eq(&caller.0, &reply_to.caller.0) =>
            {
                *unanswered -= 1
            }
            _ => return,
        }
        conn.last_work = self.last_poll;
        match answer {
            // Drop the client instead of only losing the reply. A later idle close would tell it
            // that the call has not run, and it would send the call again.
            _ if faults::fires(&faults::REPLY, || reply_to.caller.0.is_gossiping.load(Relaxed)) => {
                self.drop_client(reply_to.conn, "an injected fault")
            }
            Ok(body) => self.conns.post(reply_to.conn, Kind::Reply { id: reply_to.id }, body),
            Err(error) => self.post_failure(reply_to.conn, reply_to.id, error),
        }
    }

    #[cold]
    fn post_failure(&mut self, key: usize, id: CallId, error: &Error) {
        let cause = error.cause();
        let cause = &cause[..cause.floor_char_boundary(1000)];
        self.conns.post(key, Kind::Failure { id, code: error.kind().code() }, cause.as_bytes());
    }

    /// The connections of clients, without those of the group's other members.
    pub(super) fn count_clients(&self) -> usize {
        let is_client = |conn: &Conn| match &conn.role {
            ConnRole::Server { caller, .. } => !caller.0.is_gossiping.load(Relaxed),
            ConnRole::Client { .. } => false,
        };
        self.conns.all.iter().filter(|(_, conn)| is_client(conn)).count()
    }

    pub(super) fn drop_client(&mut self, key: usize, cause: &str) {
        log::debug!("{} has gone: {cause}", self.conns.all[key].name());
        self.conns.remove(key);
        self.clients -= 1;
    }

    #[cold]
    pub(super) fn close_idle_conns(&mut self, now: Instant) {
        let idle_timeout = self.common.settings.idle_timeout;
        let should_close = |conn: &Conn| {
            let ConnRole::Server { unanswered, last_deadline, .. } = conn.role else { return None };
            let (idle_time, is_drained) =
                (now - conn.last_work, unanswered + conn.queued_frames == 0);
            let has_unread_answers = unanswered == 0 && idle_time / LONG_IDLE_FACTOR > idle_timeout;
            (idle_time > idle_timeout && (is_drained || has_unread_answers || now > last_deadline))
                .then_some(is_drained)
        };
        let idle = self.conns.all.iter().filter_map(|(key, conn)| Some((key, should_close(conn)?)));
        for (key, is_drained) in Vec::from_iter(idle) {
            if is_drained {
                self.conns.post(key, Kind::Idle, &[]);
            }
            self.drop_client(key, "it was idle");
        }
        self.next_sweep = self.sweep_after(now);
    }

    fn sweep_after(&self, now: Instant) -> Option<Instant> {
        now.checked_add(self.common.settings.idle_timeout / 4).filter(|_| self.clients > 0)
    }
}
