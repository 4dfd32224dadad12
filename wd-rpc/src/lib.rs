//! Typed calls between processes, over shared memory and libfabric. It follows CaRT's model, but its wire
//! format is not CaRT's.
//!
//! A [`Node`] has handlers and an address, and its [`Context`]s make and serve the calls. Both sides
//! share a [`Procedure`] constant, whose input and output are any serde types.
//!
//! ```
//! use wd_rpc::{Endpoint, Node, Procedure};
//!
//! const GREET: Procedure<String, String> = Procedure::new(1, 1, 0);
//!
//! // This would be another process.
//! let uri = format!("shm://front-page-{}", std::process::id());
//! let server = Node::builder().listen(&uri).build()?;
//! server.register(GREET, |name, reply| reply.send(&format!("hello, {name}")))?;
//! server.context(0).run_in_background()?;
//!
//! let client = Node::builder().build()?.context(0);
//! assert_eq!(client.call(&Endpoint::new(&uri)?, GREET, &"you".into())?, "hello, you");
//! # Ok::<(), wd_rpc::Error>(())
//! ```
//!
//! | To | Start from |
//! |---|---|
//! | Set a timeout, or call without waiting | [`Context::request`] |
//! | Move large data beside a call | [`Context::bulk_source`], [`Context::bulk_destination`] |
//! | Call a whole [`Group`], and combine the outputs | [`Context::collective`] |
//! | Let nodes join, leave and be found dead | [`Membership`] |
//! | Listen beyond this machine | [`NetworkBuilder::key`] |
//! | Obey CaRT's variables | [`NodeBuilder::from_env`] |

mod accepting;
mod builder;
mod bulk;
mod collective;
mod context;
mod decoding;
mod endpoint;
mod environment;
mod faults;
mod frame;
mod group;
mod handlers;
mod membership;
mod node;
mod procedure;
mod refused;
mod reply;
mod request;

pub use builder::NodeBuilder;
pub use bulk::BulkHandle;
pub use collective::{Collective, CollectiveCall, CollectiveRequest, Invocation, Outcome, Tree};
pub use context::Context;
pub use endpoint::Endpoint;
pub use environment::{attach_dir, network_from_env};
pub use frame::CallId;
pub use group::{Group, Listing, Rank, Snapshot};
pub use membership::{Member, MemberState, Membership, MembershipBuilder};
pub use node::Node;
pub use procedure::{Message, Opcode, Procedure};
pub use refused::Refused;
pub use reply::{Caller, Reply};
pub use request::{Call, Request};
pub use wd_copy::{
    Destination, Exposure, Finished, Key, Network, NetworkBuilder, PagePool, Peer, Priority,
    Region, Source, Transfer,
};
pub use wd_core::{Error, ErrorKind, Result, link::Uri};
