//! Connecting to peers, and authenticating them.

mod cipher;
mod connection;
mod counters;
mod handshake;
mod key;
mod listener;
mod network;
mod sleep;
mod user_key;

pub(crate) use cipher::Seal;
pub use connection::Connection;
pub use counters::LinkCounters;
pub use key::Key;
pub use listener::Listener;
pub use network::{Network, NetworkBuilder};
pub(crate) use sleep::sleep;
