//! Uses the C compiler to check that the header and the Rust layouts agree.

use std::{
    fmt::Write as _,
    io::Write,
    process::{Command, Stdio},
};

use wd_core::comp::Format;

use crate::{HEADER, abi};

/// The compiler's diagnostics for the header followed by `checks`.
fn compiler_errors(checks: &str) -> String {
    let arguments = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-pedantic", "-std=c11", "-x"];
    let mut compiler = Command::new("cc");
    compiler.args(arguments).args(["c", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut compiler = compiler.spawn().unwrap();
    write!(compiler.stdin.take().unwrap(), "{HEADER}\n{checks}").unwrap();
    String::from_utf8(compiler.wait_with_output().unwrap().stderr).unwrap()
}

fn static_assert(claim: String) -> String {
    format!("_Static_assert({claim}, \"{claim}\");\n")
}

#[test]
fn every_field_lies_where_the_header_has_it() {
    let mut checks = String::new();
    for (name, size, fields) in abi::LAYOUTS {
        checks += &static_assert(format!("sizeof({name}) == {size}"));
        for &(field, offset, size) in *fields {
            let field = if field == "this" { "self" } else { field };
            checks += &static_assert(format!("offsetof({name}, {field}) == {offset}"));
            checks += &static_assert(format!("sizeof((({name} *)0)->{field}) == {size}"));
        }
        // A field that only the header has would be left out here, even one that fills a gap.
        let zeros = vec!["0"; fields.len()].join(", ");
        writeln!(checks, "{name} all_of_{name} = {{{zeros}}};").unwrap();
    }
    assert_eq!(compiler_errors(&checks), "");
    assert_eq!(HEADER.matches("typedef struct").count(), abi::LAYOUTS.len());
    assert_ne!(compiler_errors(&static_assert("sizeof(wd_job) == 1".into())), "");
}

#[test]
fn every_constant_has_the_header_s_value() {
    let constants = include_str!("abi.rs").lines().filter_map(|line| {
        let (name, value) = line.strip_prefix("pub const ")?.split_once(": u32 = ")?;
        Some((if name == "VERSION" { "ABI_VERSION" } else { name }, value.strip_suffix(';')?))
    });
    let mut checks: String =
        constants.map(|(name, value)| static_assert(format!("WD_{name} == {value}"))).collect();
    assert!(checks.lines().count() > 20);
    for &format in Format::ALL {
        let (code, bound) = (format as u32 + 1, format.bound(100_000));
        checks += &static_assert(format!("WD_BOUND({code}, 100000) == {bound}"));
    }
    assert_eq!(compiler_errors(&checks), "");
}

/// Released plugins were built on these. A later version may only add to the end of a struct.
#[test]
fn version_1_s_layouts_stay() {
    let first: &[&[usize]] = &[
        &[0, 4, 8, 12, 16, 24, 32, 40, 48],
        &[0, 4, 8, 16, 24, 32, 40, 44],
        &[0, 8],
        &[0, 4, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96],
        &[0, 4, 8, 16, 24, 32],
        &[0, 8, 16, 24, 32, 40, 48],
        &[0, 8, 16],
        &[0, 4, 8, 16, 24, 28, 32, 40, 48, 56, 64],
        &[0, 4, 8, 12, 16, 24],
        &[0, 4, 8],
    ];
    for (offsets, (name, _, fields)) in first.iter().zip(abi::LAYOUTS) {
        let now: Vec<_> = fields.iter().map(|field| field.1).collect();
        assert!(now.starts_with(offsets), "{name}");
    }
}
