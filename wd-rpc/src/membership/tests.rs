//! Peers that are wrong.

use std::{process, time::Duration};

use wd_copy::{Key, Network};
use wd_core::ErrorKind;

use super::{
    Membership,
    swim::{Origin, Swim},
    table::{Table, UriTable},
    wire::*,
};
use crate::{Context, Endpoint, Node, Procedure};

const ALIVE: Record = Record { incarnation: 1, status: Status::Alive };
const TIMEOUT: Duration = Duration::from_secs(60);

fn network(key: u8) -> Network {
    Network::builder().key(Key::new(&[key; 16]).unwrap()).build().unwrap()
}

fn client(key: u8) -> Context {
    Node::builder().network(&network(key)).build().unwrap().context(0)
}

fn server(name: &str, network: &Network) -> (Node, Endpoint) {
    let uri = format!("shm://swim-{name}-{}", process::id());
    let node = Node::builder().network(network).listen(&uri).build().unwrap();
    node.context(0).run_in_background().unwrap();
    (node, Endpoint::new(&uri).unwrap())
}

fn ping(to: &Endpoint, member: &str) -> (String, Gossip<String>) {
    let sender = Update { member: member.into(), record: ALIVE };
    (to.uri().to_string(), Gossip { sender, live_count: 0, updates: Default::default() })
}

#[test]
fn gossip_needs_the_key_and_the_control_key_if_there_is_one() {
    let keys = Network::builder().key(Key::new(&[1; 16]).unwrap());
    let keys = keys.control_key(Key::new(&[2; 16]).unwrap()).build().unwrap();
    let (node, endpoint) = server("keys", &keys);
    let membership = Membership::builder().start(&node).unwrap();
    let input = ping(&endpoint, &format!("{}-other", endpoint.uri()));
    assert_eq!(client(3).call(&endpoint, PING, &input).unwrap_err().kind(), ErrorKind::Unreachable);
    assert!(client(1).call(&endpoint, PING, &input).unwrap_err().cause().contains("control key"));
    assert_eq!(client(1).members(&endpoint, TIMEOUT).unwrap().len(), 1);
    assert!(membership.agent.threads.get().is_none(), "a refusal has started threads");
    client(2).call(&endpoint, PING, &input).unwrap();
    assert_eq!(membership.members().len(), 2);
}

#[test]
fn malformed_gossip_changes_nothing() {
    let (node, endpoint) = server("malformed", &network(1));
    let (membership, client) = (Membership::builder().start(&node).unwrap(), client(1));
    let good = ping(&endpoint, &format!("{}-other", endpoint.uri()));
    for member in ["", "SHM://a", "shm://a\nb", "shm://a/", &"shm://a".repeat(100_000)] {
        let mut input = good.clone();
        input.1.updates[7] = Some(Update { member: member.into(), record: ALIVE });
        for input in [input, ping(&endpoint, member), (member.into(), good.1.clone())] {
            let error = client.call(&endpoint, PING, &input).unwrap_err();
            assert!(error.kind() == ErrorKind::Corrupt && error.cause().len() < 100, "{error}");
        }
    }
    let too_many = Procedure::<_, ()>::new(BASE, 1, 0);
    let input = (good.clone(), vec![Some(good.1.sender.clone()); 1000]);
    assert_eq!(client.call(&endpoint, too_many, &input).unwrap_err().kind(), ErrorKind::Corrupt);
    let mut random = fastrand::Rng::with_seed(5);
    for index in (0..3).cycle().take(600) {
        let noise: [u8; 32] = std::array::from_fn(|_| random.u8(..4) << random.u8(..7));
        let refusal = client.call(&endpoint, Procedure::<_, ()>::new(BASE, 1, index), &noise);
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Corrupt);
    }
    assert!(client.call(&endpoint, LIST, &u32::MAX).unwrap().updates.is_empty());
    assert_eq!(membership.members().len(), 1);
    assert!(membership.agent.threads.get().is_none(), "a refusal has started threads");
}

#[test]
fn a_list_without_end_is_refused() {
    for len in [0, MAX_PAGE_LEN, MAX_PAGE_LEN + 1] {
        let (node, endpoint) = server(&format!("endless-{len}"), &network(1));
        let updates = vec![Update { member: endpoint.uri().to_string(), record: ALIVE }; len];
        let page = Page { updates, has_more: true };
        node.register(LIST, move |_, reply| reply.send(&page)).unwrap();
        assert_eq!(client(1).members(&endpoint, TIMEOUT).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}

#[test]
fn a_full_group_is_listed_in_pages_and_forgets_the_gone_first() {
    let (node, endpoint) = server("full", &network(1));
    let membership = Membership::builder().start(&node).unwrap();
    let add = |index: usize, status| {
        let update = Update { member: format!("shm://{index}"), record: ALIVE.with(status) };
        membership.agent.swim.lock().merge(update, Origin::FirstList);
    };
    (0..10).for_each(|index| add(index, Status::Dead));
    (10..MAX_MEMBERS + 4).for_each(|index| add(index, Status::Alive));
    let listed = client(1).members(&endpoint, TIMEOUT).unwrap();
    assert_eq!(listed.iter().filter(|member| !member.is_live()).count(), 5);
    assert!(listed.len() == MAX_MEMBERS && listed == membership.members());
    (MAX_MEMBERS + 4..MAX_MEMBERS + 100).for_each(|index| add(index, Status::Alive));
    assert_eq!(membership.members().len(), MAX_MEMBERS);
}

#[test]
fn the_dead_are_forgotten_after_a_day() {
    let mut swim = Swim::new("shm://a".to_owned(), 1, UriTable::default(), fastrand::Rng::new());
    let update = Update { member: "shm://b".to_owned(), record: ALIVE.with(Status::Dead) };
    swim.merge(update.clone(), Origin::FirstList);
    let ticks = (0..1_000_000).take_while(|_| {
        swim.tick();
        swim.table.get(&update.member).is_some()
    });
    assert_eq!(ticks.count() / 36_000, 24);
    swim.merge(update, Origin::List);
    assert_eq!(swim.list(0).count(), 1);
}
