//! The fault points of calls.

use wd_core::fault::Point;

pub(crate) static CONNECT: Point = Point::new("rpc.connect", 1201);
pub(crate) static SEND: Point = Point::new("rpc.send", 1202);
pub(crate) static RECEIVE: Point = Point::new("rpc.receive", 1203);
pub(crate) static REPLY: Point = Point::new("rpc.reply", 1204);
pub(crate) static FORWARD: Point = Point::new("corpc.forward", 1211);
pub(crate) static REPORT: Point = Point::new("corpc.report", 1212);

/// Whether `point` fires. Gossip passes no point, or it would use up the firings that a rule counts.
#[inline(always)]
pub(crate) fn fires(point: &Point, is_gossip: impl FnOnce() -> bool) -> bool {
    wd_core::fault::is_enabled() && !is_gossip() && point.fires().is_some()
}
