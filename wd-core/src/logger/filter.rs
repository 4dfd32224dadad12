//! Which records are written.

use log::{Level, LevelFilter};

use super::{
    target::{self, FACILITIES, STREAMS, Target},
    variables::{self, Parsed, Variables, items},
};

const ALWAYS_ENABLED: [&str; 3] = ["mem", "misc", "clog"];

#[derive(Debug)]
pub(super) struct Filter {
    mask: Mask,
    /// `None` enables all facilities. The same goes for `streams`.
    facilities: Option<Vec<String>>,
    streams: Option<Vec<&'static str>>,
}

#[derive(Debug)]
struct Mask {
    level: LevelFilter,
    exceptions: Vec<(String, LevelFilter)>,
}

impl Filter {
    pub(super) fn from_variables(variables: &mut Variables, own: &[&str]) -> Self {
        let mask = variables.parse("D_LOG_MASK", |text| Mask::parse(text, own));
        let facilities =
            variables.parse("DD_SUBSYS", |text| some_or_all(text, |name| facility(name, own)));
        let streams = variables.parse("DD_MASK", |text| some_or_all(text, stream));
        Self {
            mask: mask.unwrap_or(Mask::DEFAULT),
            facilities: facilities.flatten(),
            streams: streams.flatten(),
        }
    }

    pub(super) fn max_level(&self) -> LevelFilter {
        self.mask.exceptions.iter().map(|(_, level)| *level).fold(self.mask.level, Ord::max)
    }

    pub(super) fn allows(&self, level: Level, target: &Target) -> bool {
        let is_its_facility = |name: &str| name.eq_ignore_ascii_case(target.facility);
        let exception = self.mask.exceptions.iter().rfind(|(name, _)| is_its_facility(name));
        let facility_is_on = self.facilities.as_ref().is_none_or(|enabled| {
            enabled.iter().map(String::as_str).chain(ALWAYS_ENABLED).any(is_its_facility)
        });
        let stream_is_on = level < Level::Debug
            || self.streams.as_ref().is_none_or(|streams| streams.contains(&target.stream));
        level <= exception.map_or(self.mask.level, |(_, level)| *level)
            && facility_is_on
            && stream_is_on
    }
}

impl Mask {
    const DEFAULT: Self = Self { level: LevelFilter::Warn, exceptions: Vec::new() };

    fn parse(text: &str, own: &[&str]) -> Parsed<Self> {
        let mut mask = Self::DEFAULT;
        for item in items(text) {
            let (name, level) = item.split_once('=').unwrap_or(("all", item));
            let (name, level) = (name.trim(), variables::level(level.trim())?);
            if is_all(name) {
                mask = Self { level, exceptions: Vec::new() };
            } else {
                mask.exceptions.push((facility(name, own)?, level));
            }
        }
        Ok(mask)
    }
}

fn is_all(name: &str) -> bool {
    name.eq_ignore_ascii_case("all")
}

fn some_or_all<T>(text: &str, parse: impl Fn(&str) -> Parsed<T>) -> Parsed<Option<Vec<T>>> {
    let some: Vec<_> =
        items(text).filter(|item| !is_all(item)).map(parse).collect::<Parsed<_>>()?;
    Ok((!some.is_empty() && !items(text).any(is_all)).then_some(some))
}

/// An unknown name is rejected, because a typo in `DD_SUBSYS` would otherwise silence the log.
fn facility(name: &str, own: &[&str]) -> Parsed<String> {
    let known = || own.iter().chain(FACILITIES).map(|known| target::facility(known));
    let lower_case = name.to_ascii_lowercase();
    let wanted = target::facility(&lower_case);
    if name.is_empty() || !known().any(|known| known.eq_ignore_ascii_case(wanted)) {
        let known = known().collect::<Vec<_>>().join(", ");
        return Err(format!("{name:?} is not a facility; use all, {known}"));
    }
    Ok(wanted.into())
}

fn stream(name: &str) -> Parsed<&'static str> {
    target::stream(name)
        .ok_or_else(|| format!("{name:?} is not a debug stream; use all, {}", STREAMS.join(", ")))
}
