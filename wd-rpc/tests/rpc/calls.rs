use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use fastrand::Rng;
use nix::poll::{PollFd, PollFlags, poll};
use wd_rpc::{Endpoint, ErrorKind, Node, Procedure};

use crate::rig::*;

fn every_way_from_many_threads(uri: &str) {
    let server = Server::at(node_for(uri), uri);
    let (context, endpoint) = (client(node_for(uri).credits(4)), &server.endpoint);
    let work = |seed| {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..60 {
            let mut input = vec![0; [0, 8, 16_342, rng.usize(..200_000)][rng.usize(..4)]];
            rng.fill(&mut input);
            let request = context.request(endpoint, ECHO, &input);
            let output = match rng.u8(..3) {
                0 => request.call(),
                1 => request.start().wait(),
                _ => {
                    let (done, result) = mpsc::channel();
                    request.submit(move |output| done.send(output).unwrap()).unwrap();
                    std::iter::repeat_with(|| context.poll(Duration::from_millis(1)))
                        .find_map(|_| result.try_recv().ok())
                        .unwrap()
                }
            };
            assert!(output.unwrap() == input, "seed {seed}");
        }
    };
    thread::scope(|scope| (0..4).for_each(|seed| drop(scope.spawn(move || work(seed)))));
}

#[test]
fn every_way_of_calling_works_from_many_threads() {
    every_way_from_many_threads(&new_uri());
}

#[test]
#[ignore = "needs libfabric"]
fn every_way_of_calling_works_over_fabric() {
    every_way_from_many_threads("tcp://127.0.0.1:0");
}

#[test]
#[ignore = "needs the QEMU guest"]
fn every_way_of_calling_works_on_verbs_in_guest() {
    every_way_from_many_threads(VERBS);
}

#[test]
fn a_future_needs_nobody_to_poll_the_context() {
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    let call = context.request(&server.endpoint, HOLD, &1).start();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let awaiting = thread::spawn(move || runtime.block_on(call));
    thread::sleep(SOON);
    server.next().1.send(&2);
    assert_eq!(awaiting.join().unwrap().unwrap(), 2);
}

#[test]
fn calls_beyond_the_credits_wait_in_order_within_a_bound() {
    let (server, context) =
        (Server::new(Node::builder()), client(Node::builder().credits(2).queue(3)));
    context.run_in_background().unwrap();
    let start = |number| context.request(&server.endpoint, HOLD, &number).start();
    let calls: Vec<_> = (0..5).map(start).collect();
    fails(start(5).wait(), ErrorKind::Limit, "waiting already");
    let [first, second] = [server.next(), server.next()];
    assert!(server.held.recv_timeout(SOON).is_err());
    assert!(calls[3].cancel());
    second.1.send(&second.0);
    for expected in [2, 4] {
        let (number, reply) = server.next();
        assert_eq!(number, expected);
        reply.send(&number);
    }
    first.1.send(&first.0);
    let results: Vec<_> =
        calls.into_iter().map(|call| call.wait().map_err(|error| error.kind())).collect();
    assert_eq!(results, [Ok(0), Ok(1), Ok(2), Err(ErrorKind::Cancelled), Ok(4)]);
}

#[test]
fn one_way_calls_all_arrive_in_order() {
    const NOTE: Procedure<u32, ()> = Procedure::new(2, 1, 0);
    let (server, context, seen) = (
        Server::new(Node::builder().calls_per_client(8)),
        client(Node::builder()),
        Arc::new(Mutex::new(Vec::new())),
    );
    let log = seen.clone();
    server.node.register(NOTE, move |number, _| log.lock().unwrap().push(number)).unwrap();
    (0..1000).for_each(|number| context.request(&server.endpoint, NOTE, &number).notify().unwrap());
    assert!(context.flush(LONG));
    assert!(seen.lock().unwrap().iter().copied().eq(0..1000));
}

