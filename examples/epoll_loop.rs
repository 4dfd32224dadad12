//! Takes completions in the program's own epoll loop, where its sockets and timers would be too.

use nix::{
    errno::Errno,
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
};
use wd_comp::{Buffer, Codec, Format, Request};

const PAGE: usize = 4096;
const PAGES: usize = 64;
/// Tells the channel's events from others.
const CHANNEL: u64 = 1;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lz4 = Codec::new(Format::Lz4)?;
    let mut channel = lz4.channel(PAGES)?;
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    epoll.add(channel.descriptor()?, EpollEvent::new(EpollFlags::EPOLLIN, CHANNEL))?;

    for page in 0..PAGES as u8 {
        let room = Buffer::with_capacity(lz4.bound(PAGE));
        channel.submit(Request::compress(vec![page; PAGE], room).tag(page.into()))?;
    }

    let (mut events, mut finished) = ([EpollEvent::empty(); 8], Vec::new());
    while finished.len() < PAGES {
        let ready = match epoll.wait(&mut events, EpollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            ready => ready?,
        };
        if events[..ready].iter().any(|event| event.data() == CHANNEL) {
            // The descriptor stays readable until `poll` has taken every completion.
            channel.poll(16, |done| finished.push(done));
        }
    }

    for done in finished {
        done.result?;
        assert_eq!(lz4.decompress(&done.dst)?, [done.tag as u8; PAGE]);
    }
    println!("{PAGES} pages came back through epoll");
    Ok(())
}
