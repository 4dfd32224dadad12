use std::{
    fmt::Debug,
    process,
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver},
    },
    time::{Duration, Instant},
};

use wd_rpc::{
    Call, Context, Endpoint, ErrorKind, Key, Network, Node, NodeBuilder, Procedure, Reply, Result,
};

pub const ECHO: Procedure<Vec<u8>, Vec<u8>> = Procedure::new(1, 1, 0);
/// Its replies are left to the test.
pub const HOLD: Procedure<u32, u32> = Procedure::new(1, 1, 1);
pub const SOON: Duration = Duration::from_millis(30);
pub const LONG: Duration = Duration::from_secs(60);

/// An interface of the guest that `.ci/full verbs` boots.
pub const VERBS: &str = "verbs://192.0.2.1:0";

/// Nodes that can meet at `uri`.
pub fn node_for(uri: &str) -> NodeBuilder {
    let keyed = Network::builder().key(Key::new(&[1; 16]).unwrap()).peer_timeout(LONG);
    let network = if uri == VERBS { keyed } else { Network::builder() };
    Node::builder().network(&network.build().unwrap())
}

pub fn new_uri() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("shm://rpc-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed))
}

pub struct Server {
    pub node: Node,
    pub endpoint: Endpoint,
    pub held: Receiver<(u32, Reply<u32>)>,
}

impl Server {
    pub fn new(builder: NodeBuilder) -> Self {
        Self::at(builder, &new_uri())
    }

    pub fn at(builder: NodeBuilder, uri: &str) -> Self {
        let (node, (hold, held)) = (builder.listen(uri).build().unwrap(), mpsc::channel());
        node.register(ECHO, |bytes, reply| reply.send(&bytes)).unwrap();
        node.register(HOLD, move |number, reply| drop(hold.send((number, reply)))).unwrap();
        node.context(0).run_in_background().unwrap();
        Self { endpoint: Endpoint::new(&node.uri().unwrap().to_string()).unwrap(), node, held }
    }

    /// Starts a call that is held, on a connection that is ready.
    pub fn hold(&self, context: &Context) -> (Call<u32>, Reply<u32>) {
        round_trip(context, &self.endpoint);
        (context.request(&self.endpoint, HOLD, &1).start(), self.next().1)
    }

    #[track_caller]
    pub fn next(&self) -> (u32, Reply<u32>) {
        self.held.recv_timeout(LONG).unwrap()
    }
}

pub fn client(builder: NodeBuilder) -> Context {
    builder.build().unwrap().context(0)
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.cause().contains(cause), "{error:?}");
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < LONG, "it never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn round_trip(context: &Context, endpoint: &Endpoint) {
    assert_eq!(context.call(endpoint, ECHO, &vec![1, 2]).unwrap(), [1, 2]);
}
