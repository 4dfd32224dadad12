//! The environment variables: UADK's, and the plugin path.

use std::{
    env,
    ffi::{OsStr, OsString},
    ops::RangeInclusive,
    os::unix::ffi::OsStrExt,
};

use wd_core::{Error, ErrorKind, OPERATIONS, OperationNames, Result, fault, trusted_var};

use super::{
    EngineBuilder, WaitMode,
    builder::{MAX_CONTEXTS, MAX_THREADS, Quota},
};
use crate::Mode;

/// Linux has no more.
const NODES: RangeInclusive<usize> = 0..=1023;

/// A node, a mode and a lane.
type Kind = (u32, Mode, &'static str);
/// A value, or what is wrong with its text.
type Parsed<T> = std::result::Result<T, String>;

impl EngineBuilder {
    /// Starts from the defaults as the environment changes them. Later calls on the builder win.
    ///
    /// | Variable | Example | Acts as |
    /// |---|---|---|
    /// | `WD_COMP_CTX_NUM` | `sync-comp:2@0,async-decomp:4@1` | [`contexts_on`](Self::contexts_on) |
    /// | `WD_COMP_EPOLL_EN` | `1` | [`WaitMode::Sleep`] |
    /// | `WD_COMP_ASYNC_POLL_EN` | `1` | Makes the next one count |
    /// | `WD_COMP_ASYNC_POLL_NUM` | `2@0,1@1`; `1@0` if unset | [`pollers`](Self::pollers) |
    /// | `WD_PLUGIN_PATH` | `/opt/a.so:/opt/plugins`; set-uid programs ignore it | [`plugin`](Self::plugin) |
    /// | `D_FI_CONFIG` | `faults.yaml` | [`fault::init_from_env`] |
    ///
    /// The first four are read for each of [`OPERATIONS`] that has a prefix, here `WD_COMP`.
    ///
    /// # Errors
    /// A value is bad. The message names the variable and the piece.
    pub fn from_env() -> Result<Self> {
        fault::init_from_env()?;
        let builder = Self::from_lookup(|name| env::var_os(name))?;
        Ok(paths(&trusted_var("WD_PLUGIN_PATH").unwrap_or_default()).fold(builder, Self::plugin))
    }

    fn from_lookup(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let mut builder = Self::new();
        for names in OPERATIONS {
            builder.settings.quotas.extend(read_contexts(names, &lookup)?);
            if Variable::read(names, "EPOLL_EN", &lookup)?.is_on()? {
                builder = builder.wait_mode(WaitMode::Sleep);
            }
            for (node, threads) in read_pollers(names, &lookup)? {
                builder = builder.pollers(node, threads);
            }
        }
        builder.quotas_from_env = builder.settings.quotas.len();
        Ok(builder)
    }
}

/// The contexts that an operation's variable `CTX_NUM` asks for, in its order.
pub fn contexts(names: &OperationNames) -> Result<Vec<Quota>> {
    read_contexts(names, |name| env::var_os(name))
}

/// The nodes of an operation's variable `ASYNC_POLL_NUM`, each with its number of pollers. There are
/// none unless its `ASYNC_POLL_EN` is on.
pub fn pollers(names: &OperationNames) -> Result<Vec<(u32, usize)>> {
    read_pollers(names, |name| env::var_os(name))
}

fn read_contexts(
    names: &OperationNames,
    lookup: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<Quota>> {
    let variable = Variable::read(names, "CTX_NUM", lookup)?;
    let listed = variable.list(|piece| count_of_kind(names, piece))?;
    let quota = |((node, mode, operation), count): (Kind, _)| Quota {
        node,
        mode,
        operation: operation.into(),
        count,
    };
    Ok(listed.into_iter().map(quota).collect())
}

fn read_pollers(
    names: &OperationNames,
    lookup: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<(u32, usize)>> {
    let read = |suffix| Variable::read(names, suffix, &lookup);
    let listed = read("ASYNC_POLL_NUM")?.list(|piece| count_on_node(piece, MAX_THREADS))?;
    Ok(match read("ASYNC_POLL_EN")?.is_on()? {
        false => Vec::new(),
        true if listed.is_empty() => vec![(0, 1)],
        true => listed,
    })
}

/// An empty piece names nothing. In `PATH` it would be the current folder.
fn paths(list: &OsStr) -> impl Iterator<Item = &OsStr> {
    let list = list.as_bytes();
    let pieces =
        list.strip_prefix("\u{feff}".as_bytes()).unwrap_or(list).split(|&byte| byte == b':');
    pieces.map(<[u8]>::trim_ascii).filter(|piece| !piece.is_empty()).map(OsStr::from_bytes)
}

struct Variable {
    name: String,
    /// Empty if it is unset.
    text: String,
}

impl Variable {
    /// An operation without a prefix has no variables, so they count as unset.
    fn read(
        names: &OperationNames,
        suffix: &str,
        lookup: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self> {
        let name = names.variable_prefix.map(|prefix| format!("{prefix}_{suffix}"));
        let value = name.as_deref().and_then(lookup).unwrap_or_default();
        let name = name.unwrap_or_default();
        let variable = Self { name, text: value.to_string_lossy().into_owned() };
        if value.to_str().is_none() {
            let piece = variable.pieces().find(|piece| piece.contains(char::REPLACEMENT_CHARACTER));
            return Err(variable.reject(piece.unwrap_or_default(), "it is not UTF-8"));
        }
        Ok(variable)
    }

    fn pieces(&self) -> impl Iterator<Item = &str> {
        let pieces = self.text.trim_start_matches('\u{feff}').split(',');
        pieces.map(str::trim).filter(|piece| !piece.is_empty())
    }

    fn is_on(&self) -> Result<bool> {
        match self.pieces().collect::<Vec<_>>()[..] {
            [] | ["0"] => Ok(false),
            ["1"] => Ok(true),
            _ => Err(self.reject(self.text.trim(), "expected 0 or 1")),
        }
    }

    /// Reads each piece as a count, and what it is a count of.
    fn list<K: PartialEq>(
        &self,
        parse: impl Fn(&str) -> Parsed<(K, usize)>,
    ) -> Result<Vec<(K, usize)>> {
        let mut entries: Vec<(K, usize)> = Vec::new();
        for piece in self.pieces() {
            let (key, count) = parse(piece).map_err(|why| self.reject(piece, &why))?;
            let mut earlier = self.pieces().zip(&entries);
            if let Some((first, _)) = earlier.find(|(_, (other, _))| *other == key) {
                return Err(self.reject(piece, &format!("{first:?} has set that already")));
            }
            entries.push((key, count));
        }
        Ok(entries)
    }

    fn reject(&self, piece: &str, why: &str) -> Error {
        Error::with_message(ErrorKind::InvalidSetting, format!("{}: {piece:?}: {why}", self.name))
    }
}

fn count_of_kind(names: &OperationNames, piece: &str) -> Parsed<(Kind, usize)> {
    let modes = [("sync", Mode::Sync), ("async", Mode::Async)];
    let kinds = Vec::from_iter(modes.into_iter().flat_map(|(prefix, mode)| {
        let lanes = names.lanes_in_variables.iter().zip(names.lanes);
        lanes.map(move |(short, &lane)| (format!("{prefix}-{short}"), mode, lane))
    }));
    let spellings = Vec::from_iter(kinds.iter().map(|(name, ..)| name.as_str()));
    let (kind, rest) = piece
        .split_once(':')
        .ok_or_else(|| format!("expected KIND:COUNT@NODE, such as {}:2@0", spellings[0]))?;
    let kind: String = kind.split_whitespace().collect();
    let &(_, mode, operation) = kinds
        .iter()
        .find(|(name, ..)| name.eq_ignore_ascii_case(&kind))
        .ok_or_else(|| format!("the kind must be one of {}", spellings.join(", ")))?;
    let (node, count) = count_on_node(rest, MAX_CONTEXTS)?;
    Ok(((node, mode, operation), count))
}

/// Returns the node, then the count.
fn count_on_node(text: &str, most: usize) -> Parsed<(u32, usize)> {
    let (count, node) = text.split_once('@').ok_or("expected COUNT@NODE, such as 2@0")?;
    let count = number("count", count, 1..=most)?;
    Ok((number("node", node, NODES)? as u32, count))
}

fn number(name: &str, text: &str, range: RangeInclusive<usize>) -> Parsed<usize> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| {
        format!("the {name} must be a number from {} to {}", range.start(), range.end())
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const CONTEXTS: &str = "WD_COMP_CTX_NUM";
    const EPOLL: &str = "WD_COMP_EPOLL_EN";
    const POLL: &str = "WD_COMP_ASYNC_POLL_EN";
    const POLLERS: &str = "WD_COMP_ASYNC_POLL_NUM";

    fn read(variables: &[(&str, &str)]) -> Result<EngineBuilder> {
        EngineBuilder::from_lookup(|name| {
            variables.iter().find(|(other, _)| *other == name).map(|(_, value)| value.into())
        })
    }

    #[track_caller]
    fn assert_acts_as(variables: &[(&str, &str)], expected: EngineBuilder) {
        assert_eq!(format!("{:?}", read(variables).unwrap()), format!("{expected:?}"));
    }

    #[test]
    fn empty_and_zero_are_the_defaults() {
        for value in ["", " ", "\r", ",\r\n"] {
            let all = [CONTEXTS, EPOLL, POLL, POLLERS].map(|name| (name, value));
            assert_acts_as(&all, EngineBuilder::new());
        }
        assert_acts_as(&[(EPOLL, "0"), (POLL, "0"), (POLLERS, "2@1")], EngineBuilder::new());
    }

    #[test]
    fn untidy_values_read_like_clean_ones() {
        for contexts in [
            "sync-comp:2@0,async-decomp:1024@3,sync-comp:1@1",
            "\u{feff} SYNC-Comp : 2 @ 0 ,\tasync - decomp:1024@3, sync-comp:01@1,\r",
        ] {
            let expected = EngineBuilder::new()
                .contexts_on(0, Mode::Sync, "compress", 2)
                .contexts_on(3, Mode::Async, "decompress", 1024)
                .contexts_on(1, Mode::Sync, "compress", 1);
            assert_acts_as(&[(CONTEXTS, contexts)], expected);
        }
        assert_acts_as(&[(EPOLL, " 1\r")], EngineBuilder::new().wait_mode(WaitMode::Sleep));
        assert_acts_as(&[(POLL, "1,")], EngineBuilder::new().pollers(0, 1));
        let pollers = EngineBuilder::new().pollers(1, 2).pollers(2, 3);
        assert_acts_as(&[(POLL, "1"), (POLLERS, "2@1, 3 @2,\r")], pollers);
    }

    #[test]
    fn an_untidy_plugin_path_reads_like_a_clean_one() {
        let read: Vec<_> = paths(OsStr::new("\u{feff} a b.so ::/c:\r\n")).collect();
        assert_eq!(read, ["a b.so", "/c"]);
    }

    #[test]
    fn later_calls_win() {
        let builder = read(&[(CONTEXTS, "sync-comp:2@0"), (EPOLL, "1"), (POLL, "1")]).unwrap();
        let builder = builder.contexts_on(1, Mode::Async, "compress", 5).contexts(3).contexts(4);
        let settings = builder.wait_mode(WaitMode::Spin).pollers(0, 6).settings;
        assert_eq!(settings.quotas.iter().map(|quota| quota.count).collect::<Vec<_>>(), [5]);
        assert_eq!((settings.spin, settings.pollers), (Duration::MAX, vec![(0, 6)]));
    }

    #[test]
    fn errors_name_the_variable_and_the_piece() {
        for (name, before, piece, why) in [
            (CONTEXTS, "sync-comp:1@0,", "2@0", "KIND:COUNT@NODE"),
            (CONTEXTS, "", "sync:2@0", "the kind"),
            (CONTEXTS, "", "sync-comp:2", "COUNT@NODE"),
            (CONTEXTS, "", "sync-comp:0@0", "from 1 to 1024"),
            (CONTEXTS, "", "sync-comp:1025@0", "from 1 to 1024"),
            (CONTEXTS, "", "sync-comp:1 2@0", "the count"),
            (CONTEXTS, "", "sync-comp:1@-1", "the node"),
            (CONTEXTS, "", "sync-comp:1@4294967296", "the node"),
            (CONTEXTS, "sync-comp:1@0,", "Sync-comp:2@0", "\"sync-comp:1@0\" has set"),
            (EPOLL, "", "2", "0 or 1"),
            (EPOLL, "", "1,1", "0 or 1"),
            (POLL, "", "y\nes", "0 or 1"),
            (POLLERS, "1@0,", "99999999999999999999@1", "the count"),
            (POLLERS, "1@0,", "2@0", "already"),
        ] {
            let error = read(&[(name, &format!("{before}{piece}"))]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidSetting);
            assert!(error.cause().starts_with(&format!("{name}: {piece:?}: ")), "{error}");
            assert!(error.cause().contains(why), "{error}");
        }
        let bytes = |name: &str| (name == POLLERS).then(|| OsStr::from_bytes(b"1@0,\xff@1").into());
        let error = EngineBuilder::from_lookup(bytes).unwrap_err();
        assert_eq!(error.cause(), format!("{POLLERS}: \"\u{fffd}@1\": it is not UTF-8"));
    }
}
