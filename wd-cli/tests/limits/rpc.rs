//! Nodes, groups, collectives and servers.

use std::{fs, sync::OnceLock, time::Duration};

use wd_comp::{Codec, Format, Preference};
use wd_core::Result;
use wd_remote::{Remote, Server, ServerBuilder};
use wd_rpc::{Collective, CollectiveRequest, Group, Network, Node, Procedure, Region, Tree};

use crate::{
    caps::{Caps, SMALL},
    rig::*,
    sandbox::{Sandbox, text},
};

/// Adds up the lengths of the payload that the members got.
pub const MEASURE: Collective<(), usize> = Collective::new(2, 1, 0, |a, b| a + b);

pub fn group_of(size: usize) -> (Group, Vec<Node>) {
    let group = Group::new("limits").unwrap();
    let members = Vec::from_iter((0..size as u32).map(|rank| {
        let (node, endpoint) = echo_server(Node::builder()).unwrap();
        node.register_collective(MEASURE, |(), call| Ok(call.payload().map_or(0, <[u8]>::len)))
            .unwrap();
        group.add(rank, &endpoint.uri().to_string()).unwrap();
        node
    }));
    (group, members)
}

/// A codec that only `server` works for.
pub fn client_of(server: &Server) -> Result<Codec> {
    let remote = Remote::connect(&Network::new()?, [server.uri().to_string()])?;
    let gzip = Codec::builder(Format::Gzip).level(1).preference(Preference::RequireHardware);
    gzip.engine(&engine().hang_timeout(AGES[0]).driver(remote).build()?).build()
}

#[test]
fn node_counts() {
    SMALL.run(|| {
        let (taken, refused, node) = ([1, 256], [0, 257, usize::MAX], Node::builder);
        bounded("contexts must be from 1 to 256", &taken, &refused, |n| {
            echo(node().contexts(n), 1)
        });
        bounded("credits must be from 1 to 256", &taken, &refused, |n| echo(node().credits(n), 1));
        bounded("max_clients", &[1, usize::MAX], &[0], |n| echo(node().max_clients(n), 1));
        bounded("calls_per_client", &[1, usize::MAX], &[0], |n| {
            echo(node().calls_per_client(n), 1)
        });
        bounded("queue", &[0, usize::MAX], &[], |n| echo(node().queue(n), 1));
    });
}

#[test]
fn node_times() {
    SMALL.run(|| {
        bounded("timeout", &AGES, &[Duration::ZERO], |time| echo(Node::builder().timeout(time), 1));
        let too_short = Duration::from_millis(10) - NANOSECOND;
        bounded("10 ms", &AGES, &[too_short], |time| echo(Node::builder().idle_timeout(time), 1));
        bounded("spin", &AGES, &[], |time| echo(Node::builder().spin(time), 1));
    });
}

#[test]
fn message_length() {
    SMALL.run(|| {
        let refused = [0, KIB - 1, 64 * MIB + 1, usize::MAX];
        bounded("1 KiB to 64 MiB", &[KIB, 64 * MIB], &refused, |n| {
            echo(Node::builder().max_message(n), 1)
        });
        // The text's length takes three bytes.
        bounded("max_message", &[MIB], &[MIB + 1, 64 * MIB], |len| echo(Node::builder(), len - 3));
    });
}

#[test]
fn calls_that_wait_for_a_credit() {
    SMALL.run(|| {
        // An early answer would free a place.
        const HELD: Procedure<(), ()> = Procedure::new(3, 1, 0);
        static RELEASED: OnceLock<()> = OnceLock::new();
        let (server, endpoint) = echo_server(Node::builder()).unwrap();
        server.register(HELD, |(), reply| reply.send(RELEASED.wait())).unwrap();
        let client = Node::builder().build().unwrap().context(0);
        let submit = |_| client.request(&endpoint, HELD, &()).submit(Result::unwrap).map(drop);
        bounded("4096 calls", &[(); 32 + 4096], &[()], submit);
        RELEASED.set(()).unwrap();
        let mut answered = 0;
        while answered < 32 + 4096 {
            answered += client.poll(AGES[1]);
        }
        assert!(client.flush(AGES[1]));
    });
}

#[test]
fn groups() {
    SMALL.run(|| {
        bounded("63", &[1, 63], &[0, 64, MIB], |len| Group::new(&"g".repeat(len)).map(drop));
        let group = Group::new("g").unwrap();
        group.set_version(u64::MAX);
        group.add(u32::MAX, "shm://last").unwrap();
        assert_eq!((group.ranks(), group.version()), (vec![u32::MAX], 0));
    });
}

#[test]
fn attach_file() {
    SMALL.run(|| {
        let dir = Sandbox::new();
        let read = |size: u64, len: usize| {
            let text = format!("name g\nsize {size}\nself\n0 shm://a\n");
            fs::write(dir.path("g"), text.clone() + &" ".repeat(len - text.len())).unwrap();
            Group::from_attach_file(dir.path("g")).map(|group| assert_eq!(group.ranks(), [0]))
        };
        bounded("16 MiB", &[16 * MIB], &[16 * MIB + 1], |len| read(1, len));
        bounded("size", &[u32::MAX.into()], &[u64::MAX], |size| read(size, 100));
        bounded("16 MiB", &[], &["/dev/zero"], |path| Group::from_attach_file(path).map(drop));
    });
}

#[test]
fn collectives() {
    // The payload is never touched.
    Caps { mib: 512, ..SMALL }.run(|| {
        let ((group, _members), client) =
            (group_of(3), Node::builder().build().unwrap().context(0));
        let request = || client.collective(&group, MEASURE, &());
        let call = |request: CollectiveRequest<_>| {
            request.call().map(|outcome| assert_eq!(outcome.answered, [0, 1, 2]))
        };
        for tree in [Tree::Kary, Tree::Knomial] {
            bounded("2 to 64", &[2, 64], &[0, 1, 65, !0], |k| call(request().tree(tree(k))));
        }
        bounded("timeout", &AGES, &[], |time| call(request().timeout(time)));
        bounded("256 MiB", &[], &[256 * MIB + 1], |len| {
            call(request().payload(Region::from(vec![0; len])))
        });
    });
}

#[test]
fn server_settings() {
    Caps { mib: 512, ..SMALL }.run(|| {
        let (engine, plain) = (engine().build().unwrap(), text(40_000));
        let works = |set: fn(ServerBuilder, usize) -> ServerBuilder| {
            let (engine, plain) = (&engine, &plain);
            move |value| {
                let server = set(Server::builder(engine), value).listen(&new_uri()).build()?;
                let gzip = client_of(&server)?;
                assert!(
                    gzip.decompress(&gzip.compress(plain)?)? == *plain && server.drain(AGES[1])
                );
                Ok(())
            }
        };
        let (taken, refused) = ([plain.len(), 1 << 30], [0, (1 << 30) + 1, usize::MAX]);
        bounded("1 GiB", &taken, &refused, works(ServerBuilder::max_input));
        bounded("1 GiB", &taken, &refused, works(ServerBuilder::max_output));
        bounded("39999", &[], &[plain.len() - 1], works(ServerBuilder::max_input));
        bounded("max_output", &[], &[plain.len() - 1], works(ServerBuilder::max_output));
        bounded("client_memory", &[usize::MAX], &[0, 1], works(ServerBuilder::client_memory));
        bounded("memory", &[usize::MAX], &[0, 1], works(ServerBuilder::memory));
        bounded("client_queue", &[1, usize::MAX], &[0], works(ServerBuilder::client_queue));
        bounded("depth", &[1, usize::MAX], &[0], works(ServerBuilder::depth));
    });
}
