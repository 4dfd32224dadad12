//! Writers that are dropped or abandoned.

use std::{
    io::{self, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Mutex,
    thread::{self, ThreadId},
};

use wd_comp::{Codec, ErrorKind, Flush, Format, Writer};

use crate::data::*;

type Open = for<'a> fn(&Codec, &'a mut Vec<u8>) -> Writer<&'a mut Vec<u8>>;

const WRITERS: [Open; 2] = [
    |codec, output| codec.writer(output).unwrap(),
    |codec, output| codec.parallel_writer(output).unwrap(),
];

fn codecs() -> impl Iterator<Item = Codec> {
    let builders = STREAM_FORMATS.into_iter().map(Codec::builder);
    builders.chain([Codec::builder(Format::Gzip).bgzf(true)]).map(|it| it.level(1).build().unwrap())
}

#[track_caller]
fn assert_cut(codec: &Codec, packed: &[u8]) {
    let kind = codec.decompress(packed).err().map(|error| error.kind());
    assert_eq!(kind, Some(ErrorKind::Truncated), "{}", codec.format());
}

#[test]
fn a_tar_archive_is_whole_once_its_builder_is_gone() {
    let content = mixed(1, 700_000);
    for (codec, open) in codecs().flat_map(|codec| WRITERS.map(|open| (codec.clone(), open))) {
        let mut packed = Vec::new();
        let mut tar = tar::Builder::new(Box::new(open(&codec, &mut packed)) as Box<dyn Write>);
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, "file", &content[..]).unwrap();
        tar.finish().unwrap();
        drop(tar);

        let (unpacked, mut read) = (codec.decompress(&packed).unwrap(), Vec::new());
        for entry in tar::Archive::new(&unpacked[..]).entries().unwrap() {
            entry.unwrap().read_to_end(&mut read).unwrap();
        }
        assert!(read == content, "{}", codec.format());
    }
}

#[test]
fn an_abandoned_stream_and_one_that_a_panic_ends_read_as_cut() {
    let plain = mixed(2, 600_000);
    for (codec, open) in codecs().flat_map(|codec| WRITERS.map(|open| (codec.clone(), open))) {
        for flush in [Flush::None, Flush::Sync, Flush::Full] {
            for panics in [false, true] {
                let mut packed = Vec::new();
                let mut writer = open(&codec, &mut packed);
                writer.write_all(&plain).unwrap();
                writer.flush_with(flush).unwrap();
                writer.write_all(b"more").unwrap();
                if panics {
                    unwind_with(writer);
                } else {
                    writer.abandon();
                }
                assert_cut(&codec, &packed);
            }
        }
    }
}

fn unwind_with<T>(value: T) {
    let unwind = AssertUnwindSafe(move || {
        let _held = value;
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(catch_unwind(unwind).is_err());
}

#[test]
fn a_destructor_can_write_a_whole_stream_during_a_panic() {
    struct Saver<'a>(&'a mut Vec<u8>);
    impl Drop for Saver<'_> {
        fn drop(&mut self) {
            codec(Format::Gzip).writer(&mut *self.0).unwrap().write_all(b"state").unwrap();
        }
    }
    let mut packed = Vec::new();
    unwind_with(Saver(&mut packed));
    assert_eq!(codec(Format::Gzip).decompress(&packed).unwrap(), b"state");
}

/// Fails its first call, and is a vector afterwards.
struct FailsOnce<'a>(bool, &'a mut Vec<u8>);

impl Write for FailsOnce<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if std::mem::take(&mut self.0) {
            Err(io::Error::other("hiccup"))
        } else {
            self.1.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for FailsOnce<'_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.write(&[])
    }
}

#[test]
fn nothing_is_finished_after_a_failed_write_or_read() {
    let plain = mixed(3, 5 * MIB);
    for codec in codecs() {
        let mut packed = Vec::new();
        let mut writer = codec.writer(FailsOnce(true, &mut packed)).unwrap();
        assert!(writer.write_all(b"row").and_then(|()| writer.flush()).is_err());
        drop(writer);
        assert!(packed.is_empty(), "{}", codec.format());

        let result =
            codec.compress_stream(plain.chain(FailsOnce(true, &mut Vec::new())), &mut packed);
        assert_eq!(result.unwrap_err().kind(), ErrorKind::Io);
        assert_cut(&codec, &packed);
    }
}

#[test]
fn a_dropped_decompressing_writer_flushes_and_an_abandoned_one_does_not() {
    let gzip = codec(Format::Gzip);
    let (packed, mut output) = (gzip.compress(b"row").unwrap(), io::BufWriter::new(Vec::new()));
    let mut writer = gzip.decompressing_writer(&mut output).unwrap();
    writer.write_all(&packed).unwrap();
    assert!(writer.abandon().get_ref().is_empty());
    gzip.decompressing_writer(&mut output).unwrap().write_all(&packed).unwrap();
    assert_eq!(output.get_ref(), b"rowrow");
}

struct Errors(Mutex<Vec<(ThreadId, String)>>);

impl log::Log for Errors {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push((thread::current().id(), record.args().to_string()));
    }

    fn flush(&self) {}
}

#[test]
fn drop_logs_the_error_that_it_cannot_return() {
    static ERRORS: Errors = Errors(Mutex::new(Vec::new()));
    log::set_logger(&ERRORS).unwrap();
    log::set_max_level(log::LevelFilter::Error);
    let gzip = codec(Format::Gzip);
    let packed = gzip.compress(b"row").unwrap();
    gzip.writer(io::sink()).unwrap().write_all(b"row").unwrap();
    gzip.writer(FailsOnce(true, &mut Vec::new())).unwrap().write_all(b"row").unwrap();
    gzip.decompressing_writer(io::sink()).unwrap().write_all(&packed).unwrap();
    gzip.decompressing_writer(io::sink()).unwrap().write_all(&packed[..15]).unwrap();

    let mut errors = ERRORS.0.lock().unwrap().clone();
    errors.retain(|(thread, _)| *thread == thread::current().id());
    let [(_, unwritten), (_, cut)] = &errors[..] else { panic!("{errors:?}") };
    assert!(unwritten.contains("hiccup") && cut.contains("input ends"), "{errors:?}");
}
