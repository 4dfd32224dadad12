//! The shared-memory link against its contract, a lying peer and real processes.

mod contract;
mod liar;
mod lies;
mod processes;
mod setup;
mod support;
mod traffic;
