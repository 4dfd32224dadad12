//! `libwd_transfer.so.1`: transfers for C programs. It has no Rust API, and `include/wd_transfer.h`
//! documents every export.
//!
//! An export trusts its caller as a C function does: a pointer is null, or is what the header says.
#![allow(unsafe_code)]

mod boundary;
mod handles;
mod memory;
mod network;
mod peer;
mod transfer;
