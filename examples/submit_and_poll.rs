//! Keeps 16 pages in flight, and reuses their buffers for the next ones.

use wd_comp::{Buffer, Codec, Format, Request};

const PAGE: usize = 4096;
const PAGES: u64 = 1000;
const DEPTH: usize = 16;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let zstd = Codec::builder(Format::Zstd).level(3).build()?;
    let mut channel = zstd.channel(DEPTH)?;
    let pair = |_| (Buffer::from(vec![0; PAGE]), Buffer::with_capacity(zstd.bound(PAGE)));
    let mut spare: Vec<_> = (0..DEPTH).map(pair).collect();
    let (mut next, mut stored, mut packed) = (0, 0, 0);

    while stored < PAGES {
        while next < PAGES
            && let Some((mut src, dst)) = spare.pop()
        {
            src.fill(next as u8);
            channel.submit(Request::compress(src, dst).tag(next))?;
            next += 1;
        }
        // `poll` does the same without waiting, for a loop that has other work to do.
        channel.wait(DEPTH, |done| {
            match done.result {
                Ok(_) => packed += done.dst.len(),
                Err(error) => panic!("page {} failed on {}: {error}", done.tag, done.driver),
            }
            stored += 1;
            spare.push((done.src, done.dst));
        });
    }
    println!("{stored} pages became {packed} bytes");
    Ok(())
}
