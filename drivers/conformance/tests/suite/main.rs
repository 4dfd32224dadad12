//! The suite passes good drivers, and catches each kind of bad one.

mod built_in;
mod plugins;
