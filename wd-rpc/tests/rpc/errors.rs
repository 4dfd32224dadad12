use std::{sync::mpsc, time::Duration};

use wd_rpc::{Endpoint, Error, ErrorKind, Key, Network, Node, Procedure};

use crate::rig::*;

#[test]
fn each_way_to_fail_has_its_own_kind_and_the_server_stays_up() {
    const ODD: Procedure<u8, u8> = Procedure::new(2, 1, 0);
    let (server, context) =
        (Server::new(Node::builder().max_message(20_000)), client(Node::builder()));
    let odd = |way, reply: wd_rpc::Reply<u8>| match way {
        0 => drop(reply),
        1 => panic!("on purpose"),
        2 => reply.fail(Error::new(ErrorKind::Checksum, "two\nlines")),
        _ => reply.fail(Error::new(ErrorKind::TimedOut, "elsewhere")),
    };
    server.node.register(ODD, odd).unwrap();
    let endpoint = &server.endpoint;
    fails(context.call(endpoint, ODD, &0), ErrorKind::NoReply, "dropped");
    fails(context.call(endpoint, ODD, &1), ErrorKind::Panicked, "panicked");
    fails(context.call(endpoint, ODD, &2), ErrorKind::Checksum, "at the server: two lines");
    fails(context.call(endpoint, ODD, &3), ErrorKind::Callback, "timed out: elsewhere");
    fails(
        context.call(endpoint, Procedure::<u8, u8>::new(2, 2, 0), &0),
        ErrorKind::UnknownOpcode,
        "0x02.2.0",
    );
    fails(
        context.call(endpoint, Procedure::<[u8; 2], u8>::new(2, 1, 0), &[0; 2]),
        ErrorKind::Corrupt,
        "at the server",
    );
    fails(
        context.call(endpoint, Procedure::<Vec<u8>, u8>::new(1, 1, 0), &vec![1]),
        ErrorKind::Corrupt,
        "type",
    );
    fails(
        context.call(endpoint, ECHO, &vec![0; 100_000]),
        ErrorKind::Limit,
        "at the server: a message has 100003",
    );
    fails(
        context.call(endpoint, ECHO, &vec![0; 1 << 20]),
        ErrorKind::Limit,
        "max_message is 1048576",
    );
    round_trip(&context, endpoint);
    assert!(!endpoint.is_dead());
}

#[test]
fn a_timeout_counts_from_submission_and_a_late_reply_matches_nothing() {
    let (server, context) = (Server::new(Node::builder()), client(Node::builder().credits(1)));
    let request = |number| context.request(&server.endpoint, HOLD, &number);
    round_trip(&context, &server.endpoint);
    let first = request(1).timeout(10 * SOON).start();
    fails(request(2).timeout(SOON).call(), ErrorKind::TimedOut, "not yet sent");
    fails(first.wait(), ErrorKind::TimedOut, "did not answer");
    assert!(server.endpoint.is_dead());
    let third = request(3).start();
    let [(1, late), (3, due)] = [server.next(), server.next()] else {
        panic!("another call arrived")
    };
    assert!(late.time_left() < 10 * SOON && due.time_left() > LONG / 2);
    late.send(&1);
    due.send(&3);
    assert_eq!(third.wait().unwrap(), 3);
    assert!(!server.endpoint.is_dead());
}

#[test]
fn a_server_that_goes_is_unreachable_until_it_is_back() {
    let (uri, context) = (new_uri(), client(Node::builder()));
    let endpoint = Endpoint::new(&uri).unwrap();
    fails(context.call(&endpoint, HOLD, &1), ErrorKind::Unreachable, &uri);
    assert!(endpoint.is_dead());
    for _ in 0..2 {
        let server = Server::at(Node::builder(), &uri);
        round_trip(&context, &endpoint);
        let (call, held) = (context.request(&endpoint, HOLD, &1).start(), server.next());
        server.node.shut_down();
        fails(call.wait(), ErrorKind::Unreachable, "closed");
        assert!(endpoint.is_dead());
        held.1.send(&1);
    }
}

#[test]
fn aborting_and_shutting_down_complete_each_call_once() {
    let (server, node, (done, results)) = (
        Server::new(Node::builder()),
        Node::builder().credits(1).build().unwrap(),
        mpsc::channel(),
    );
    let context = node.context(0);
    let submit = || {
        let done = done.clone();
        context.request(&server.endpoint, HOLD, &1).submit(move |output| done.send(output).unwrap())
    };
    let ids = [(); 3].map(|()| submit().unwrap());
    assert!(context.cancel(ids[1]) && !context.cancel(ids[1]));
    assert_eq!(context.cancel_all(&server.endpoint), 2);
    assert_eq!(context.poll(Duration::ZERO), 3);
    submit().unwrap();
    node.shut_down();
    fails(submit(), ErrorKind::Cancelled, "shut down");
    assert!(
        results.try_iter().map(|output| output.unwrap_err().kind()).eq([ErrorKind::Cancelled; 4])
    );
}

#[test]
fn a_draining_server_finishes_what_it_has_and_takes_no_more() {
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    let (call, reply) = server.hold(&context);
    server.node.drain();
    fails(context.call(&server.endpoint, HOLD, &2), ErrorKind::Unreachable, "shutting down");
    fails(
        client(Node::builder()).call(&server.endpoint, HOLD, &2),
        ErrorKind::Unreachable,
        "nobody listens",
    );
    assert!(!server.node.context(0).flush(SOON));
    reply.send(&7);
    assert!(server.node.context(0).flush(LONG));
    drop(server);
    assert_eq!(call.wait().unwrap(), 7);
}

