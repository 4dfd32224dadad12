//! The HTTP endpoint of `wd serve --metrics`. It serves one page, and closes each connection.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use crate::problem::{Problem, Result};

/// One more connection closes the oldest, so that silent callers keep no scraper out.
const MAX_CONNECTIONS: usize = 16;
const MAX_HEAD_LEN: usize = 8 << 10;
/// For the whole request, and for each write.
const TIMEOUT: Duration = Duration::from_secs(5);
const ERROR_BACKOFF: Duration = Duration::from_millis(100);

/// `address` is `HOST:PORT`, or for loopback `PORT` or `:PORT`.
pub fn bind(address: &str) -> Result<TcpListener> {
    let address = address.trim();
    let bound = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
        Ok(port) => TcpListener::bind(("127.0.0.1", port)),
        Err(_) => TcpListener::bind(address),
    };
    bound.map_err(|error| Problem::Error(format!("cannot serve metrics at {address:?}: {error}")))
}

/// Answers with `page` until the process ends, or with an error once that gives `None`.
pub fn serve(
    listener: TcpListener,
    page: impl Fn() -> Option<String> + Send + Sync + 'static,
) -> Result<()> {
    let (page, mut open) = (Arc::new(page), VecDeque::<Weak<TcpStream>>::new());
    let accept = move || {
        for stream in listener.incoming() {
            let Ok(stream) = stream.map(Arc::new) else {
                thread::sleep(ERROR_BACKOFF);
                continue;
            };
            open.retain(|stream| stream.strong_count() > 0);
            if open.len() == MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            open.push_back(Arc::downgrade(&stream));
            let page = page.clone();
            // A failure closes the connection, which is all that its caller can be told.
            let _ = spawn(move || drop(answer(&stream, &*page)));
        }
    };
    spawn(accept).map_err(|error| Problem::Error(format!("cannot start a thread: {error}")))
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("wd-metrics".into()).spawn(work).map(drop)
}

fn answer(mut stream: &TcpStream, page: &dyn Fn() -> Option<String>) -> io::Result<()> {
    let head = read_head(stream)?;
    let line = head.as_deref().and_then(|head| head.lines().next()).unwrap_or_default();
    let words = Vec::from_iter(line.split_whitespace());
    let body = match words[..] {
        _ if head.is_none() => Err("431 Request Header Fields Too Large"),
        [method, target, "HTTP/1.0" | "HTTP/1.1"] => match (method, target.split('?').next()) {
            ("GET" | "HEAD", Some("/metrics")) => page().ok_or("503 Service Unavailable"),
            ("GET" | "HEAD", _) => Err("404 Not Found"),
            _ => Err("405 Method Not Allowed"),
        },
        _ => Err("400 Bad Request"),
    };
    let (status, body) = body.map_or_else(|it| (it, format!("{it}\n")), |body| ("200 OK", body));
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if words.first() == Some(&"HEAD") { "" } else { &body },
    );
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(response.as_bytes())?;
    // Closing with unread input would reset the connection, and might lose the response.
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream.take(MAX_HEAD_LEN as u64), &mut io::sink()).map(drop)
}

/// Reads up to the empty line. `None` if that is too far.
fn read_head(mut stream: &TcpStream) -> io::Result<Option<String>> {
    let (mut head, mut len, began) = ([0; MAX_HEAD_LEN], 0, Instant::now());
    while len < head.len() {
        // A timeout of zero is an error.
        stream.set_read_timeout(Some(TIMEOUT.saturating_sub(began.elapsed())))?;
        len += match stream.read(&mut head[len..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => count,
        };
        let text = String::from_utf8_lossy(&head[..len]);
        if text.contains("\n\r\n") || text.contains("\n\n") {
            return Ok(Some(text.into()));
        }
    }
    Ok(None)
}
