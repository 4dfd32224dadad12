//! Finding peers, and making sure of who they are.

mod connection;
mod handshake;
mod key;
mod listener;
mod network;

pub use connection::Connection;
pub(crate) use connection::{new_event, sleep};
pub use key::Key;
pub use listener::Listener;
pub use network::{Network, NetworkBuilder};
