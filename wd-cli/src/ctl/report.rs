//! What `wd ctl` prints.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use wd_remote::control::{Answers, Description, Statistics};
use wd_rpc::{Group, Member, Uri};

use crate::{
    problem::{Problem, Result, printable},
    stdio,
};

/// What one member says.
pub trait Answer: Serialize {
    /// As lines of `KEY=VALUE` pairs.
    fn lines(&self) -> Vec<String>;
}

impl Answer for () {
    fn lines(&self) -> Vec<String> {
        vec!["done".into()]
    }
}

impl Answer for Description {
    fn lines(&self) -> Vec<String> {
        let policy = self.policy.as_deref().unwrap_or("unchanged");
        let faults = if self.injects_faults { "on" } else { "off" };
        vec![format!("host={} pid={} policy={policy} faults={faults}", self.host, self.pid)]
    }
}

impl Answer for Statistics {
    fn lines(&self) -> Vec<String> {
        if self.drivers.is_empty() {
            return vec!["idle".into()];
        }
        let lines = self.drivers.iter().map(|it| {
            format!(
                "engine={} requests={} errors={} bytes_in={} bytes_out={} fallbacks={} resets={}",
                it.driver,
                it.requests,
                it.errors,
                it.bytes_in,
                it.bytes_out,
                it.fallbacks,
                it.resets
            )
        });
        lines.collect()
    }
}

pub fn print<T: Answer>(
    group: &Group,
    is_attached: bool,
    answers: &Answers<T>,
    as_json: bool,
) -> Result<()> {
    let rows = answers.iter().map(|(&rank, answer)| {
        (rank, group.endpoint(rank).map(|it| it.uri().to_string()).unwrap_or_default(), answer)
    });
    let (mut members, mut failures, mut text, mut error_text) =
        <(Vec<Value>, Vec<Value>, String, String)>::default();
    for (rank, uri, answer) in rows {
        match answer {
            Ok(answer) => {
                let mut member = json!(answer).as_object().cloned().unwrap_or_default();
                member.extend([("rank".into(), rank.into()), ("uri".into(), json!(uri))]);
                members.push(member.into());
                let lines = answer.lines().into_iter();
                text.extend(lines.map(|rest| line(&format!("rank={rank} uri={uri} {rest}"))));
            }
            Err(error) => {
                let (kind, cause) = (error.kind().to_string(), error.cause());
                failures.push(json!({ "rank": rank, "uri": uri, "kind": kind, "cause": cause }));
                error_text += &line(&format!("wd: rank {rank} ({uri}): {error}"));
            }
        }
    }
    if as_json {
        let (name, version) = is_attached.then(|| (group.name(), group.version())).unzip();
        let all =
            json!({ "group": name, "version": version, "members": members, "failures": failures });
        text = format!("{all}\n");
    }
    stdio::print(&text)?;
    stdio::print_on_stderr(&error_text);
    match failures.len() {
        0 => Ok(()),
        failed => Err(Problem::Error(format!("{failed} of {} members failed", answers.len()))),
    }
}

/// Prints a group as `source` sees it.
pub fn print_members(source: &Uri, members: &[Member], as_json: bool) -> Result<()> {
    if as_json {
        let row = |it: &Member| json!({ "uri": it.uri.to_string(), "state": it.state.to_string() });
        let members = Vec::from_iter(members.iter().map(row));
        return stdio::print(&format!(
            "{}\n",
            json!({ "source": source.to_string(), "members": members })
        ));
    }
    let lines = members.iter().map(|it| line(&format!("uri={} state={}", it.uri, it.state)));
    stdio::print(&String::from_iter(lines))
}

/// Escapes text from a peer, so that it cannot control the terminal or forge a line.
fn line(text: &str) -> String {
    printable(Path::new(text)) + "\n"
}
