//! The adapters for tokio and futures-io.

use std::{
    io::{self, Write},
    pin::{Pin, pin},
    sync::mpsc,
    task::{Context, Poll, Waker},
};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf, duplex};
use wd_comp::{AsyncReader, AsyncWriter, Codec, Engine, Error, ErrorKind, Format};

const FORMATS: [Format; 5] =
    [Format::Gzip, Format::Zlib, Format::Deflate, Format::Zstd, Format::Lz4];

fn text(len: usize) -> Vec<u8> {
    let (mut random, mut text) = (fastrand::Rng::with_seed(1), Vec::new());
    while text.len() < len {
        writeln!(text, "item {} costs {}", random.u8(..), random.u16(..999)).unwrap();
    }
    text.truncate(len);
    text
}

fn kind(error: io::Error) -> ErrorKind {
    error.downcast::<Error>().unwrap().kind()
}

/// Moves a few bytes at a time, and is often not ready or interrupted.
struct Fitful {
    bytes: Vec<u8>,
    read: usize,
    random: fastrand::Rng,
}

impl Fitful {
    fn new(bytes: &[u8], seed: u64) -> Self {
        Self { bytes: bytes.into(), read: 0, random: fastrand::Rng::with_seed(seed) }
    }

    fn allowance(&mut self, context: &mut Context<'_>) -> Poll<usize> {
        if self.random.bool() {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let most = 1 << self.random.u8(..18);
        Poll::Ready(self.random.usize(1..=most))
    }
}

impl AsyncRead for Fitful {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        room: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.allowance(context).map(|most| {
            let len = most.min(room.remaining()).min(self.bytes.len() - self.read);
            room.put_slice(&self.bytes[self.read..][..len]);
            self.read += len;
            Ok(())
        })
    }
}

