//! The calls that come to a context.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use wd_copy::Connection;
use wd_core::{Error, ErrorKind, Result};

use super::{
    lines::{Line, Role},
    state::State,
};
use crate::{
    CallId, Caller, Opcode,
    builder::PATIENCE,
    faults,
    frame::{self, Body, Frame, Kind, Session, violation},
    reply::{Identity, Ticket},
};

/// A client that leaves this many refusals unread is cut off.
const MOST_REFUSALS: usize = 4096;

/// A call that waits for its handler.
pub(super) struct Incoming {
    pub(super) ticket: Ticket,
    pub(super) opcode: Opcode,
    pub(super) body: Body,
}

/// Tells a new connection why it is about to be closed.
pub(crate) fn refuse(connection: &mut Connection, cause: &str) {
    log::warn!("refused {}: {cause}", connection.peer());
    let mut message = Vec::new();
    frame::spell(Kind::Refusal, cause.len(), cause.as_bytes(), &mut message);
    // If this fails, the client only misses the cause.
    let _ = connection.send(&message).and_then(|_| connection.flush());
}

impl State {
    pub(super) fn admit(&mut self, mut connection: Connection, session: Session) {
        let most = self.common.settings.max_clients;
        if self.is_closed || self.clients >= most {
            return refuse(&mut connection, &format!("it serves at most {most} clients"));
        }
        let identity = Identity {
            name: connection.peer(),
            has_control: connection.has_control(),
            session,
            common: self.common.clone(),
        };
        log::debug!("{} has connected", identity.name);
        let caller = Caller(Arc::new(identity));
        let key = self.lines.add(
            connection,
            Role::Serving { caller, unanswered: 0, last_deadline: Instant::now() },
        );
        let credits = self.common.settings.calls_per_client.try_into().unwrap_or(u32::MAX);
        self.lines.post(key, Kind::Welcome { credits }, &[]);
        self.clients += 1;
        self.next_sweep = self.next_sweep.or_else(|| self.sweep_after(Instant::now()));
    }

    /// An error is the client's fault, and ends the connection.
    #[inline]
    pub(super) fn take_call(
        &mut self,
        key: usize,
        (kind, body): Frame,
        now: Instant,
    ) -> Result<()> {
        let (line, settings) = (&mut self.lines.all[key], &self.common.settings);
        let (
            Kind::Call { id, opcode, is_one_way, milliseconds },
            Role::Serving { caller, unanswered, last_deadline },
        ) = (kind, &mut line.role)
        else {
            return Err(violation("an answer from a client"));
        };
        let refusal = match body {
            _ if line.queued_frames > settings.calls_per_client.saturating_add(MOST_REFUSALS) => {
                return Err(violation("calls whose answers it does not read"));
            }
            _ if faults::RECEIVE.fires().is_some() => return Ok(()),
            _ if self.common.is_draining.load(Relaxed) => {
                Error::new(ErrorKind::Unreachable, "it is shutting down")
            }
            _ if *unanswered + line.queued_frames >= settings.calls_per_client => {
                Error::new(ErrorKind::Limit, "this client has too many calls unanswered")
            }
            _ if self.debts >= settings.max_clients.saturating_mul(settings.calls_per_client) => {
                Error::new(ErrorKind::Limit, "it has too many calls unanswered")
            }
            Err(len) => frame::too_long(len, settings.max_message),
            Ok(body) => {
                (*unanswered, self.debts) = (*unanswered + 1, self.debts + 1);
                let deadline = now + Duration::from_millis(milliseconds.into());
                *last_deadline = deadline.max(*last_deadline);
                let ticket = Ticket { line: key, caller: caller.clone(), id, is_one_way, deadline };
                self.requests.push_back(Incoming { ticket, opcode, body });
                return Ok(());
            }
        };
        self.post_failure(key, id, &refusal);
        Ok(())
    }

    /// It goes nowhere if the caller has gone.
    #[inline]
    pub(super) fn answer(&mut self, ticket: &Ticket, answer: &Result<Body>) {
        self.debts -= 1;
        let Some(line) = self.lines.all.get_mut(ticket.line) else { return };
        match &mut line.role {
            Role::Serving { caller, unanswered, .. }
                if Arc::ptr_eq(&caller.0, &ticket.caller.0) =>
            {
                *unanswered -= 1
            }
            _ => return,
        }
        line.last_work = self.last_look;
        match answer {
            // The client must not take its call for one that has not run.
            _ if faults::REPLY.fires().is_some() => {
                self.drop_client(ticket.line, "an injected fault")
            }
            Ok(body) => self.lines.post(ticket.line, Kind::Reply { id: ticket.id }, body),
            Err(error) => self.post_failure(ticket.line, ticket.id, error),
        }
    }

    #[cold]
    fn post_failure(&mut self, key: usize, id: CallId, error: &Error) {
        let cause = error.cause();
        let cause = &cause[..cause.floor_char_boundary(1000)];
        self.lines.post(key, Kind::Failure { id, code: error.kind().code() }, cause.as_bytes());
    }

    pub(super) fn drop_client(&mut self, key: usize, cause: &str) {
        log::debug!("{} has gone: {cause}", self.lines.all[key].name());
        self.lines.remove(key);
        self.clients -= 1;
    }

    #[cold]
    pub(super) fn close_idle_lines(&mut self, now: Instant) {
        let idle_timeout = self.common.settings.idle_timeout;
        let is_done_with = |line: &Line| {
            let Role::Serving { unanswered, last_deadline, .. } = line.role else { return None };
            let (silence, is_clear) = (now - line.last_work, unanswered + line.queued_frames == 0);
            let leaves_answers = unanswered == 0 && silence / PATIENCE > idle_timeout;
            (silence > idle_timeout && (is_clear || leaves_answers || now > last_deadline))
                .then_some(is_clear)
        };
        let idle = self.lines.all.iter().filter_map(|(key, line)| Some((key, is_done_with(line)?)));
        for (key, is_clear) in Vec::from_iter(idle) {
            if is_clear {
                self.lines.post(key, Kind::Idle, &[]);
            }
            self.drop_client(key, "it was idle");
        }
        self.next_sweep = self.sweep_after(now);
    }

    fn sweep_after(&self, now: Instant) -> Option<Instant> {
        now.checked_add(self.common.settings.idle_timeout / 4).filter(|_| self.clients > 0)
    }
}
