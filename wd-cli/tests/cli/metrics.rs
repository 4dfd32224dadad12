//! `wd serve --metrics`.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process,
};

use crate::{
    running::{Running, wait_until},
    sandbox::{Sandbox, WD, text},
};

fn serve(sandbox: &Sandbox, name: &str, address: &str) -> (Running, String, SocketAddr) {
    let args = format!("serve -v shm://metrics-{name}-{} --metrics {address}", process::id());
    let mut server = Running::start(&mut sandbox.command(WD, &args));
    let (uri, mut line) = (server.address(), String::new());
    BufReader::new(server.child().stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    let address =
        line.strip_prefix("metrics at http://").and_then(|it| it.strip_suffix("/metrics\n"));
    (server, uri, address.expect(&line).parse().unwrap())
}

fn ask(address: SocketAddr, request: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn value(address: SocketAddr, series: &str) -> f64 {
    let page = ask(address, "GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n");
    let (head, body) = page.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200 OK\r\n"), "{head}");
    assert!(head.contains(&format!("Content-Length: {}\r\n", body.len())), "{head}");
    let value = body.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.expect(body).parse().unwrap()
}

#[test]
fn the_figures_follow_the_work() {
    let sandbox = Sandbox::new();
    let (_server, uri, address) = serve(&sandbox, "figures", "0");
    assert!(address.ip().is_loopback());
    assert_eq!(value(address, "wd_server_request_latency_seconds_count"), 0.0);
    let args = format!("compress --engine hardware --remote {uri}");
    let mut client = Running::start(&mut sandbox.command(WD, &args));
    wait_until("it has a client", || value(address, "wd_server_clients") == 1.0);
    client.give(&text(50_000));
    client.end_input();
    client.finish().succeeds();
    wait_until("it has none", || value(address, "wd_server_clients") == 0.0);
    assert_eq!(value(address, "wd_server_request_latency_seconds_bucket{le=\"+Inf\"}"), 1.0);
    assert!(value(address, "wd_server_request_latency_seconds_sum") > 0.0);
    assert!(value(address, "wd_link_received_bytes_total") >= 50_000.0);
    assert_eq!(value(address, "wd_group_members{state=\"alive\"}"), 1.0);

    sandbox.write_key("wrong", [2; 32]);
    sandbox.wd(&format!("{args} --key-file wrong")).exits(1, " key");
    wait_until("it counts the refusal", || {
        value(address, "wd_link_failed_handshakes_total") == 1.0
    });
}

#[test]
fn bad_and_silent_callers_keep_no_scraper_out() {
    let sandbox = Sandbox::new();
    let (_server, uri, address) = serve(&sandbox, "callers", "127.0.0.1:0");
    let _silent = Vec::from_iter((0..40).map(|_| TcpStream::connect(address).unwrap()));
    for (request, status) in [
        ("GET /metrics?a=b HTTP/1.0\n\n", "200"),
        ("GET /other HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\n\r\n", "405"),
        ("\u{1}\u{ff}\n\n", "400"),
        (&"a".repeat(9000), "431"),
    ] {
        assert_eq!(&ask(address, request)[9..12], status);
    }
    assert!(ask(address, "HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
    sandbox.wd(&format!("serve {uri}-2 --metrics {address}")).exits(1, "cannot serve metrics");
    sandbox.wd(&format!("serve {uri}-2 --metrics 70000")).exits(1, "\"70000\"");
}
