//! The link contract over libfabric, on loopback.
#![allow(unsafe_code)]

mod addresses;
mod callers;
mod closing;
mod fetches;
mod messages;
mod processes;
mod rdm;
mod support;
mod verbs;