impl AsyncWrite for Fitful {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.allowance(context)
            .map(|most| Write::write(&mut self.bytes, &bytes[..most.min(bytes.len())]))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.allowance(context).map(|_| Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}

async fn read_all(mut reader: AsyncReader<impl AsyncRead + Unpin>) -> (Vec<u8>, io::Result<usize>) {
    let mut bytes = Vec::new();
    let result = reader.read_to_end(&mut bytes).await;
    (bytes, result)
}

async fn write_all(mut writer: AsyncWriter<Fitful>, bytes: &[u8]) -> io::Result<Vec<u8>> {
    tokio::io::copy(&mut Fitful::new(bytes, 9), &mut writer).await?;
    writer.shutdown().await?;
    Ok(writer.into_inner().bytes)
}

#[tokio::test]
async fn every_adapter_agrees_with_the_sync_calls() {
    for (seed, format) in (0..).zip(FORMATS) {
        let codec = Codec::new(format).unwrap();
        for plain in [Vec::new(), text(1), text(1_500_000), vec![0; 5 << 20]] {
            let (packed, sink) = (codec.compress(&plain).unwrap(), || Fitful::new(&[], seed));
            let written = write_all(codec.async_writer(sink()).unwrap(), &plain).await.unwrap();
            assert!(codec.decompress(&written).unwrap() == plain, "{format}");
            let (read, result) =
                read_all(codec.async_compressing_reader(Fitful::new(&plain, seed)).unwrap()).await;
            assert!(result.is_ok() && codec.decompress(&read).unwrap() == plain, "{format}");
            let written =
                write_all(codec.async_decompressing_writer(sink()).unwrap(), &packed).await;
            assert!(written.unwrap() == plain, "{format}");
            let (read, result) =
                read_all(codec.async_reader(Fitful::new(&packed, seed)).unwrap()).await;
            assert!(result.is_ok() && read == plain, "{format}");
        }
    }
}

#[test]
fn futures_io_needs_no_runtime() {
    use futures_util::{AsyncReadExt, AsyncWriteExt, io::Cursor};
    let (gzip, plain) = (Codec::new(Format::Gzip).unwrap(), text(700_000));
    futures_executor::block_on(async {
        let mut writer = gzip.async_writer(Cursor::new(Vec::new())).unwrap();
        AsyncWriteExt::write_all(&mut writer, &plain).await.unwrap();
        AsyncWriteExt::flush(&mut writer).await.unwrap();
        assert!(writer.get_ref().get_ref().ends_with(&[0, 0, 0xff, 0xff]));
        writer.close().await.unwrap();
        assert_eq!(
            kind(AsyncWriteExt::write(&mut writer, b"late").await.unwrap_err()),
            ErrorKind::InvalidSetting
        );
        let mut reader = gzip.async_reader(Cursor::new(writer.into_inner().into_inner())).unwrap();
        let mut back = Vec::new();
        AsyncReadExt::read_to_end(&mut reader, &mut back).await.unwrap();
        assert!(back == plain && reader.summary().bytes_out == 700_000);
    });
}

#[tokio::test]
async fn each_message_arrives_before_the_next_is_sent() {
    for format in FORMATS {
        let codec = Codec::new(format).unwrap();
        let ((near, far), (mut source, live)) = (duplex(1 << 16), duplex(1 << 16));
        let (mut writer, mut reader) =
            (codec.async_writer(near).unwrap(), codec.async_reader(far).unwrap());
        let mut both = codec.async_reader(codec.async_compressing_reader(live).unwrap()).unwrap();
        for message in 0..20 {
            writer.write_u32(message).await.unwrap();
            writer.flush().await.unwrap();
            assert_eq!(reader.read_u32().await.unwrap(), message);
            source.write_u32(message).await.unwrap();
            assert_eq!(both.read_u32().await.unwrap(), message);
        }
    }
}

#[tokio::test]
async fn bad_input_fails_after_the_output_before_it() {
    let (gzip, plain) = (Codec::new(Format::Gzip).unwrap(), text(300_000));
    let packed = gzip.compress(&plain).unwrap();
    let (cut, extended) = (&packed[..packed.len() - 1], [&packed[..], b"garbage"].concat());
    let damaged = [cut, b"?"].concat();
    for (input, expected) in [
        (cut, ErrorKind::Truncated),
        (&damaged, ErrorKind::Checksum),
        (&extended, ErrorKind::TrailingData),
    ] {
        let (read, result) = read_all(gzip.async_reader(input).unwrap()).await;
        assert!(read == plain);
        assert_eq!(kind(result.unwrap_err()), expected);
        let writer = gzip.async_decompressing_writer(Fitful::new(&[], 0)).unwrap();
        assert_eq!(kind(write_all(writer, input).await.unwrap_err()), expected);
    }
    let lenient = Codec::builder(Format::Gzip).allow_trailing_data(true).build().unwrap();
    let writer = lenient.async_decompressing_writer(Fitful::new(&[], 0)).unwrap();
    assert!(write_all(writer, &[&extended[..], &plain].concat()).await.unwrap() == plain);
    let limited = Codec::builder(Format::Gzip).max_output(1000).build().unwrap();
    let (read, result) = read_all(limited.async_reader(&packed[..]).unwrap()).await;
    assert_eq!((read.len(), kind(result.unwrap_err())), (1000, ErrorKind::Limit));
}

#[tokio::test]
async fn a_writer_that_is_dropped_leaves_a_truncated_stream() {
    let (gzip, mut packed) = (Codec::new(Format::Gzip).unwrap(), Vec::new());
    let mut writer = gzip.async_writer(&mut packed).unwrap();
    writer.write_all(&text(500_000)).await.unwrap();
    drop(writer);
    assert_eq!(gzip.decompress(&packed).unwrap_err().kind(), ErrorKind::Truncated);
}

#[test]
fn polls_wait_for_the_engine_and_do_none_of_its_work() {
    fn assert_shareable(_: &(impl Send + Sync)) {}
    let engine = Engine::builder().threads(1).build().unwrap();
    let gzip = Codec::builder(Format::Gzip).engine(&engine).build().unwrap();
    let (release, held) = mpsc::channel::<()>();
    engine.spawn(move || _ = held.recv());
    let mut reader = gzip.async_compressing_reader(&b"a few bytes"[..]).unwrap();
    assert_shareable(&reader);
    let (mut context, mut packed) = (Context::from_waker(Waker::noop()), Vec::new());
    {
        let mut reading = pin!(reader.read_to_end(&mut packed));
        assert!((0..100).all(|_| reading.as_mut().poll(&mut context).is_pending()));
    }
    assert!(engine.stats().contexts.iter().all(|context| context.totals.requests == 0));
    drop(release);
    futures_executor::block_on(reader.read_to_end(&mut packed)).unwrap();
    assert_eq!(gzip.decompress(&packed).unwrap(), b"a few bytes");
}
