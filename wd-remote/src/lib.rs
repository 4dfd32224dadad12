//! Other machines' engines as local contexts. A [`Server`] offers an engine's compression and
//! checksums, and [`Remote`] is the driver that uses them.
//! [`control`] inspects and steers a group of servers.
//!
//! ```
//! use wd_comp::{Codec, Engine, Format, Preference};
//! use wd_remote::{Network, Remote, Server};
//!
//! // This would be another machine.
//! let uri = format!("shm://remote-front-page-{}", std::process::id());
//! let _server = Server::builder(&Engine::builder().build()?).listen(&uri).build()?;
//!
//! let engine = Engine::builder().driver(Remote::connect(&Network::new()?, [&uri])?).build()?;
//! let gzip = Codec::builder(Format::Gzip).preference(Preference::PreferHardware);
//! gzip.engine(&engine).build()?.compress(b"hello, hello, hello")?;
//! assert!(engine.stats().to_json().contains(&uri));
//! # Ok::<(), wd_remote::Error>(())
//! ```

mod client;
pub mod control;
mod operation;
mod protocol;
mod server;
#[cfg(test)]
mod tests;

pub use client::Remote;
pub use server::{Server, ServerBuilder};
pub use wd_rpc::{
    Error, ErrorKind, Key, Member, MemberState, Membership, MembershipBuilder, Network, Result, Uri,
};
