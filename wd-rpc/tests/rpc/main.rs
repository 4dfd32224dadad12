//! RPC between nodes of one process.

mod bulk;
mod calls;
mod cluster;
mod collective_processes;
mod collectives;
mod errors;
mod groups;
mod membership;
mod rig;
