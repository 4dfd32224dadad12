//! The stated limits, absurd settings and ten times the usual sizes, each in a process whose memory
//! and CPU time are capped.

mod caps;
mod command;
mod compression;
mod engine;
mod heavy;
mod rig;
mod rpc;
#[allow(dead_code, reason = "the command's own tests use the rest")]
#[path = "../cli/sandbox.rs"]
mod sandbox;
mod transfers;
