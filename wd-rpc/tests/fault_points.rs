//! The switch is process-wide, so the fault points have a process of their own.

#[path = "rpc/rig.rs"]
#[expect(dead_code)]
mod rig;

use rig::*;
use wd_core::fault::{self, Rule};
use wd_rpc::{ErrorKind, Node};

#[test]
fn each_point_fails_one_call() {
    fault::enable();
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    for (point, kind, timeout) in [
        ("rpc.connect", ErrorKind::Unreachable, LONG),
        ("rpc.send", ErrorKind::TimedOut, SOON),
        ("rpc.receive", ErrorKind::TimedOut, SOON),
        ("rpc.reply", ErrorKind::Unreachable, LONG),
    ] {
        fault::set(point, Rule::new().max_faults(1));
        fails(context.request(&server.endpoint, ECHO, &vec![1]).timeout(timeout).call(), kind, "");
        round_trip(&context, &server.endpoint);
        assert_eq!(fault::counts(point).firings, 1);
    }
}
