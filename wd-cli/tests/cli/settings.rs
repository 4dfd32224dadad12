use std::fs::File;

use crate::sandbox::{LARGE, Sandbox, text};

#[test]
fn a_dictionary_helps_and_is_needed_again() {
    let (dir, data) = (Sandbox::new(), text(2000));
    dir.write("dict", &data);
    for format in ["zlib", "zstd"] {
        let packed = dir.pipe(&format!("compress --format {format} --dict dict"), &data).succeeds();
        assert!(packed.len() < 100, "{format}");
        assert_eq!(dir.pipe("decompress --dict dict", &packed).succeeds(), data);
        dir.pipe("decompress", &packed).exits(1, if format == "zlib" { "--dict" } else { "stdin" });
    }
    dir.wd("compress --dict dict").exits(1, "gzip has no dictionar");
    dir.wd("decompress --dict missing").exits(1, "missing: cannot open");
    File::create(dir.path("huge")).unwrap().set_len(3 << 30).unwrap();
    dir.wd("decompress --dict huge").exits(1, "up to 2 GiB");
}

#[test]
fn the_output_limit_is_exact_and_names_its_flag() {
    let dir = Sandbox::new();
    let packed = dir.pipe("compress", &text(2048)).succeeds();
    dir.pipe("decompress --max-output 2047", &packed).exits(1, "--max-output");
    (0..20).for_each(|index| dir.write(format!("{index}.gz"), &packed));
    let before = dir.names();
    dir.wd("decompress -r --max-output 2047 .").exits(1, "--max-output");
    assert_eq!(dir.names(), before);
    dir.wd("decompress -r --max-output 2K .").succeeds();
}

#[test]
fn the_window_limit_names_its_flag() {
    let dir = Sandbox::new();
    let packed = dir.pipe("compress --format zstd", &text(LARGE)).succeeds();
    dir.pipe("decompress --max-window-bits 10", &packed).exits(1, "--max-window-bits");
    dir.pipe("decompress --max-window-bits 32", &packed).exits(1, "--max-window-bits");
    assert!(dir.pipe("decompress --max-window-bits 24", &packed).succeeds() == text(LARGE));
}

#[test]
fn bgzf_is_gzip_with_block_sizes() {
    let dir = Sandbox::new();
    dir.write("a", text(LARGE));
    dir.write("b", "small");
    dir.wd("compress --format BGZF a b").succeeds();
    assert_eq!([&dir.read("a.gz")[12..14], &dir.read("b.gz")[12..14]], [b"BC"; 2]);
    assert!(dir.wd("decompress -c a.gz").succeeds() == text(LARGE));
}
