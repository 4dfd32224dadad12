//! RPC between nodes of one process.

mod bulk;
mod calls;
mod errors;
mod groups;
mod rig;
