//! The `wd` command.

fn main() {}
