//! Typed RPC over shared memory and libfabric, after CaRT. The wire format is not CaRT's.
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
mod node;
mod procedure;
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
pub use node::Node;
pub use procedure::{Opcode, Payload, Procedure};
pub use reply::{Caller, Reply};
pub use request::{Call, Request};
pub use wd_copy::{Destination, Key, Network, Region, Source};
pub use wd_core::{Error, ErrorKind, Result};
