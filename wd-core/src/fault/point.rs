//! The places where faults are injected.

use std::{fmt, sync::Arc};

use super::{registry, rule::ActiveRule};

/// A place in the code that can be made to fail. wd's own have numbers from 1000 to 9999.
#[derive(Debug)]
pub struct Point {
    name: &'static str,
    id: u32,
}

impl Point {
    /// A point that rules can select by its name or by its number.
    pub const fn new(name: &'static str, id: u32) -> Self {
        Self { name, id }
    }

    /// The point's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The point's number.
    pub const fn id(&self) -> u32 {
        self.id
    }

    /// Visits the point, and says whether to fail this time.
    ///
    /// While the switch is off, this is one relaxed load and a branch.
    #[inline]
    #[must_use]
    pub fn fires(&self) -> Option<Firing> {
        if registry::is_enabled() { self.visit() } else { None }
    }

    #[cold]
    #[inline(never)]
    fn visit(&self) -> Option<Firing> {
        let active = registry::rule_for(self).filter(|active| active.should_fire())?;
        log::info!(target: "fi", "fault point {} ({}) fires", self.name, self.id);
        Some(Firing(active))
    }
}

/// A decision to fail, with what the rule tells the point.
#[derive(Clone, Debug)]
pub struct Firing(Arc<ActiveRule>);

impl Firing {
    /// The rule's error code; 0 if it gives none.
    pub fn err_code(&self) -> i32 {
        self.0.rule.err_code
    }

    /// The rule's free text.
    pub fn argument(&self) -> Option<&str> {
        self.0.rule.argument.as_deref()
    }
}

/// Which point a rule is for. Make one from a number, a name in any case, or a `&Point`, which
/// stands for its number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector(Key);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Id(u32),
    Name(String),
}

impl Selector {
    pub(super) fn selects(&self, point: &Point) -> bool {
        match &self.0 {
            Key::Id(id) => *id == point.id,
            Key::Name(name) => name.eq_ignore_ascii_case(point.name),
        }
    }
}

impl From<u32> for Selector {
    fn from(id: u32) -> Self {
        Self(Key::Id(id))
    }
}

impl From<&str> for Selector {
    fn from(name: &str) -> Self {
        Self(Key::Name(name.trim().to_ascii_lowercase()))
    }
}

impl From<&Point> for Selector {
    fn from(point: &Point) -> Self {
        point.id.into()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Key::Id(id) => write!(f, "{id}"),
            Key::Name(name) => write!(f, "{name:?}"),
        }
    }
}
