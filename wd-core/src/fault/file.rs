//! CaRT's fault file.

use std::{fs::File, io::Read, path::Path, sync::OnceLock};

use super::{
    Rule, Selector, number, registry,
    yaml::{Key, Parsed, Reader, YamlError},
};
use crate::{Error, ErrorKind, Result, trusted_var};

const VARIABLE: &str = "D_FI_CONFIG";
const MAX_FILE_BYTES: u64 = 1 << 20;
const UNKNOWN_TOP_KEY: &str = "unknown; the keys here are seed and fault_config";
const UNKNOWN_ENTRY_KEY: &str = "unknown; the keys here are id, name, probability_x, \
    probability_y, interval, max_faults, err_code and argument";

/// Sets the rules in a YAML file of at most 1 MiB. It leaves the switch alone.
///
/// # Errors
/// The file is unreadable or malformed. No rule is set then.
pub fn load(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let rules = read(path)?;
    if rules.is_empty() {
        log::warn!(target: "fi", "{path:?} has no rules, so it injects no fault");
    }
    registry::set_all(rules);
    Ok(())
}

/// Loads the file that `D_FI_CONFIG` names, and turns the switch on.
///
/// It does nothing if the variable is unset or empty, or if the program has more rights than its
/// caller (set-uid, set-gid, file capabilities). Later calls only repeat the first one's result.
///
/// # Errors
/// The file is unreadable or malformed.
pub fn init_from_env() -> Result<()> {
    static RESULT: OnceLock<Result<()>> = OnceLock::new();
    RESULT.get_or_init(load_from_env).clone()
}

fn load_from_env() -> Result<()> {
    let Some(path) = trusted_var(VARIABLE) else { return Ok(()) };
    load(path).map_err(|error| {
        Error::with_message(error.kind(), format!("{VARIABLE}: {}", error.cause()))
    })?;
    registry::enable();
    Ok(())
}

fn read(path: &Path) -> Result<Vec<(Selector, Rule)>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Error::from_io(ErrorKind::InvalidSetting, format!("cannot read {path:?}"), error)
        })?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("{path:?} is larger than 1 MiB, the most for a fault file");
        return Err(Error::with_message(ErrorKind::Limit, message));
    }
    let text = decode(&bytes);
    // Text pasted from a web page has no-break spaces where YAML needs plain ones.
    parse(&text).or_else(|_| parse(&text.replace('\u{A0}', " "))).map_err(
        |YamlError { line, message }| {
            Error::with_message(
                ErrorKind::InvalidSetting,
                format!("{path:?}, line {line}: {message}"),
            )
        },
    )
}

/// Decodes lossily, because invalid bytes are harmless in a comment. The reader rejects them in a
/// value.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

fn parse(text: &str) -> Parsed<Vec<(Selector, Rule)>> {
    // The parser would treat a NUL byte as the end of the file, and drop the rules after it.
    if let Some((before, _)) = text.split_once('\0') {
        let message = "there is a NUL byte; save the file as UTF-8".into();
        return Err(YamlError { line: before.split('\n').count(), message });
    }
    let (mut seed, mut rules) = (0, Vec::new());
    Reader::new(text).document(|reader, key| match key.name.as_str() {
        "seed" => {
            seed = number::parse_without_octal(&reader.text(key)?).map_err(|why| key.error(why))?;
            Ok(())
        }
        "fault_config" => reader.list_of_maps(key, |reader| {
            rules.push(entry(reader)?);
            Ok(())
        }),
        _ => Err(key.error(UNKNOWN_TOP_KEY)),
    })?;
    Ok(rules.into_iter().map(|(selector, rule)| (selector, rule.seed(seed))).collect())
}

fn entry(reader: &mut Reader) -> Parsed<(Selector, Rule)> {
    let missing_selector = reader.error("the entry needs the key \"id\" or \"name\"");
    let (mut selector, mut rule) = (None, Rule::new());
    reader.rest_of_map(|reader, key| {
        match key.name.as_str() {
            "id" | "name" if selector.is_some() => {
                return Err(key.error("an entry takes an id or a name, not both"));
            }
            "id" => selector = Some(integer::<u32>(reader, key)?.into()),
            "name" => selector = Some(name(reader, key)?),
            "probability_x" => rule.probability_x = integer(reader, key)?,
            "probability_y" => rule.probability_y = integer(reader, key)?,
            "interval" => rule.interval = integer(reader, key)?,
            "max_faults" => rule.max_faults = integer(reader, key)?,
            "err_code" => rule.err_code = err_code(reader, key)?,
            "argument" => rule = rule.clone().argument(reader.text(key)?),
            _ => return Err(key.error(UNKNOWN_ENTRY_KEY)),
        }
        Ok(())
    })?;
    Ok((selector.ok_or(missing_selector)?, rule))
}

fn integer<T: TryFrom<i128>>(reader: &mut Reader, key: &Key) -> Parsed<T> {
    number::parse(&reader.text(key)?).map_err(|why| key.error(why))
}

/// Any 32 bits, written with a sign or without.
fn err_code(reader: &mut Reader, key: &Key) -> Parsed<i32> {
    let text = reader.text(key)?;
    number::parse(&text)
        .or_else(|_| number::parse(&text).map(u32::cast_signed))
        .map_err(|why| key.error(why))
}

fn name(reader: &mut Reader, key: &Key) -> Parsed<Selector> {
    match reader.text(key)?.trim() {
        "" => Err(key.error("the name is empty")),
        name => Ok(name.into()),
    }
}
