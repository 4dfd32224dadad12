//! wd-comp as its users call it.

mod bad_input;
mod blocks;
mod data;
mod hardware;
mod other_tools;
mod streams;
mod verification;
mod writing;
