//! The switch is process-wide, so the fault points have a process of their own.

#[path = "rpc/rig.rs"]
#[expect(dead_code)]
mod rig;

use rig::*;
use wd_core::fault::{self, Rule};
use wd_rpc::{Collective, ErrorKind, Node};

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

    const COUNT: Collective<(), u32> = Collective::new(2, 1, 0, |a, b| a + b);
    server.node.register_collective(COUNT, |(), _| Ok(1)).unwrap();
    let ranks = vec![server.endpoint.clone(); 6];
    for point in ["corpc.forward", "corpc.report"] {
        fault::set(point, Rule::new().max_faults(1));
        let outcome = context.collective_to(&ranks, COUNT, &()).call().unwrap();
        assert_eq!((outcome.aggregate, outcome.failed.len()), (Some(5), 1), "{outcome:?}");
    }
}
