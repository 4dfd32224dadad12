//! Whatever one client sends, the server continues to serve another.
#![no_main]

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use libfuzzer_sys::fuzz_target;
use wd_rpc::{Context, Endpoint, Network, Node, Procedure};

type Value = (String, Vec<u32>, Option<BTreeMap<u8, bool>>);

const ECHO: Procedure<Value, Value> = Procedure::new(0, 0, 0);

static NODE: LazyLock<(Context, Endpoint, Network)> = LazyLock::new(|| {
    let uri = format!("shm://fuzz-{}", std::process::id());
    let node = Node::builder().listen(&uri).max_message(1024).calls_per_client(4).build().unwrap();
    node.register(ECHO, |value, reply| reply.send(&value)).unwrap();
    (node.context(0), Endpoint::new(&uri).unwrap(), Network::new().unwrap())
});

fuzz_target!(|messages: Vec<&[u8]>| {
    let (context, endpoint, network) = &*NODE;
    let purpose = [&b"rpc"[..], &[0; 18]].concat();
    let mut link = network.open(&endpoint.uri().to_string(), &purpose).unwrap();
    for message in messages.iter().filter(|message| !message.is_empty()).take(60) {
        let _ = link.send(message);
    }
    let _ = link.flush();
    // The node accepts connections in order, so once this handshake completes, it has accepted the
    // first connection.
    drop(network.open(&endpoint.uri().to_string(), &purpose).unwrap());
    context.poll(Duration::ZERO);
    let value = ("up".into(), vec![1], None);
    assert_eq!(context.call(endpoint, ECHO, &value).unwrap(), value);
});
