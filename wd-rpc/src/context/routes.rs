//! The state of a context's calls to each endpoint. A route is made on first use, and removed when
//! its connection ends.

use std::collections::VecDeque;

use wd_copy::Connection;
use wd_core::{Error, ErrorKind, Result};

use super::{
    calling::CallStage,
    conns::ConnRole,
    state::{SHUT_DOWN, State},
};
use crate::{CallId, Endpoint};

pub(super) struct Route {
    pub(super) endpoint: Endpoint,
    /// `None` while it is being connected.
    pub(super) conn: Option<usize>,
    /// The calls that wait to be sent. It may still hold calls that have timed out or been
    /// cancelled.
    pub(super) queue: VecDeque<CallId>,
    pub(super) waiting: usize,
    pub(super) in_flight: usize,
    /// 0 until the server has welcomed us.
    pub(super) credits: usize,
}

impl State {
    /// Finds or makes the route to `endpoint`. Fails if its queue is full or the node has shut
    /// down.
    #[inline]
    pub(super) fn route_to(&mut self, endpoint: &Endpoint) -> Result<usize> {
        if self.is_closed {
            return Err(SHUT_DOWN);
        }
        if self.routes.get(self.last_route).is_none_or(|route| route.endpoint != *endpoint) {
            self.last_route = *self.route_of.entry(endpoint.clone()).or_insert_with(|| {
                self.to_connect.push(self.routes.vacant_key());
                let (conn, queue, waiting, in_flight, credits) = Default::default();
                self.routes.insert(Route {
                    endpoint: endpoint.clone(),
                    conn,
                    queue,
                    waiting,
                    in_flight,
                    credits,
                })
            });
        }
        let (route, settings) = (&self.routes[self.last_route], &self.common.settings);
        if route.waiting + route.in_flight >= settings.credits.saturating_add(settings.queue) {
            let message =
                format!("{} calls to {} are waiting already", settings.queue, endpoint.uri());
            return Err(Error::with_message(ErrorKind::Limit, message));
        }
        Ok(self.last_route)
    }

    #[inline]
    pub(super) fn is_busy(&self, route: usize) -> bool {
        self.routes[route].in_flight > 0
    }

    pub(super) fn awaits_welcome(&self, route: usize) -> bool {
        !self.is_closed
            && self
                .routes
                .get(route)
                .is_some_and(|route| route.conn.is_some() && route.credits == 0)
    }

    pub(super) fn connected(&mut self, route: usize, connection: Result<Connection>) {
        match connection {
            _ if self.is_closed => {}
            Ok(connection) => {
                self.routes[route].conn =
                    Some(self.conns.add(connection, ConnRole::Client { route }));
            }
            Err(error) => self.fail_route(route, &error),
        }
    }

    /// Reconnects and queues the unanswered calls again, after the server has closed an idle
    /// connection. The server has run none of them.
    pub(super) fn reconnect(&mut self, key: usize) {
        let queue = self.unfinished(|slot| slot.route == key);
        if queue.is_empty() {
            return self.remove_route(key);
        }
        queue.iter().for_each(|id| self.calls[id.index as usize].stage = CallStage::Waiting);
        let route = &mut self.routes[key];
        route.conn.take().into_iter().for_each(|conn| drop(self.conns.remove(conn)));
        (route.waiting, route.in_flight, route.queue) = (queue.len(), 0, queue.into());
        route.credits = 0;
        self.to_connect.push(key);
    }

    /// Closes the connection to `endpoint`, unless it is still being made.
    pub(super) fn disconnect(&mut self, endpoint: &Endpoint) {
        if let Some(&route) = self.route_of.get(endpoint)
            && self.routes[route].conn.is_some()
        {
            self.fail_route(route, &Error::new(ErrorKind::Unreachable, "it was given up"));
        }
    }

    pub(super) fn fail_route(&mut self, route: usize, cause: &Error) {
        let endpoint = &self.routes[route].endpoint;
        let error = cause.clone().with_kind(ErrorKind::Unreachable).about(endpoint.uri());
        log::debug!("{error}");
        endpoint.set_dead(true);
        for id in self.unfinished(|slot| slot.route == route) {
            self.calls[id.index as usize].endpoint.set_dead(true);
            self.finish(id.index as usize, Err(error.clone()));
        }
        self.remove_route(route);
    }

    fn remove_route(&mut self, route: usize) {
        let Route { endpoint, conn, .. } = self.routes.remove(route);
        self.route_of.remove(&endpoint);
        conn.into_iter().for_each(|conn| drop(self.conns.remove(conn)));
    }
}