#[test]
fn a_server_bounds_its_clients_and_their_calls() {
    let idle = Duration::from_millis(200);
    let server = Server::new(Node::builder().max_clients(1).calls_per_client(1).idle_timeout(idle));
    let [first, second] = [(); 2].map(|()| client(Node::builder()));
    let (call, reply) = server.hold(&first);
    // That frees the credit, but not the server's place.
    call.cancel();
    fails(first.call(&server.endpoint, HOLD, &2), ErrorKind::Limit, "too many calls");
    fails(second.call(&server.endpoint, HOLD, &2), ErrorKind::Unreachable, "at most 1 clients");
    reply.send(&1);
    // The first is silent now, and loses its place.
    until(|| second.call(&server.endpoint, ECHO, &vec![]).is_ok());
}

#[test]
fn a_silent_client_keeps_neither_an_expired_call_s_connection_nor_its_bulk_one() {
    let server = Server::new(Node::builder().max_clients(1).idle_timeout(SOON));
    let (first, second) = (client(Node::builder().timeout(20 * SOON)), client(Node::builder()));
    let (peer, (_call, reply)) = (first.peer(&server.endpoint).unwrap(), server.hold(&first));
    until(|| {
        second.call(&server.endpoint, ECHO, &vec![]).is_ok()
            && second.peer(&server.endpoint).is_ok()
    });
    assert!(peer.wait_for_end().cause().contains("closed"));
    assert!(!server.node.context(0).flush(SOON));
    drop(reply);
    assert!(server.node.context(0).flush(LONG));
}

#[test]
fn a_value_that_nests_too_deeply_is_refused() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Chain(Option<Box<Chain>>);
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    server
        .node
        .register(Procedure::<(u32, Chain), ()>::new(2, 1, 0), |_, reply| reply.send(&()))
        .unwrap();
    let call = |depth| {
        context.call(
            &server.endpoint,
            Procedure::<_, ()>::new(2, 1, 0),
            &[vec![1_u8; depth], vec![0]].concat(),
        )
    };
    call(50).unwrap();
    fails(call(900_000), ErrorKind::Corrupt, "nests too deeply");
}

#[test]
fn every_call_needs_the_key() {
    let keyed = |key: &[u8]| {
        Node::builder().network(&Network::builder().key(Key::new(key).unwrap()).build().unwrap())
    };
    let server = Server::new(keyed(&[1; 16]));
    for (stranger, cause) in [(Node::builder(), "--key-file"), (keyed(&[2; 16]), "keys differ")] {
        let stranger = client(stranger);
        fails(stranger.call(&server.endpoint, HOLD, &1), ErrorKind::Unreachable, cause);
        fails(stranger.peer(&server.endpoint), ErrorKind::Unreachable, cause);
    }
    round_trip(&client(keyed(&[1; 16])), &server.endpoint);
    assert!(server.held.try_recv().is_err());
}

/// The bytes also hold version 1 of the protocol still.
#[test]
fn a_client_that_breaks_the_protocol_is_cut_off_alone() {
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    const WELCOME: &[u8] = &[6, 0x80, 2, 0];
    let talk = |messages: &[&[u8]]| {
        let purpose = [&b"rpc\0"[..], &[7; 16], &[0]].concat();
        let mut link =
            Network::new().unwrap().open(&server.endpoint.uri().to_string(), &purpose).unwrap();
        messages.iter().for_each(|message| assert!(link.send(message).unwrap()));
        link.flush().unwrap();
        let mut answer = None;
        until(|| {
            let mut keep = |event: wd_copy::link::Event<'_>| {
                if let wd_copy::link::Event::Message(bytes) = event
                    && bytes != WELCOME
                {
                    answer = Some(bytes.to_vec());
                }
            };
            link.poll(&mut keep).is_err() || answer.is_some()
        });
        answer
    };
    let begun: &[u8] = &[1, 0, 5, 1, 1, 0, 0, 0xff, 0xff, 3, 3, 2, 8];
    assert_eq!(talk(&[begun, &[0, 3, 9]]).unwrap(), [2, 0, 5, 3, 2, 8, 9]);
    let lies: [&[&[u8]]; 5] =
        [&[&[99]], &[&[0, 1, 1]], &[begun, begun], &[begun, &[0, 3, 9, 9]], &[&[2, 0, 5, 0]]];
    for lie in lies {
        assert_eq!(talk(lie), None);
        round_trip(&context, &server.endpoint);
    }
}

#[test]
fn a_client_of_a_later_version_is_told_so() {
    let server = Server::new(Node::builder());
    let uri = server.endpoint.uri().to_string();
    let (mut link, mut heard) = (Network::new().unwrap().open(&uri, b"rpc\x02").unwrap(), vec![]);
    until(|| {
        let mut keep = |event: wd_copy::link::Event<'_>| {
            if let wd_copy::link::Event::Message(bytes) = event {
                heard.extend_from_slice(bytes);
            }
        };
        link.poll(&mut keep).is_err()
    });
    assert!(heard[0] == 5 && String::from_utf8_lossy(&heard).contains("version 1"), "{heard:?}");
}

#[test]
fn bad_settings_name_the_cause() {
    for (builder, cause) in [
        (Node::builder().contexts(257), "contexts"),
        (Node::builder().credits(0), "credits"),
        (Node::builder().max_message(65 << 20), "max_message"),
        (Node::builder().timeout(Duration::ZERO), "timeout"),
        (Node::builder().listen("nowhere"), "\"nowhere\""),
    ] {
        fails(builder.build(), ErrorKind::InvalidSetting, cause);
    }
}
