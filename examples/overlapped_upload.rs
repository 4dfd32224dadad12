//! A slow consumer, such as an upload to a GPU, works on each chunk while later ones arrive.

use std::{
    process, thread,
    time::{Duration, Instant},
};

use wd_copy::{Destination, Network, Region, Result, Source};

const SHARD: usize = 32 << 20;
const SHARD_ID: u64 = 7;

fn main() -> Result<()> {
    let (network, uri) = (Network::new()?, format!("shm://shards-{}", process::id()));
    let mut listener = network.listen(&uri)?;

    // This would be another process, or with tcp://HOST:PORT another machine.
    let sender = thread::spawn(move || {
        let mut shard = Region::new(SHARD)?;
        shard.fill(0xab);
        network.connect(&uri)?.send(SHARD_ID, Source::from(shard).checksums(true)).wait().result
    });

    let (peer, start) = (listener.accept()?, Instant::now());
    let destination = Destination::from(Region::new(SHARD)?).on_chunk(move |chunk| {
        println!(
            "{:>8.1?}: uploading chunk {} of shard {}",
            start.elapsed(),
            chunk.index(),
            chunk.request()
        );
        thread::sleep(Duration::from_millis(2));
        Ok(())
    });
    let finished = peer.receive(SHARD_ID, destination).wait();

    assert_eq!(finished.result?, sender.join().expect("the sender does not panic")?);
    assert!(finished.regions[0].iter().all(|&byte| byte == 0xab));
    Ok(())
}
