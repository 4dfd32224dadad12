//! A client that follows a group, and one whose servers are not all there.

use std::time::Duration;

use futures_executor::block_on;
use wd_comp::{Codec, Engine, ErrorKind, Format, Preference, policy};
use wd_remote::{Network, Remote, Server, ServerBuilder};

use crate::rig::*;

fn start(builder: ServerBuilder, uri: &str, seed: Option<&Server>) -> Server {
    let server = builder.listen(uri).build().unwrap();
    seed.iter().for_each(|seed| server.membership().join([seed.uri().to_string()]).unwrap());
    server
}

fn codec(remote: Remote) -> Codec {
    let engine = Engine::builder().policy(policy::RoundRobin).hang_timeout(TIMEOUT).driver(remote);
    let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
    gzip.engine(&engine.build().unwrap()).build().unwrap()
}

fn requests(server: &Server) -> u64 {
    server.engine().stats().by_driver().iter().map(|(_, totals)| totals.requests).sum()
}

/// Every request must succeed meanwhile.
#[track_caller]
fn works_until_used(gzip: &Codec, server: &Server) {
    wait_until(|| {
        block_on(gzip.submit(page(1000))).result.unwrap();
        requests(server) > 0
    });
}

#[test]
fn a_client_follows_its_group_beyond_its_seed() {
    let (uris, network) = ([(); 4].map(|()| new_uri()), Network::new().unwrap());
    let seed = start(plain(), &uris[0], None);
    let gzip = codec(Remote::follow(&network, [&uris[3], &uris[0]]).unwrap());
    works_until_used(&gzip, &seed);
    let second = start(plain(), &uris[1], Some(&seed));
    works_until_used(&gzip, &second);

    assert!(seed.drain(TIMEOUT));
    drop(seed);
    let third = start(plain(), &uris[2], Some(&second));
    works_until_used(&gzip, &third);
    drop(second);
    let second = start(plain(), &uris[1], Some(&third));
    works_until_used(&gzip, &second);

    let stats = gzip.engine().stats();
    let servers = stats.by_server();
    assert!(servers.iter().map(|(name, _)| name).eq(&uris[..3]), "{servers:?}");
    assert!(servers.iter().all(|(_, totals)| totals.requests > 0), "{servers:?}");
}

#[test]
fn a_client_outlives_its_whole_group() {
    let uri = new_uri();
    let server = start(plain(), &uri, None);
    let remote = Remote::follow(&Network::new().unwrap(), [&uri]).unwrap();
    let gzip = codec(remote.clone());
    drop(server);
    wait_until(|| !remote.failures().is_empty());
    let error = gzip.compress(b"hello").unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains(&uri), "{error}");
    let _server = start(plain(), &uri, None);
    wait_until(|| gzip.compress(b"hello").is_ok());
}

#[test]
fn a_newcomer_gets_only_what_it_offers() {
    let seed = start(plain(), &new_uri(), None);
    let gzip = codec(Remote::follow(&Network::new().unwrap(), [seed.uri().to_string()]).unwrap());
    let small = start(plain().max_input(2000), &new_uri(), Some(&seed));
    works_until_used(&gzip, &small);
    for _ in 0..4 {
        block_on(gzip.submit(page(3000))).result.unwrap();
    }
}

#[test]
fn a_server_that_is_absent_at_the_start_is_used_when_it_comes() {
    let (uris, network) = ([(); 2].map(|()| new_uri()), Network::new().unwrap());
    let error = Remote::connect(&network, &uris).unwrap_err();
    assert!(uris.iter().all(|uri| error.cause().contains(uri)), "{error}");
    assert_eq!(Remote::follow(&network, &uris).unwrap_err().kind(), ErrorKind::Unreachable);

    let present = start(plain(), &uris[1], None);
    let remote = Remote::connect(&network, &uris).unwrap();
    assert!(matches!(&remote.failures()[..], [only] if only.cause().contains(&uris[0])));
    let gzip = codec(remote);
    works_until_used(&gzip, &present);
    works_until_used(&gzip, &start(plain(), &uris[0], None));
}

#[test]
fn metrics_show_requests_that_wait() {
    let (device, builder) = held(1);
    let server = start(builder.depth(1), &new_uri(), None);
    let gzip = client(&[&server], Preference::RequireHardware);
    let pending = [(); 3].map(|()| gzip.submit(page(1000)));
    let has = |line: &str| server.metrics().lines().any(|it| it == line);
    wait_until(|| has("wd_server_requests_in_flight 3") && has("wd_server_queue_depth 2"));
    assert!(has("wd_server_clients 1") && has("wd_server_request_latency_seconds_count 0"));
    std::thread::sleep(Duration::from_millis(2));
    device.is_held.store(false, std::sync::atomic::Ordering::SeqCst);
    pending.into_iter().for_each(|pending| _ = block_on(pending).result.unwrap());
    assert!(has("wd_server_queue_depth 0") && has("wd_server_request_latency_seconds_count 3"));
    assert!(has("wd_server_request_latency_seconds_bucket{le=\"0.001\"} 0"));
}

mod heavy {
    use super::*;

    #[test]
    #[ignore = "runs 65 servers"]
    fn a_newcomer_takes_the_place_of_a_server_that_has_gone() {
        let seed = start(plain(), &new_uri(), None);
        let member = |_| start(Server::builder(seed.engine()), &new_uri(), Some(&seed));
        let mut others = Vec::from_iter((1..64).map(member));
        let gzip =
            codec(Remote::follow(&Network::new().unwrap(), [seed.uri().to_string()]).unwrap());
        // So that each place has a queue open when it changes hands.
        wait_until(|| {
            block_on(gzip.submit(page(1000))).result.unwrap();
            gzip.engine().stats().by_server().iter().all(|(_, totals)| totals.requests > 0)
        });
        let gone = others.pop().unwrap();
        assert!(gone.drain(TIMEOUT));
        let newcomer = start(plain(), &new_uri(), Some(&seed));
        works_until_used(&gzip, &newcomer);
        let stats = gzip.engine().stats();
        let is_listed =
            |it: &Server| stats.by_server().iter().any(|(name, _)| *name == it.uri().to_string());
        assert_eq!(
            (stats.by_server().len(), is_listed(&newcomer), is_listed(&gone)),
            (64, true, false)
        );
    }
}
