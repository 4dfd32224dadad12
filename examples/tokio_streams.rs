//! Sends a compressed stream between two tasks on one thread. wd's own threads do the work.

use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt};
use wd_comp::{Codec, Format};

const LINES: usize = 100_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let gzip = Codec::new(Format::Gzip)?;
    // A socket or a file works the same way.
    let (near, far) = io::duplex(64 << 10);

    let mut writer = gzip.async_writer(near)?;
    let sender = tokio::spawn(async move {
        for line in 0..LINES {
            writer.write_all(format!("line {line}\n").as_bytes()).await?;
        }
        writer.shutdown().await?;
        io::Result::Ok(writer.summary())
    });

    let (mut lines, mut count) = (gzip.async_reader(far)?.lines(), 0);
    while let Some(line) = lines.next_line().await? {
        assert_eq!(line, format!("line {count}"));
        count += 1;
    }
    let sent = sender.await??;
    println!("{count} lines of {} bytes travelled as {}", sent.bytes_in, sent.bytes_out);
    Ok(())
}
