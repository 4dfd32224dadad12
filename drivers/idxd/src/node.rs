//! Opening a work queue's node, and finding out how it takes descriptors.
#![allow(unsafe_code)]

use std::{fmt, io};

use wd_core::idxd::{QueueFile, System};

use crate::{Description, Obstacle, QueueDescription, discovery};

/// How descriptors reach a work queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Submission {
    /// Through the mapped portal of a shared queue.
    Enqcmd,
    /// Through the mapped portal of a dedicated queue.
    Movdir64b,
    /// By a system call, since this process may not map the portal.
    Write,
}

impl fmt::Display for Submission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Enqcmd => "enqcmd",
            Self::Movdir64b => "movdir64b",
            Self::Write => "write",
        })
    }
}

pub(crate) struct OpenNode<'a> {
    pub(crate) queue: &'a QueueDescription,
    pub(crate) file: Box<dyn QueueFile>,
    pub(crate) submission: Submission,
}

impl Description {
    /// Opens each of its [queues](Self::queues) for a moment, since only that shows what permissions and
    /// containers allow. It fails if none opens.
    pub fn try_queues(
        &self,
        system: &dyn System,
    ) -> Result<Vec<Result<Submission, Obstacle>>, Obstacle> {
        let open = |queue| self.open(system, queue).map(|node| node.submission);
        let tried = Vec::from_iter(self.queues.iter().map(open));
        first_success(tried.iter().cloned()).map(|_| tried)
    }

    /// The first of its queues that opens.
    pub(crate) fn open_any(&self, system: &dyn System) -> Result<OpenNode<'_>, Obstacle> {
        first_success(self.queues.iter().map(|queue| self.open(system, queue)))
    }

    fn open<'a>(
        &self,
        system: &dyn System,
        queue: &'a QueueDescription,
    ) -> Result<OpenNode<'a>, Obstacle> {
        let node = format!("{}/{}", self.kind.prefix(), queue.name);
        let is_listed = || discovery::is_enabled(system, &queue.name);
        let mut file =
            system.open(&node).map_err(|error| self.explain(&node, &error, is_listed))?;
        let submission = match file.map_portal() {
            Ok(()) if queue.is_shared => Submission::Enqcmd,
            Ok(()) => Submission::Movdir64b,
            // SAFETY: there is no descriptor. The call only shows whether the kernel has `write`.
            Err(unmapped) => match unsafe { file.write(&[]) } {
                Ok(_) => Submission::Write,
                Err(unwritten) => {
                    let cause = format!(
                        "/dev/{node} can be neither mapped ({unmapped}) nor written ({unwritten})"
                    );
                    let remedy = "update the kernel, or give the program CAP_SYS_RAWIO";
                    return Err(Obstacle::new(&self.name, cause, remedy));
                }
            },
        };
        Ok(OpenNode { queue, file, submission })
    }

    fn explain(&self, node: &str, error: &io::Error, is_listed: impl Fn() -> bool) -> Obstacle {
        let obstacle = |cause: String, remedy: &str| Obstacle::new(&self.name, cause, remedy);
        let pass_it_in = format!("pass it in with `--device /dev/{node}`");
        match error.raw_os_error() {
            Some(libc::EACCES) => obstacle(
                format!("permission denied on /dev/{node}, which has mode 0600 by default"),
                "give it to a group, with these commands as root, and log in again",
            )
            .with_commands(Vec::from([
                "groupadd --force --system idxd && usermod -aG idxd \"$(logname)\"".into(),
                r#"echo 'SUBSYSTEM=="dsa", GROUP="idxd", MODE="0660"' > /etc/udev/rules.d/60-idxd.rules"#.into(),
                "udevadm control --reload && udevadm trigger --subsystem-match=dsa".into(),
            ])),
            Some(libc::ENOENT) if !is_listed() => obstacle(
                format!("the work queue /dev/{node} has been disabled or removed"),
                "read dmesg, and enable it again with accel-config",
            ),
            Some(libc::ENOENT) => obstacle(
                format!("sysfs lists the work queue, but /dev/{node} is missing"),
                &format!("in a container, {pass_it_in}; elsewhere, check that /dev is a devtmpfs"),
            ),
            Some(libc::EPERM) => obstacle(
                format!("a container's device cgroup, or a security module, forbids /dev/{node}"),
                &pass_it_in,
            ),
            Some(libc::EBUSY) => obstacle(
                format!("the dedicated work queue /dev/{node} is in use"),
                &format!("end its user (`fuser /dev/{node}`), or configure the queue with --mode=shared"),
            )
            .busy(),
            Some(libc::EMFILE | libc::ENFILE) => {
                obstacle("too many open files".into(), "raise the limit with `ulimit -n`")
            }
            _ => obstacle(
                format!("cannot open /dev/{node}: {error}"),
                "read dmesg, and restart containers that were given the node before it was last enabled",
            ),
        }
    }
}

/// Failing that, the obstacle of a busy queue, which may come free, or else the first.
fn first_success<T>(attempts: impl Iterator<Item = Result<T, Obstacle>>) -> Result<T, Obstacle> {
    let mut obstacles = Vec::new();
    for attempt in attempts {
        match attempt {
            Ok(success) => return Ok(success),
            Err(obstacle) => obstacles.push(obstacle),
        }
    }
    let best = obstacles.into_iter().min_by_key(|obstacle| !obstacle.is_busy());
    Err(best.unwrap_or_else(|| {
        Obstacle::new("idxd", "the description has no queue", "list the devices again")
    }))
}
