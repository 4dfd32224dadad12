//! A service in its own epoll loop: it compresses what arrives on a socket, within each request's
//! deadline. While it is busy it stops reading, so the client waits and memory stays bounded.
//!
//! A request is a datagram of its number, its patience in seconds, and a page. The answer is the
//! number and the compressed page, or the number alone if time ran out.

use std::{
    collections::VecDeque, io::ErrorKind::WouldBlock, os::unix::net::UnixDatagram, thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
};
use wd_comp::{Buffer, Codec, Completion, ErrorKind, Format, Request, Terms};

const PAGE: usize = 4096;
const REQUESTS: u8 = 200;
/// Requests that have been read and not yet answered, at most.
const DEPTH: usize = 8;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn serve(socket: &UnixDatagram, codec: &Codec) -> Result<()> {
    let mut channel = codec.channel(DEPTH)?;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(channel.descriptor()?, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
    epoll.add(socket, EpollEvent::empty())?;
    socket.set_nonblocking(true)?;

    let (mut unsent, mut datagram) = (VecDeque::new(), [0; 2 + PAGE]);
    let mut unread = REQUESTS;
    while unread > 0 || channel.in_flight() + unsent.len() > 0 {
        let mut interest = EpollFlags::empty();
        interest.set(EpollFlags::EPOLLIN, channel.in_flight() + unsent.len() < DEPTH);
        interest.set(EpollFlags::EPOLLOUT, !unsent.is_empty());
        epoll.modify(socket, &mut EpollEvent::new(interest, 0))?;
        // No timer is needed: a deadline that passes makes the channel's descriptor readable.
        match epoll.wait(&mut [EpollEvent::empty(); 2], EpollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            ready => ready?,
        };

        channel.poll(DEPTH, |done| unsent.push_back(done));
        while let Some(done) = unsent.front() {
            match socket.send(&answer(done)?) {
                Err(error) if error.kind() == WouldBlock => break,
                sent => sent?,
            };
            unsent.pop_front();
        }
        while channel.in_flight() + unsent.len() < DEPTH {
            let len = match socket.recv(&mut datagram) {
                Err(error) if error.kind() == WouldBlock => break,
                len => len?,
            };
            let [number, patience, page @ ..] = &datagram[..len] else {
                return Err("a request has no header".into());
            };
            let request = Request::compress(page, Buffer::with_capacity(codec.bound(page.len())));
            let terms = Terms::new().timeout(Duration::from_secs((*patience).into()));
            channel.submit_with(request.tag((*number).into()), terms)?;
            unread -= 1;
        }
    }
    Ok(())
}

fn answer(done: &Completion) -> Result<Vec<u8>> {
    match &done.result {
        Err(error) if error.kind() != ErrorKind::TimedOut => Err(error.clone().into()),
        // After an error the output is empty.
        _ => Ok([&[done.tag as u8], &done.dst[..]].concat()),
    }
}

/// Sends as fast as the socket takes it. Every tenth request has no patience at all.
fn ask(socket: &UnixDatagram) -> Result<()> {
    for number in 0..REQUESTS {
        let patience = if number % 10 == 0 { 0 } else { 60 };
        socket.send(&[&[number, patience][..], &[number; PAGE]].concat())?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let lz4 = Codec::new(Format::Lz4)?;
    let (client, server) = UnixDatagram::pair()?;
    client.set_read_timeout(Some(Duration::from_secs(60)))?;
    let (codec, sender) = (lz4.clone(), client.try_clone()?);
    let threads =
        [thread::spawn(move || serve(&server, &codec)), thread::spawn(move || ask(&sender))];

    let (mut datagram, mut late) = ([0; 2 * PAGE], 0);
    for _ in 0..REQUESTS {
        match client.recv(&mut datagram)? {
            1 => late += 1,
            len => assert_eq!(lz4.decompress(&datagram[1..len])?, [datagram[0]; PAGE]),
        }
    }
    threads.into_iter().try_for_each(|thread| thread.join().unwrap())?;
    println!("{} pages were compressed, and {late} missed their deadline", REQUESTS - late);
    Ok(())
}
