//! The size of deflate's output, beside gzip's and from level to level.

use std::{env, fs, io::Write};

use wd_comp::{Codec, Format};

use crate::{data::*, other_tools::filter, shapes};

fn corpus() -> Vec<(String, Vec<u8>)> {
    let folder = env::var_os("WD_CORPUS").expect("WD_CORPUS names a folder of sample files");
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let files: Vec<_> = entries
        .map(|entry| (entry.file_name().display().to_string(), fs::read(entry.path()).unwrap()))
        .collect();
    assert!(!files.is_empty());
    files
}

/// The size of `plain` by each way to compress it.
fn sizes(level: i32, plain: &[u8]) -> [(&'static str, usize); 3] {
    let gzip = Codec::builder(Format::Gzip).level(level).build().unwrap();
    let mut writer = gzip.writer(Vec::new()).unwrap();
    writer.write_all(plain).unwrap();
    let outputs = [
        ("compress_stream", pack_stream(&gzip, plain)),
        ("writer", writer.finish().unwrap()),
        ("compress_into", in_one_call(&gzip, plain)),
    ];
    outputs.map(|(way, packed)| {
        assert!(gzip.decompress(&packed).unwrap() == plain, "{way} at level {level}");
        (way, packed.len())
    })
}

#[test]
#[ignore = "needs gzip and the sample data"]
fn level_6_is_never_much_larger_than_gzip() {
    let mut too_large = Vec::new();
    for (name, plain) in corpus().into_iter().chain(shapes::all()) {
        let theirs = filter(&["gzip", "-6n"], &plain).len();
        for (way, ours) in sizes(6, &plain) {
            if ours > theirs * 103 / 100 + plain.len() / 1000 {
                let excess = 100.0 * (ours as f64 / theirs as f64 - 1.0);
                too_large.push(format!("{name}, {way}: {ours} against {theirs}, {excess:+.1}%"));
            }
        }
    }
    assert!(too_large.is_empty(), "{}", too_large.join("\n"));
}

#[test]
fn level_10_is_no_larger_than_9_where_libdeflate_does_badly() {
    let lines: String = (0..30_000).map(|number| format!("{number}\n")).collect();
    for ((way, ten), (_, nine)) in
        sizes(10, lines.as_bytes()).into_iter().zip(sizes(9, lines.as_bytes()))
    {
        assert!(ten <= nine, "{way}: {ten} bytes after {nine}");
    }
}

#[test]
#[ignore = "needs the sample data"]
fn no_level_is_larger_than_the_one_below() {
    let (corpus, mut below, mut larger) = (corpus(), [usize::MAX; 3], Vec::new());
    for level in 1..=12 {
        let files: Vec<_> = corpus.iter().map(|(_, plain)| sizes(level, plain)).collect();
        for (index, below) in below.iter_mut().enumerate() {
            let (way, total) = (files[0][index].0, files.iter().map(|file| file[index].1).sum());
            if total > *below {
                larger.push(format!("{way} at level {level}: {total} after {below}"));
            }
            *below = total;
        }
    }
    assert!(larger.is_empty(), "{}", larger.join("\n"));
}
