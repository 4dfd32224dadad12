//! Links over reliable unconnected endpoints (`FI_EP_RDM`).
//!
//! Such an endpoint has no connect, accept or shutdown, so a TCP socket at the URI's address stands
//! beside it. The two ends exchange their endpoints' names on it, and its end is the link's end.
//!
//! Each link has an endpoint and a domain of its own, although one could serve many peers. Only so
//! does a peer's key open nothing that was offered to another, and only so can one link's reads be
//! stopped, by closing its endpoint.

mod acceptor;
mod hello;
mod mailbox;
mod pacer;
mod session;
mod setup;
mod side;

pub(crate) use acceptor::Listener;
pub(crate) use setup::connect;
