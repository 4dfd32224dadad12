//! The link contract over libfabric, on loopback.
#![allow(unsafe_code)]

mod fetches;
mod messages;
mod support;