#[test]
fn a_tag_picks_the_context_and_versions_can_be_asked_for() {
    let (server, context) = (Server::new(Node::builder().contexts(3)), client(Node::builder()));
    let tag = |version| Procedure::<(), u8>::new(9, version, 0);
    for version in [3, 1] {
        server
            .node
            .register(tag(version), |(), reply| {
                let tag = reply.context().tag();
                reply.send(&tag)
            })
            .unwrap();
    }
    fails(server.node.register(tag(1), |(), _| {}), ErrorKind::InvalidSetting, "0x09.1.0");
    let mut call = context.request(&server.endpoint.with_tag(2), tag(3), &()).start();
    assert!(call.wait_timeout(SOON).is_none());
    assert_eq!(server.node.context(2).poll(LONG), 1);
    assert_eq!(call.wait().unwrap(), 2);
    assert_eq!(context.versions(&server.endpoint, 9).unwrap(), [1, 3]);
    fails(context.call(&server.endpoint.with_tag(3), tag(1), &()), ErrorKind::Unreachable, "tag 3");
}

#[test]
fn a_handler_can_call_its_own_node_with_or_without_blocking() {
    const COUNT: Procedure<(String, u32), u32> = Procedure::new(2, 1, 0);
    let (server, context) = (Server::new(Node::builder()), client(Node::builder()));
    let count = |(uri, left): (String, u32), reply: wd_rpc::Reply<u32>| {
        let (context, endpoint) = (reply.context(), Endpoint::new(&uri).unwrap());
        let request = context.request(&endpoint, COUNT, &(uri, left.saturating_sub(1)));
        match left {
            0 => reply.send(&0),
            _ if left % 2 == 0 => reply.finish(request.call().map(|count| count + 1)),
            _ => _ = request.then(|count| reply.finish(count.map(|count| count + 1))).unwrap(),
        }
    };
    server.node.register(COUNT, count).unwrap();
    assert_eq!(
        context.call(&server.endpoint, COUNT, &(server.endpoint.uri().to_string(), 9)).unwrap(),
        9
    );
}

#[test]
fn callbacks_run_only_in_poll_and_a_panic_loses_no_other() {
    let (server, context, (done, results)) =
        (Server::new(Node::builder()), client(Node::builder()), mpsc::channel());
    for byte in 0..3 {
        let done = done.clone();
        let callback = move |output: wd_rpc::Result<Vec<u8>>| {
            assert_ne!(byte, 1, "on purpose");
            done.send(output.unwrap()[0]).unwrap();
        };
        context.request(&server.endpoint, ECHO, &vec![byte]).submit(callback).unwrap();
    }
    round_trip(&context, &server.endpoint);
    assert!(results.try_recv().is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| context.poll(LONG))).is_err());
    assert_eq!(context.poll(LONG), 1);
    assert!(results.try_iter().eq([0, 2]));
}

#[test]
fn the_descriptor_wakes_the_user_s_own_loop() {
    let (server, context, (done, results)) =
        (Server::new(Node::builder()), client(Node::builder()), mpsc::channel());
    context
        .request(&server.endpoint, HOLD, &1)
        .submit(move |output| done.send(output).unwrap())
        .unwrap();
    let answering = thread::spawn(move || {
        thread::sleep(SOON);
        server.next().1.send(&2);
        server.node
    });
    while context.poll(Duration::ZERO) == 0 {
        if let Some(fd) = context.arm() {
            assert_eq!(poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], 60_000_u16), Ok(1));
        }
    }
    assert_eq!(results.recv().unwrap().unwrap(), 2);
    answering.join().unwrap();
}

fn idle_clients_come_back_unnoticed(uri: &str) {
    const COUNT: Procedure<(), u32> = Procedure::new(2, 1, 0);
    let idle = Duration::from_millis(10);
    let (server, context) =
        (Server::at(Node::builder().idle_timeout(idle), uri), client(Node::builder()));
    let (count, mut rng) = (Mutex::new(0..), Rng::with_seed(1));
    server
        .node
        .register(COUNT, move |(), reply| reply.send(&count.lock().unwrap().next().unwrap()))
        .unwrap();
    for expected in 0..40 {
        assert_eq!(context.call(&server.endpoint, COUNT, &()).unwrap(), expected);
        let pause = Duration::from_micros(rng.u64(8_000..16_000));
        if rng.bool() { thread::sleep(pause) } else { assert_eq!(context.poll(pause), 0) }
    }
    assert!(!server.endpoint.is_dead());
}

#[test]
fn a_call_that_meets_an_idle_close_runs_exactly_once() {
    idle_clients_come_back_unnoticed(&new_uri());
}

#[test]
#[ignore = "needs libfabric"]
fn a_call_that_meets_an_idle_close_runs_exactly_once_over_fabric() {
    idle_clients_come_back_unnoticed("tcp://127.0.0.1:0");
}
