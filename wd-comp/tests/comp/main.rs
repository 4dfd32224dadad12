//! wd-comp as its users call it.

mod bad_input;
mod blocks;
mod data;
mod other_tools;
mod streams;
