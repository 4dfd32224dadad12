//! Fault injection. Tests that share this process use points of their own, and never turn the
//! switch off.

mod child;
mod environment;
mod file;
mod rules;

use wd_core::fault::{self, Point};

/// Which of the next visits fire, counting from 1.
fn firings(point: &Point, visits: u32) -> Vec<u32> {
    fault::enable();
    (1..=visits).filter(|_| point.fires().is_some()).collect()
}
