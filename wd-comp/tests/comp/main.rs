//! wd-comp as its users call it.

mod bad_input;
mod blocks;
mod data;
mod field_reports;
mod hardware;
mod limits;
mod other_tools;
mod parallel;
mod plugins;
mod reading;
mod replay;
mod streams;
mod vectors;
mod verification;
mod ways;
mod writing;
mod wrong_drivers;
