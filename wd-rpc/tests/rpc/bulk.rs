use std::sync::{Arc, mpsc};

use wd_copy::drivers::Shm;
use wd_core::link::{Audience, Transport};
use wd_rpc::{
    BulkHandle, Caller, Context, Endpoint, ErrorKind, Node, Procedure, Region, Reply, Result,
    Source,
};

use crate::rig::*;

/// Gets all but the first byte, and puts it back reversed.
const REVERSE: Procedure<(BulkHandle, BulkHandle, usize), ()> = Procedure::new(2, 1, 0);

fn reverse((from, to, len): (BulkHandle, BulkHandle, usize), reply: &Reply<()>) -> Result<()> {
    let mut got = reply.caller().get(from, 1.., Region::new(len - 1)?)?.wait();
    got.result?;
    got.regions[0].reverse();
    let source = Source::from(got.regions.remove(0)).timeout(reply.time_left());
    reply.caller().put(to, source)?.wait().result.map(drop)
}

fn get_and_put(uri: &str) {
    let (server, context) = (Server::at(node_for(uri), uri), client(node_for(uri)));
    server
        .node
        .register(REVERSE, |input, reply| {
            let result = reverse(input, &reply);
            reply.finish(result)
        })
        .unwrap();
    let mut data = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut data);
    let (from, exposure) = context.bulk_source(&server.endpoint, data.clone()).unwrap();
    let (to, put) =
        context.bulk_destination(&server.endpoint, Region::from(vec![0; data.len() - 1])).unwrap();
    let input = (from, to, data.len());

    let other = client(node_for(uri));
    fails(
        other.call(&server.endpoint, REVERSE, &input),
        ErrorKind::Unavailable,
        "no bulk connection",
    );
    other.peer(&server.endpoint).unwrap();
    fails(
        other.call(&server.endpoint, REVERSE, &input),
        ErrorKind::InvalidSetting,
        "nothing is exposed",
    );

    context.call(&server.endpoint, REVERSE, &input).unwrap();
    assert!(put.wait().regions[0].iter().eq(data[1..].iter().rev()));
    drop(exposure);
    fails(
        context.call(&server.endpoint, REVERSE, &input),
        ErrorKind::InvalidSetting,
        "nothing is exposed",
    );
}

#[test]
fn a_handler_gets_and_puts_its_own_caller_s_memory_only() {
    get_and_put(&new_uri());
}

#[test]
#[ignore = "needs libfabric"]
fn a_handler_gets_and_puts_over_fabric() {
    get_and_put("tcp://127.0.0.1:0");
}

#[test]
#[ignore = "needs the QEMU guest"]
fn a_handler_gets_and_puts_on_verbs_in_guest() {
    get_and_put(VERBS);
}

#[test]
fn a_client_lets_go_of_its_connections_to_servers_that_have_gone() {
    let (lasting, context) = (Server::new(Node::builder()), client(Node::builder()));
    let live = context.peer(&lasting.endpoint).unwrap();
    let dead = Vec::from_iter((0..12).map(|_| {
        let server = Server::new(Node::builder());
        let peer = context.peer(&server.endpoint).unwrap();
        drop(server);
        peer.wait_for_end();
        peer
    }));
    assert!(dead.iter().filter(|peer| peer.is_shared()).count() <= 2);
    assert!(live.is_shared());
}

#[test]
fn a_server_that_is_down_costs_the_caller_no_memory() {
    let (nobody, context) = (Endpoint::new(&new_uri()).unwrap(), client(Node::builder()));
    let regions = vec![Region::from(vec![1; 10]), Region::from(vec![2; 20])];
    let refused = context.bulk_destination(&nobody, regions).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unreachable);
    assert!(*refused.regions[0] == [1; 10] && *refused.regions[1] == [2; 20]);

    let mut kept = Arc::new(Region::from(vec![3; 30]));
    assert!(context.bulk_source(&nobody, kept.clone()).is_err());
    assert!(Arc::get_mut(&mut kept).is_some());
}

/// How `server`'s handlers see `context`.
fn as_caller(server: &Server, context: &Context) -> Caller {
    const MEET: Procedure<(), ()> = Procedure::new(2, 1, 1);
    let (tell, told) = mpsc::channel();
    let handler = move |(), reply: Reply<()>| {
        tell.send(reply.caller().clone()).unwrap();
        reply.send(&());
    };
    server.node.register(MEET, handler).unwrap();
    context.call(&server.endpoint, MEET, &()).unwrap();
    told.recv().unwrap()
}

