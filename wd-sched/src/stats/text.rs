//! Statistics as lines of text.

use super::{Fallback, Stats, Totals};

impl Stats {
    /// What `wd --stats` prints: for each driver a line that starts `engine=NAME requests=N`, for each
    /// server one that starts `server=URI requests=N`, and for each unusable device one that starts
    /// `unusable:`.
    pub fn to_text(&self) -> String {
        let drivers = self.by_driver().into_iter();
        let drivers =
            drivers.map(|(driver, totals)| format!("engine={driver} {}\n", fields(&totals)));
        let servers = self.by_server().into_iter().map(|(name, totals)| {
            let is_up = self.contexts.iter().any(|it| it.device.name == name && it.is_up);
            format!("server={} {} up={is_up}\n", on_one_line(name), fields(&totals))
        });
        let unusable = self.unusable.iter().map(|problem| on_one_line(problem.cause()));
        drivers.chain(servers).chain(unusable.map(|cause| format!("unusable: {cause}\n"))).collect()
    }
}

fn fields(totals: &Totals) -> String {
    let causes = Fallback::ALL.iter().filter(|&&cause| totals.fallbacks[cause] > 0);
    let causes: String = causes
        .map(|&cause| format!(" fallbacks_{}={}", cause.name(), totals.fallbacks[cause]))
        .collect();
    format!(
        "requests={} bytes_in={} bytes_out={} errors={} resets={} quarantined_bytes={} fallbacks={}{causes}",
        totals.requests,
        totals.bytes_in,
        totals.bytes_out,
        totals.errors,
        totals.resets,
        totals.quarantined_bytes,
        totals.fallbacks.total(),
    )
}

/// A cause may quote a device's name, which must not start a line of its own.
fn on_one_line(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    text.chars().map(show).collect()
}
