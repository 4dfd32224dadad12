//! The largest limits, filled.

use std::{
    fmt::Write,
    pin::pin,
    sync::{Arc, RwLock},
    task::{Context, Poll, Waker},
    time::Duration,
};

use wd_comp::{Codec, Format, Preference};
use wd_copy::Network;
use wd_driver_sim::Model;
use wd_remote::Server;
use wd_rpc::{Collective, ErrorKind, Group, Node, Region};

use crate::{
    caps::Caps,
    rig::*,
    rpc::{MEASURE, client_of, group_of},
    sandbox::{Sandbox, text},
};

const fn caps(mib: usize) -> Caps {
    Caps { mib, cpu_seconds: 60 }
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_channel_of_65536() {
    caps(256).run(|| {
        let mut channel = codec(Format::Gzip).build().unwrap().channel(65_536).unwrap();
        (0..65_536).for_each(|tag| channel.submit(page(tag)).unwrap());
        assert!(channel.submit(page(0)).is_err());
        drain(&mut channel, 65_536);
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_raw_lz4_block_of_2_gb() {
    caps(4608).run(|| {
        let (block, mut plain) = (codec(Format::Lz4Block).build().unwrap(), vec![0; 0x7e00_0000]);
        *plain.last_mut().unwrap() = 1;
        let packed = block.compress(&plain).unwrap();
        assert!(block.decompress(&packed).unwrap() == plain);
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn chunks_of_64_mib() {
    caps(1536).run(|| {
        let network = Network::builder().chunk_size(64 * MIB).build().unwrap();
        transfer(&connect(&network, &mut network.listen(&new_uri()).unwrap()), 200 * MIB).unwrap();
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_message_of_64_mib() {
    // The text's length takes four bytes.
    let echo = |len| echo(Node::builder().max_message(64 * MIB), len - 4);
    caps(768).run(|| bounded("max_message", &[64 * MIB], &[64 * MIB + 1], echo));
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_payload_of_256_mib() {
    caps(2048).run(|| {
        let ((group, _members), client) =
            (group_of(2), Node::builder().build().unwrap().context(0));
        let request = client.collective(&group, MEASURE, &()).timeout(AGES[0]);
        let outcome = request.payload(Region::from(vec![7; 256 * MIB])).call().unwrap();
        assert_eq!(outcome.aggregate, Some(512 * MIB), "{:?}", outcome.failed);
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_context_with_1024_clients() {
    caps(1536).run(|| {
        let (_server, endpoint) = echo_server(Node::builder().idle_timeout(AGES[0])).unwrap();
        let nodes = [(); 5].map(|()| Node::builder().contexts(256).build().unwrap());
        let call = |n: usize| nodes[n / 256].context(n as u8).call(&endpoint, ECHO, &n.to_string());
        (0..1024).for_each(|n| assert_eq!(call(n).unwrap(), n.to_string()));
        let error = call(1024).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unreachable && error.cause().contains("1024"),
            "{error}"
        );
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn an_attach_file_full_of_members() {
    caps(512).run(|| {
        let (dir, size) = (Sandbox::new(), 16 * MIB / "999999 shm://m999999\n".len());
        let mut text = format!("name g\nsize {size}\nall\n");
        (0..size).for_each(|rank| writeln!(text, "{rank} shm://m{rank}").unwrap());
        dir.write("g", text);
        assert_eq!(Group::from_attach_file(dir.path("g")).unwrap().ranks().len(), size);
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn a_server_at_its_default_limits() {
    caps(1536).run(|| {
        let server =
            Server::builder(&engine().build().unwrap()).listen(&new_uri()).build().unwrap();
        let (remote, local) =
            (client_of(&server).unwrap(), codec(Format::Gzip).level(1).build().unwrap());
        let (plain, mut room) = (text(MIB).repeat(65), vec![0; 65 * MIB]);
        bounded("67108864", &[64 * MIB], &[64 * MIB + 1], |len| {
            let written = remote.compress_into(&plain[..len], &mut room)?;
            assert!(local.decompress(&room[..written])? == plain[..len]);
            Ok(())
        });
        bounded("max_output", &[64 * MIB], &[64 * MIB + 1], |len| {
            let written = remote.decompress_into(&local.compress(&plain[..len])?, &mut room)?;
            assert!(room[..written] == plain[..len]);
            Ok(())
        });
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn futures_of_one_codec() {
    caps(256).run(|| {
        let stalled = Model::new().null(true).service(Duration::from_secs(86_400), 0);
        let engine = simulated(stalled).unwrap().hang_timeout(AGES[0]).build().unwrap();
        let gzip = Codec::builder(Format::Gzip).preference(Preference::RequireHardware);
        let gzip = gzip.engine(&engine).build().unwrap();
        let mut context = Context::from_waker(Waker::noop());
        let mut unfinished = Vec::from_iter((0..65_536).map(|tag| gzip.submit(page(tag))));
        let Poll::Ready(refused) = pin!(gzip.submit(page(0))).poll(&mut context) else {
            panic!("one more is taken")
        };
        assert!(refused.result.unwrap_err().cause().contains("65536 futures"));
        assert!(unfinished.iter_mut().all(|it| pin!(it).poll(&mut context).is_pending()));
        // Cancelling from the back must not search the whole backlog each time.
        unfinished.reverse();
    });
}

#[test]
#[ignore = "takes long, or much memory"]
fn collective_calls_at_once() {
    const HELD: Collective<(), ()> = Collective::new(3, 1, 0, |(), ()| ());
    caps(2048).run(|| {
        let ((group, members), gate) = (group_of(1), Arc::new(RwLock::new(())));
        let (client, seen) = (Node::builder().build().unwrap().context(0), gate.clone());
        let closed = gate.write().unwrap();
        members[0]
            .register_collective(HELD, move |(), _| {
                drop(seen.read());
                Ok(())
            })
            .unwrap();
        let start = || client.collective(&group, HELD, &()).timeout(AGES[0]).start();
        let calls = [(); 256].map(|()| start());
        bounded("256 collective calls", &[], &[()], |()| start().wait().map(drop));
        drop(closed);
        calls.into_iter().for_each(|call| assert_eq!(call.wait().unwrap().answered, [0]));
    });
}
