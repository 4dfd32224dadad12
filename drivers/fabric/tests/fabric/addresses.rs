use std::{
    net::{TcpListener, TcpStream},
    time::Duration,
};

use wd_core::{
    Error, ErrorKind,
    link::{Audience, Transport},
};
use wd_driver_fabric::Fabric;

use crate::support::*;

fn refusal(fabric: &Fabric, uri: &str, audience: Audience) -> Error {
    fabric.listen(&uri.parse().unwrap(), audience).err().expect(uri)
}

/// With it, nothing can be bound even if a guard fails.
fn without_library() -> Fabric {
    Fabric::new().library("/nonexistent/libfabric.so.1")
}

#[test]
fn a_missing_or_wrong_library_names_the_package() {
    for (file, why) in
        [("/nonexistent/libfabric.so.1", "No such file"), ("libc.so.6", "fi_getinfo")]
    {
        let error = refusal(&Fabric::new().library(file), LOOPBACK, Audience::Local);
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!([file, why, "libfabric1"].iter().all(|it| error.cause().contains(it)), "{error}");
    }
}

#[test]
fn only_loopback_is_local() {
    for host in ["0.0.0.0", "0", "[::]", "[::ffff:0.0.0.0]", "192.0.2.1", "[2001:db8::1]"] {
        let uri = format!("tcp://{host}:0");
        let error = refusal(&without_library(), &uri, Audience::Local);
        assert!(error.cause().contains("--key-file"), "{error}");
        assert!(refusal(&without_library(), &uri, Audience::Anyone).cause().contains("libfabric1"));
    }
}

#[test]
fn a_bad_address_is_told_the_right_form() {
    for address in ["localhost", ":80", "::1:80", "[::1]", "127.0.0.1:65536", "127.0.0.1:http"] {
        let error = refusal(&without_library(), &format!("tcp://{address}"), Audience::Local);
        assert!(error.cause().contains("HOST:PORT"), "{error}");
    }
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_takes_every_spelling_of_an_address() {
    let fabric = Fabric::new();
    for uri in [
        "TCP://localhost:0",
        "tcp://[::1]:0",
        "ofi+tcp;ofi_rxm://127.0.0.1:0",
        "tcp://[::ffff:127.0.0.1]:0",
    ] {
        let mut acceptor = listen(&fabric, uri);
        assert!(!acceptor.uri().address().ends_with(":0"));
        let (mut accepted, mut caller) = join(&fabric, &mut *acceptor);
        drop(acceptor);
        caller.say(b"hello");
        accepted.wait_for(|end| end.messages == [b"hello"]);
        assert!(["127.0.0.1:", "[::1]:"].iter().any(|it| accepted.link.peer().contains(it)));
    }
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_lists_the_providers_and_domains_that_there_are() {
    let error = refusal(&Fabric::new(), "urma://127.0.0.1:0", Audience::Local);
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(
        ["no provider \"urma\"", "tcp", "udp"].iter().all(|it| error.cause().contains(it)),
        "{error}"
    );
    let error = refusal(&Fabric::new().domain("absent0"), LOOPBACK, Audience::Local);
    assert!(
        error.cause().contains("no domain \"absent0\"") && error.cause().contains(" lo"),
        "{error}"
    );
    let fabric = Fabric::new().domain("lo");
    join(&fabric, &mut *listen(&fabric, LOOPBACK));
}

#[test]
#[ignore = "needs libfabric"]
fn fabric_tells_a_taken_port_from_a_closed_and_a_mute_one() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    // Nobody can listen on the port that this calls from.
    let closed = TcpStream::connect(mute.local_addr().unwrap()).unwrap();
    let [mute_uri, closed_uri] =
        [mute.local_addr(), closed.local_addr()].map(|at| format!("tcp://{}", at.unwrap()));
    let call =
        |uri: &str, timeout| Fabric::new().connect(&uri.parse().unwrap(), timeout).err().unwrap();

    let error = refusal(&Fabric::new(), &mute_uri, Audience::Local);
    assert!(error.cause().contains("in use") && error.cause().contains(&mute_uri), "{error}");
    let error = call(&closed_uri, TIMEOUT);
    assert!(error.kind() == ErrorKind::Unavailable && error.cause().contains("refused"), "{error}");
    assert_eq!(call(&mute_uri, Duration::from_millis(100)).kind(), ErrorKind::TimedOut);
}
