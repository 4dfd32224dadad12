//! The cases that take long or much memory. `.ci/full limits` runs them.

mod full;
mod tenfold;