#[test]
fn a_caller_with_no_bulk_connection_costs_the_handler_no_memory() {
    let server = Server::new(Node::builder());
    let (handle, _exposure) =
        client(Node::builder()).bulk_source(&server.endpoint, vec![1]).unwrap();
    let caller = as_caller(&server, &client(Node::builder()));
    let refused = caller.get(handle, .., Region::from(vec![4; 40])).unwrap_err();
    assert!(refused.kind() == ErrorKind::Unavailable && *refused.regions[0] == [4; 40]);

    let mut kept = Arc::new(Region::from(vec![5; 50]));
    assert!(caller.put(handle, kept.clone()).is_err());
    assert!(Arc::get_mut(&mut kept).is_some());
}

#[test]
fn transfers_on_a_connection_that_has_ended_hand_their_memory_back() {
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    let room = || Region::from(vec![6; 60]);
    let peer = context.peer(&server.endpoint).unwrap();
    let (_, posted) = context.bulk_destination(&server.endpoint, room()).unwrap();
    drop(server);
    peer.wait_for_end();
    for transfer in [posted, peer.receive(1, room()), peer.pull(1, .., room())] {
        let finished = transfer.wait();
        assert!(finished.result.is_err() && *finished.regions[0] == [6; 60]);
    }
    let mut kept = Arc::new(room());
    assert!(peer.send(1, kept.clone()).wait().result.is_err());
    assert!(Arc::get_mut(&mut kept).is_some());
}

#[test]
fn a_put_into_a_destination_that_is_used_or_given_up_fails_with_no_timeout() {
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    let post = || context.bulk_destination(&server.endpoint, Region::from(vec![0; 3])).unwrap();
    let ((used, transfer), (given_up, _)) = (post(), post());
    let caller = as_caller(&server, &context);
    let put = caller.put(used, vec![7; 3]).unwrap();
    assert_eq!(*transfer.wait().regions[0], [7; 3]);
    put.wait().result.unwrap();
    for handle in [used, given_up] {
        let finished = caller.put(handle, vec![8; 3]).unwrap().wait_timeout(LONG).unwrap();
        fails(finished.result, ErrorKind::Cancelled, "given up");
    }
    assert!(context.peer(&server.endpoint).unwrap().failure().is_none());
}

#[test]
fn a_transfer_s_timeout_covers_a_server_that_does_not_answer() {
    // It takes connections into its backlog, and never greets them.
    let name = new_uri();
    let _silent = Shm::default().listen(&name.parse().unwrap(), Audience::Local).unwrap();
    let (context, endpoint) = (client(Node::builder()), Endpoint::new(&name).unwrap());
    let limit = std::time::Duration::from_millis(50);
    for _ in 0..2 {
        let source = Source::from(vec![1]).timeout(limit);
        fails(context.bulk_source(&endpoint, source), ErrorKind::TimedOut, "bulk connection");
    }
    let destination = wd_rpc::Destination::from(Region::from(vec![0; 9])).timeout(limit);
    let refused = context.bulk_destination(&endpoint, destination).unwrap_err();
    assert_eq!((refused.error.kind(), refused.regions.len()), (ErrorKind::TimedOut, 1));
}

#[test]
fn handles_from_before_a_server_s_restart_fail_as_unavailable() {
    let (uri, context) = (new_uri(), client(Node::builder()));
    let (server, room) = (Server::at(Node::builder(), &uri), || Region::from(vec![0; 3]));
    let (old_source, _exposure) = context.bulk_source(&server.endpoint, vec![1; 3]).unwrap();
    let (old_destination, posted) = context.bulk_destination(&server.endpoint, room()).unwrap();
    drop(server);
    assert!(posted.wait().result.is_err());

    let server = Server::at(Node::builder(), &uri);
    let (new_source, _exposure) = context.bulk_source(&server.endpoint, vec![2; 3]).unwrap();
    let caller = as_caller(&server, &context);
    let get = |handle| caller.get(handle, .., room()).unwrap().wait();
    let put = caller.put(old_destination, vec![3; 3]).unwrap().wait();
    for finished in [get(old_source), put] {
        fails(finished.result, ErrorKind::Unavailable, "a connection that has ended");
    }
    assert_eq!(*get(new_source).regions[0], [2; 3]);
}
