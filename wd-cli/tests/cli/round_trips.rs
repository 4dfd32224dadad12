use crate::sandbox::{FORMATS, LARGE, Sandbox, text};

const SIZES: [usize; 3] = [0, 1000, LARGE];

#[test]
fn files_are_replaced_and_restored() {
    for data in SIZES.map(text) {
        for (format, suffix) in FORMATS {
            let (dir, packed) = (Sandbox::new(), format!("a.txt.{suffix}"));
            dir.write("a.txt", &data);
            dir.wd(&format!("compress --format {format} a.txt")).succeeds();
            assert_eq!(dir.names(), [packed.as_str()]);
            dir.wd(&format!("decompress {packed}")).succeeds();
            assert_eq!(dir.names(), ["a.txt"]);
            assert!(dir.read("a.txt") == data, "{format}, {} bytes", data.len());
        }
    }
}

#[test]
fn pipes_restore_the_data() {
    let dir = Sandbox::new();
    for data in SIZES.map(text) {
        for (format, _) in FORMATS {
            let packed = dir.pipe(&format!("compress --format {format}"), &data).succeeds();
            let args =
                if format == "deflate" { "compress -d --format deflate -" } else { "decompress" };
            assert!(dir.pipe(args, &packed).succeeds() == data, "{format}, {} bytes", data.len());
        }
    }
}

#[test]
fn the_thread_count_does_not_change_the_bytes() {
    let (dir, data) = (Sandbox::new(), text(LARGE));
    assert!(
        dir.pipe("compress -p1", &data).succeeds() == dir.pipe("compress -p 3", &data).succeeds()
    );
}

#[test]
fn content_outranks_the_suffix() {
    let dir = Sandbox::new();
    dir.write("a.gz", dir.pipe("compress --format ZSTD", b"hello").succeeds());
    assert_eq!(dir.wd("decompress -c a.gz").succeeds(), b"hello");
    dir.wd("decompress --format gzip -c a.gz").exits(1, "a.gz: corrupt data");
}

#[test]
fn several_inputs_share_stdout_where_the_format_allows() {
    let dir = Sandbox::new();
    dir.write("a", "one ");
    let packed = dir.pipe("compress -c a -", b"two").succeeds();
    assert_eq!(dir.pipe("decompress", &packed).succeeds(), b"one two");
    assert_eq!(dir.wd("compress --format zlib -c a a").exits(1, "only one input"), b"");
    assert_eq!(dir.names(), ["a"]);
}
