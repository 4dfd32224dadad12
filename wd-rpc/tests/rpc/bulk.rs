use wd_rpc::{BulkHandle, ErrorKind, Node, Procedure, Region, Reply, Result, Source};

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
    let (server, context) = (Server::at(Node::builder(), uri), client(Node::builder()));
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

    let other = client(Node::builder());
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
