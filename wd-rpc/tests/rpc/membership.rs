//! Members that find and watch each other.

use std::{sync::mpsc, time::Duration};

use wd_rpc::{Endpoint, ErrorKind, Key, MemberState, Membership, MembershipBuilder, Network, Node};

use crate::rig::*;

fn quick() -> MembershipBuilder {
    Membership::builder().period(Duration::from_millis(20))
}

fn member_at(uri: &str, builder: MembershipBuilder) -> (Membership, Server) {
    let server = Server::at(Node::builder(), uri);
    (builder.start(&server.node).unwrap(), server)
}

fn state(observer: &Membership, uri: &str) -> Option<MemberState> {
    observer.members().iter().find(|it| it.uri.to_string() == uri).map(|member| member.state)
}

fn alive(observer: &Membership) -> usize {
    observer.members().iter().filter(|member| member.state == MemberState::Alive).count()
}

#[test]
fn members_join_through_any_other_leave_die_and_come_back() {
    let (uris, (sender, changes)) = ([(); 5].map(|()| new_uri()), mpsc::channel());
    let watching = quick().on_change(move |member| drop(sender.send(member.clone())));
    let mut members = vec![member_at(&uris[0], watching)];
    for pair in uris.windows(2) {
        members.push(member_at(&pair[1], quick()));
        members.last().unwrap().0.join([&pair[0]]).unwrap();
    }
    until(|| members.iter().all(|(member, _)| alive(member) == 5));
    let listed = client(Node::builder()).members(&members[2].1.endpoint, LONG).unwrap();
    assert!(uris.iter().all(|uri| listed.iter().any(|member| member.uri.to_string() == *uri)));

    members.pop().unwrap().0.leave();
    until(|| members.iter().all(|(member, _)| state(member, &uris[4]).is_none()));
    members.pop();
    until(|| members.iter().all(|(it, _)| state(it, &uris[3]) == Some(MemberState::Dead)));
    // It is given no seed, and the others find it.
    members.push(member_at(&uris[3], quick()));
    until(|| members.iter().all(|(member, _)| alive(member) == 4));

    let mut changes = std::iter::repeat_with(|| changes.recv_timeout(LONG).unwrap());
    for (index, state) in [(4, MemberState::Left), (3, MemberState::Dead), (3, MemberState::Alive)]
    {
        changes.find(|it| it.uri.to_string() == uris[index] && it.state == state);
    }
}

#[test]
fn one_list_of_seeds_serves_every_member() {
    let (uris, mut members) = ([(); 3].map(|()| new_uri()), Vec::new());
    for uri in &uris {
        members.push(member_at(uri, quick()));
        members.last().unwrap().0.join(&uris).unwrap();
    }
    until(|| members.iter().all(|(member, _)| alive(member) == 3));
}

#[test]
fn a_failure_to_join_names_its_cause() {
    let (uri, absent) = (new_uri(), new_uri());
    let (seed, server) = member_at(&uri, quick());
    let impatient = Network::builder().peer_timeout(Duration::from_millis(200)).build().unwrap();
    let (member, _server) = member_at(&new_uri(), quick().network(&impatient));
    fails(member.join([&absent]), ErrorKind::Unreachable, &absent);
    fails(member.join([""; 0]), ErrorKind::InvalidSetting, "seeds");

    let keyed = Network::builder().key(Key::new(&[1; 16]).unwrap()).build().unwrap();
    let (stranger, _server) = member_at(&new_uri(), quick().network(&keyed));
    fails(stranger.join([&uri]), ErrorKind::Unreachable, "key");
    let (hidden, _server) = member_at(&new_uri(), quick().advertise(&absent));
    fails(hidden.join([&uri]), ErrorKind::Unreachable, "cannot be called back");
    assert_eq!(seed.members().len(), 1);

    fails(quick().start(&server.node), ErrorKind::InvalidSetting, "already");
    fails(quick().start(&Node::builder().build().unwrap()), ErrorKind::InvalidSetting, "listen");
    fails(quick().period(Duration::ZERO).start(&server.node), ErrorKind::InvalidSetting, "period");
}

#[test]
fn members_are_not_counted_as_clients() {
    let uri = new_uri();
    let ((_seed, server), (member, _server)) =
        (member_at(&uri, quick()), member_at(&new_uri(), quick()));
    member.join([&uri]).unwrap();
    let context = client(Node::builder());
    round_trip(&context, &Endpoint::new(&uri).unwrap());
    assert_eq!(server.node.clients(), 1);
}
