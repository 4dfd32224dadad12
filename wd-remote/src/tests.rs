//! Peers that speak the protocol wrongly.

use std::{ops::RangeInclusive, sync::Arc, thread, time::Duration};

use wd_comp::{Codec, Engine, Fallback, Format, Preference, drivers::Cpu};
use wd_core::wait::lock::Mutex;
use wd_core::{
    Outcome,
    comp::{Compression, Setup, Task},
    driver::{Call, Capabilities, Compute, Device, DeviceInfo},
};
use wd_rpc::{Endpoint, Node, Procedure};

use crate::{
    Error, ErrorKind, Network, Remote, Server,
    operation::{Served, compression::Work},
    protocol::{Answer, Data, Failure, MAX_INLINE_LEN, Offer},
};

type RunRequest = crate::protocol::RunRequest<Compression>;
type RunResponse = crate::protocol::RunResponse<Compression>;

const OFFER: Procedure<(), Offer<Compression>> = Compression::OFFER;
const RUN: Procedure<RunRequest, Answer<Compression>> = Compression::RUN;

/// The CPU driver, which blocks while a test holds the lock.
#[derive(Default)]
struct Locked(Mutex<()>);

impl Capabilities<Compression> for Locked {
    fn info(&self) -> DeviceInfo {
        Cpu.info()
    }

    fn accepts(&self, setup: &Setup, task: Task) -> Option<RangeInclusive<usize>> {
        Cpu.accepts(setup, task)
    }
}

impl Compute<Compression> for Locked {
    fn run(&self, call: Call<'_, Compression>) -> Result<Outcome<Compression>, Error> {
        drop(self.0.lock());
        Cpu.run(call)
    }
}

fn work() -> Work {
    Compression::encode(&Setup::new(Format::Gzip), Task::Compress).unwrap().0
}

#[test]
fn a_wrong_answer_sends_the_request_elsewhere() {
    let lies: [fn(RunResponse) -> Result<RunResponse, Error>; 7] = [
        |valid| Ok(RunResponse { consumed: 4, ..valid }),
        |valid| Ok(RunResponse { output: Data::describe(&[0; 9000]), ..valid }),
        |it| Ok(RunResponse { output: Data { len: 1, ..it.output }, ..it }),
        |it| Ok(RunResponse { output: Data { crc: !it.output.crc, ..it.output }, ..it }),
        |it| Ok(RunResponse { output: Data { inline: None, ..it.output }, ..it }),
        |_| Err(Error::output_full()),
        |_| Err(Error::new(ErrorKind::Cancelled, "for no reason")),
    ];
    for (number, lie) in lies.into_iter().enumerate() {
        let uri = format!("shm://wd-remote-liar-{}-{number}", std::process::id());
        let liar = Node::builder().listen(&uri).build().unwrap();
        let offer = Offer { work: vec![(work(), 0..=100)], max_output: 100 };
        liar.register(OFFER, move |(), reply| reply.send(&offer)).unwrap();
        liar.register(RUN, move |_, reply| {
            let output = Data::describe(b"not gzip");
            let response = RunResponse { output, consumed: 5, report: (0, false) };
            reply.send(&lie(response).map_err(Failure::from));
        })
        .unwrap();
        liar.context(0).run_in_background().unwrap();

        let remote = Remote::connect(&Network::new().unwrap(), [&uri]).unwrap();
        let engine = Engine::builder().driver(remote).build().unwrap();
        let gzip = Codec::builder(Format::Gzip).preference(Preference::PreferHardware);
        let gzip = gzip.engine(&engine).build().unwrap();
        assert_eq!(gzip.decompress(&gzip.compress(b"hello").unwrap()).unwrap(), b"hello");
        let drivers = engine.stats().by_driver();
        let (_, totals) = drivers.iter().find(|(name, _)| *name == "remote").unwrap();
        assert_eq!(totals.fallbacks[Fallback::Lost] + totals.fallbacks[Fallback::Declined], 1);
    }
}

#[test]
fn bad_and_overdue_requests_never_reach_the_engine() {
    let uri = format!("shm://wd-remote-orders-{}", std::process::id());
    let device = Arc::new(Locked::default());
    let engine = Engine::builder().builtin_drivers(false).driver(Device::Compute(device.clone()));
    let engine = engine.build().unwrap();
    let _server = Server::builder(&engine).depth(1).listen(&uri).build().unwrap();
    let (client, endpoint) =
        (Node::builder().build().unwrap().context(0), Endpoint::new(&uri).unwrap());
    let request = || RunRequest {
        work: work(),
        arguments: 27,
        input: Data::describe(b"hello"),
        room: usize::MAX,
        key: 0,
    };
    let input = |input| RunRequest { input, ..request() };
    for (request, cause) in [
        (input(Data { len: usize::MAX, crc: 0, inline: None }), "max_input"),
        (input(Data { len: 5, crc: 0, inline: None }), "no bulk connection"),
        (input(Data { crc: 0, ..request().input }), "checksum"),
        (
            input(Data { inline: Some(vec![0; MAX_INLINE_LEN + 1].into()), ..request().input }),
            "inside a call",
        ),
        (RunRequest { arguments: 99, ..request() }, "max_window_bits"),
    ] {
        let error = Error::from(client.call(&endpoint, RUN, &request).unwrap().err().unwrap());
        assert!(error.cause().contains(cause), "{error}");
    }
    let hold = device.0.lock();
    let first = client.request(&endpoint, RUN, &request()).start();
    let overdue =
        client.request(&endpoint, RUN, &request()).timeout(Duration::from_millis(5)).start();
    // Calls arrive in order, so once this one is answered, the server has started the timeout of
    // the one before.
    client.call(&endpoint, OFFER, &()).unwrap();
    thread::sleep(Duration::from_millis(10));
    drop(hold);
    assert!(first.wait().unwrap().is_ok() && !matches!(overdue.wait(), Ok(Ok(_))));
    assert!(client.call(&endpoint, RUN, &request()).unwrap().is_ok());
    assert_eq!(engine.stats().by_driver().iter().map(|(_, it)| it.requests).sum::<u64>(), 2);
}

#[test]
fn a_server_that_offers_nothing_is_an_error_that_names_it() {
    let uri = format!("shm://wd-remote-empty-{}", std::process::id());
    let node = Node::builder().listen(&uri).build().unwrap();
    node.register(OFFER, |(), reply| reply.send(&Offer { work: vec![], max_output: 1 })).unwrap();
    node.context(0).run_in_background().unwrap();
    let error = Remote::connect(&Network::new().unwrap(), [&uri]).unwrap_err();
    assert!(error.cause().contains(&uri) && error.cause().contains("offers nothing"), "{error}");
}
