//! wd-comp as its users call it.

mod bad_input;
mod blocks;
mod closing;
mod content_size;
mod data;
mod endings;
mod field_reports;
mod hardware;
mod history;
mod limits;
mod other_tools;
mod parallel;
mod plugins;
mod reading;
mod replay;
mod reserved_codes;
mod shapes;
mod sizes;
mod spreading;
mod streams;
mod vectors;
mod verification;
mod ways;
mod writing;
mod wrong_drivers;
