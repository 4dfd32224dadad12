//! What the cases share.

use std::{
    fmt::Debug,
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use wd_comp::{Buffer, Channel, Codec, CodecBuilder, Engine, EngineBuilder, Format, Request};
use wd_copy::{Listener, Network, Peer, Region, Source};
use wd_core::{ErrorKind, Result};
use wd_driver_hisi::Zip;
use wd_driver_sim::{Model, Sim};
use wd_rpc::{Endpoint, Node, NodeBuilder, Procedure};

use crate::sandbox::text;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const NANOSECOND: Duration = Duration::from_nanos(1);
/// The first does not fit in an `Instant`. The second does, but not twice.
pub const AGES: [Duration; 2] = [Duration::MAX, Duration::from_secs(i64::MAX as u64 - (1 << 30))];
pub const ECHO: Procedure<String, String> = Procedure::new(1, 1, 0);

/// Asserts that `attempt` works with each of `taken`, and names `cause` for each of `refused`.
#[track_caller]
pub fn bounded<T: Copy + Debug>(
    cause: &str,
    taken: &[T],
    refused: &[T],
    mut attempt: impl FnMut(T) -> Result<()>,
) {
    for &value in taken {
        if let Err(error) = attempt(value) {
            panic!("{cause}: {value:?} is refused: {error}");
        }
    }
    for &value in refused {
        let Err(error) = attempt(value) else { panic!("{cause}: {value:?} is taken") };
        let is_refusal = matches!(error.kind(), ErrorKind::Limit | ErrorKind::InvalidSetting);
        assert!(is_refusal && error.cause().contains(cause), "{value:?}: {error:?}");
    }
}

/// Two threads, so that the caps hold on a machine with many CPUs.
pub fn engine() -> EngineBuilder {
    Engine::builder().threads(2)
}

pub fn simulated(model: Model) -> Result<EngineBuilder> {
    Ok(engine().driver(Zip::on(Sim::builder().device(model).build()?)))
}

pub fn codec(format: Format) -> CodecBuilder {
    Codec::builder(format).engine(&engine().build().unwrap())
}

pub fn page(tag: usize) -> Request {
    Request::compress(tag.to_le_bytes().repeat(8), Buffer::with_capacity(400)).tag(tag as u64)
}

/// Submits `count` pages at once, and checks that each comes back once, and right.
pub fn fill_and_drain(channel: &mut Channel, count: usize) {
    (0..count).for_each(|tag| channel.submit(page(tag)).unwrap());
    drain(channel, count);
}

pub fn drain(channel: &mut Channel, count: usize) {
    let (gzip, mut is_due) = (codec(Format::Gzip).build().unwrap(), vec![true; count]);
    let mut check = |done: wd_comp::Completion| {
        done.result.unwrap();
        assert!(gzip.decompress(&done.dst).unwrap() == *page(done.tag as usize).src);
        assert!(std::mem::take(&mut is_due[done.tag as usize]));
    };
    while channel.wait(usize::MAX, &mut check) > 0 {}
    assert!(!is_due.contains(&true));
}

pub fn new_uri() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("shm://limits-{}-{}", process::id(), NEXT.fetch_add(1, Relaxed))
}

/// The caller's end, and the listener's.
pub fn connect(network: &Network, listener: &mut Listener) -> (Peer, Peer) {
    let uri = listener.uri().to_string();
    thread::scope(|scope| {
        let accepted = scope.spawn(|| listener.accept().unwrap());
        (network.connect(&uri).unwrap(), accepted.join().unwrap())
    })
}

pub fn transfer((sender, receiver): &(Peer, Peer), len: usize) -> Result<()> {
    let data = text(len.min(10_000)).repeat(len.div_ceil(10_000));
    let sent = sender.send(1, Source::from(data.clone()).checksums(true));
    let received = receiver.receive(1, Region::new(data.len())?).wait();
    assert_eq!(received.result?, sent.wait().result?);
    assert!(*received.regions[0] == data);
    Ok(())
}

pub fn echo_server(builder: NodeBuilder) -> Result<(Node, Endpoint)> {
    let uri = new_uri();
    let node = builder.listen(&uri).build()?;
    node.register(ECHO, |text, reply| reply.send(&text))?;
    node.context(0).run_in_background()?;
    Ok((node, Endpoint::new(&uri)?))
}

/// One call, with the same settings on both sides.
pub fn echo(builder: NodeBuilder, len: usize) -> Result<()> {
    let ((_server, endpoint), text) = (echo_server(builder.clone())?, "x".repeat(len));
    assert!(builder.build()?.context(0).call(&endpoint, ECHO, &text)? == text);
    Ok(())
}
