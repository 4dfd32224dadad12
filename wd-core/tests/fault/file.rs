//! The fault file.

use std::fs;

use wd_core::{
    ErrorKind, Result,
    fault::{self, Point, Rule},
};

use crate::firings;

fn load(bytes: impl AsRef<[u8]>) -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("faults.yaml");
    fs::write(&path, bytes).unwrap();
    fault::load(path)
}

#[test]
fn a_file_sets_the_same_rule_as_the_builder_however_it_is_saved() {
    let point = Point::new("from.file", 100);
    fault::set(100, Rule::new().probability(8, 16).interval(2).max_faults(30).seed(77));
    let expected = firings(&point, 500);
    let text = "fault_config:\n  - id: 100\n  - id: 0x64\n    probability_x: 010\n    \
        probability_y: '16'\n    interval: +2 # even\n    max_faults: 30\nseed: 077\n";
    let with_bom = format!("\u{FEFF}{text}");
    for bytes in [
        text.into(),
        with_bom.replace('\n', "  \r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace(' ', "\u{A0}").into(),
        text.replace("id: 0x64", "name: from.file").to_uppercase().into(),
        format!("---\n{text}...\n").into(),
        [b"# caf\xE9\n", text.as_bytes()].concat(),
        with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<u8>>(),
    ] {
        load(&bytes).unwrap();
        assert_eq!(firings(&point, 500), expected, "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_point_gets_the_code_and_the_argument() {
    fault::enable();
    for code in ["-2", "0xFFFFFFFE"] {
        load(format!("fault_config: [{{id: 101, err_code: {code}, argument: 007}}]")).unwrap();
        let firing = Point::new("told", 101).fires().unwrap();
        assert_eq!((firing.err_code(), firing.argument()), (-2, Some("007")));
    }
}

#[test]
fn a_file_may_have_no_rules() {
    for text in ["", "# none\n", "---\n", "seed: 1\nfault_config:\n", "fault_config: []"] {
        assert!(load(text).is_ok(), "{text:?}");
    }
}

#[test]
fn a_flaw_is_located_and_sets_no_rule() {
    for (third_line, message) in [
        ("    intervall: 2", "line 3: key \"intervall\": unknown"),
        ("sead: 2", "line 3: key \"sead\": unknown"),
        ("    interval: often", "line 3: key \"interval\": \"often\" is not a whole number"),
        ("    interval: 08", "\"08\" is not a whole number"),
        ("    probability_x: 0.5", "\"0.5\" is not a whole number"),
        ("    interval:", "line 3: key \"interval\""),
        ("    interval: -1", "-1 is out of range"),
        ("seed: 4294967296", "key \"seed\": 4294967296 is out of range"),
        ("    id: 5", "line 3: key \"id\": given twice"),
        ("    name: a", "not both"),
        ("  - interval: 2", "line 3: the entry needs"),
        ("  - 7", "line 3: expected `key: value`"),
        ("    argument: [[[[a]]]]", "expected one value"),
        ("  - {id: &a 1, interval: *a}", "line 3: aliases"),
        ("    argument: \"open", "not valid YAML"),
        ("\0  - id: 1", "line 3: there is a NUL"),
        ("---\nseed: 1", "second YAML document"),
    ] {
        let error = load(format!("fault_config:\n  - id: 102\n{third_line}\n")).unwrap_err();
        let cause = error.cause();
        assert!(cause.contains("faults.yaml") && cause.contains(message), "{third_line}: {cause}");
    }
    assert_eq!(firings(&Point::new("unset", 102), 1), []);
}

#[test]
fn size_and_depth_are_bounded() {
    load(vec![b'#'; 1 << 20]).unwrap();
    assert_eq!(load(vec![b'#'; (1 << 20) + 1]).unwrap_err().kind(), ErrorKind::Limit);
    for nesting in ["[", "{", "- ", "? "] {
        assert_eq!(load(nesting.repeat(200_000)).unwrap_err().kind(), ErrorKind::InvalidSetting);
    }
}
