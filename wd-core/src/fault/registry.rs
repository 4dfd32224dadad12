//! The process-wide enable flag and rules. They use no lock, so a forked child cannot inherit a
//! held one.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use arc_swap::ArcSwapOption;

use super::{Counts, Point, Rule, Selector, rule::ActiveRule};

type Entry = (Selector, Arc<ActiveRule>);

static ENABLED: AtomicBool = AtomicBool::new(false);
/// The newest comes first.
static RULES: ArcSwapOption<Vec<Entry>> = ArcSwapOption::const_empty();

/// Turns the switch on: points follow their rules.
pub fn enable() {
    ENABLED.store(true, Relaxed);
}

/// Turns the switch off: no point fires. Rules and their counts stay.
pub fn disable() {
    ENABLED.store(false, Relaxed);
}

/// Whether the switch is on.
#[inline]
pub fn is_enabled() -> bool {
    ENABLED.load(Relaxed)
}

/// Gives a point a rule in place of any earlier one, with fresh counts.
///
/// If a point has one rule by name and one by number, it follows the newer.
pub fn set(point: impl Into<Selector>, rule: Rule) {
    set_all(vec![(point.into(), rule)]);
}

/// Removes the rule that was set with this selector.
pub fn clear(point: impl Into<Selector>) {
    let point = point.into();
    update(|old| old.iter().filter(|(selector, _)| *selector != point).cloned().collect());
}

/// Removes every rule.
pub fn clear_all() {
    RULES.store(None);
}

/// The counts of the rule that was set with this selector; zeros if there is none.
pub fn counts(point: impl Into<Selector>) -> Counts {
    let point = point.into();
    find(|selector| *selector == point).map(|active| active.counts()).unwrap_or_default()
}

pub(super) fn set_all(rules: Vec<(Selector, Rule)>) {
    let mut new = Vec::new();
    for (selector, rule) in rules {
        log::debug!(target: "fi", "fault point {selector} follows {rule:?}");
        new.push((selector, Arc::new(ActiveRule::new(rule))));
    }
    update(|old| {
        let mut seen = HashSet::new();
        new.iter().rev().chain(old).filter(|(selector, _)| seen.insert(selector)).cloned().collect()
    });
}

pub(super) fn rule_for(point: &Point) -> Option<Arc<ActiveRule>> {
    find(|selector| selector.selects(point))
}

fn find(wanted: impl Fn(&Selector) -> bool) -> Option<Arc<ActiveRule>> {
    let rules = RULES.load();
    rules.as_ref()?.iter().find(|(selector, _)| wanted(selector)).map(|(_, active)| active.clone())
}

fn update(change: impl Fn(&[Entry]) -> Vec<Entry>) {
    RULES.rcu(|old| Some(Arc::new(change(old.as_deref().map_or(&[], Vec::as_slice)))));
}
