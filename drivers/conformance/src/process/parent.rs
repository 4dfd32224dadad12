//! Starts children, and turns their deaths and silences into answers.

use std::{
    io::{self, PipeReader, Read, Write},
    os::{
        fd::AsRawFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    path::Path,
    process::ExitStatus,
    time::{Duration, Instant},
};

use super::{Answer, Question, child, wait_readable};
use crate::{
    Rule,
    case::{Checked, Stop, broken},
};

/// How much of what a plugin prints is kept.
const KEPT_OUTPUT: usize = 8192;
const LONGEST_ANSWER: usize = 4 << 20;
/// How long the first child may take to start. Each further one gets twice as long as the last.
const FIRST_START_TIMEOUT: Duration = Duration::from_millis(500);
const STARTS: u32 = 6;

pub(super) struct Supervisor<'a> {
    file: &'a Path,
    timeout: Duration,
    child: Option<Child>,
    pub(super) output: Vec<u8>,
}

/// Dropping it ends the process.
struct Child {
    pid: libc::pid_t,
    /// Set once the process has been waited for, after which its id may be another's.
    status: Option<ExitStatus>,
    /// `None` once the child has closed its end.
    channel: Option<UnixStream>,
    printed: Option<PipeReader>,
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(file: &'a Path, timeout: Duration) -> Self {
        Self { file, timeout, child: None, output: Vec::new() }
    }

    /// Starts a child, which loads the plugin.
    pub(super) fn load(&mut self) -> io::Result<Answer> {
        let child = Child::start(self.file)?;
        self.ask(child, Rule::Load, 0)
    }

    pub(super) fn check(&mut self, rule: Rule, device: usize) -> io::Result<Checked<String>> {
        let reloaded = if self.child.is_none() { self.load()?.checked } else { Ok(String::new()) };
        match self.child.take() {
            Some(child) => Ok(self.ask(child, rule, device)?.checked),
            None => Ok(reloaded.and_then(|_| broken("it did not load again"))),
        }
    }

    fn ask(&mut self, mut child: Child, rule: Rule, device: usize) -> io::Result<Answer> {
        let question = Question { rule, device, timeout: self.timeout };
        let answer = child.ask(&question, &mut self.output)?;
        // A plugin that has broken a rule may have damaged its process, so the next gets another.
        let is_sound = matches!(answer.checked, Ok(_) | Err(Stop::NotApplicable(_)));
        if is_sound || !answer.devices.is_empty() {
            self.child = Some(child);
        }
        Ok(answer)
    }
}

impl Child {
    fn start(file: &Path) -> io::Result<Self> {
        for attempt in 0..STARTS {
            let ((mut channel, theirs), (printed, printer)) = (UnixStream::pair()?, io::pipe()?);
            let pid = child::start(file, theirs, printer)?;
            let mut child = Self { pid, status: None, channel: None, printed: Some(printed) };
            channel.set_read_timeout(Some(FIRST_START_TIMEOUT * (1 << attempt)))?;
            if channel.read_exact(&mut [0]).is_ok() {
                child.channel = Some(channel);
                return Ok(child);
            }
        }
        Err(io::Error::other("it did not get ready"))
    }

    #[allow(unsafe_code)]
    fn wait(&mut self, flags: libc::c_int) -> io::Result<Option<ExitStatus>> {
        if self.status.is_none() {
            let mut status = 0;
            // SAFETY: `status` outlives the call.
            match unsafe { libc::waitpid(self.pid, &mut status, flags) } {
                -1 => return Err(io::Error::last_os_error()),
                0 => {}
                _ => self.status = Some(ExitStatus::from_raw(status)),
            }
        }
        Ok(self.status)
    }

    fn ask(&mut self, question: &Question, output: &mut Vec<u8>) -> io::Result<Answer> {
        if let Some(channel) = &mut self.channel {
            // If the child is dead, the loop finds out how.
            let _ = channel.write_all((serde_json::to_string(question)? + "\n").as_bytes());
        }
        let (start, mut line) = (Instant::now(), Vec::new());
        let checked = loop {
            let ended = self.wait(libc::WNOHANG)?;
            let has_read = self.listen(&mut line, output);
            if line.ends_with(b"\n") || line.len() > LONGEST_ANSWER {
                match serde_json::from_slice(&line) {
                    Ok(answer) => return Ok(answer),
                    Err(_) => break broken("it wrote to a descriptor that is not its own"),
                }
            }
            let is_overdue = start.elapsed() > question.timeout;
            match ended {
                Some(_) if has_read && !is_overdue => {}
                Some(status) if status.success() && question.rule == Rule::Exit => {
                    break Ok("the process ended cleanly".into());
                }
                Some(status) if status.code().is_some() => {
                    break broken(format!("it ended the process ({status})"));
                }
                Some(status) => break broken(format!("it crashed ({status})")),
                None if is_overdue => {
                    let timeout = question.timeout;
                    break Err(Stop::Stalled(format!("it hung: timed out after {timeout:?}")));
                }
                None => {}
            }
        };
        Ok(Answer { checked, devices: Vec::new() })
    }

    /// Waits briefly for either stream, and returns whether anything came.
    fn listen(&mut self, line: &mut Vec<u8>, output: &mut Vec<u8>) -> bool {
        let channel = self.channel.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let printed = self.printed.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let events = wait_readable([channel, printed], Duration::from_millis(5));
        if events[0] != 0 {
            read_some(&mut self.channel, line);
        }
        if events[1] != 0 {
            read_some(&mut self.printed, output);
            output.drain(..output.len().saturating_sub(KEPT_OUTPUT));
        }
        events != [0, 0]
    }
}

fn read_some(stream: &mut Option<impl Read>, bytes: &mut Vec<u8>) {
    let mut buffer = [0; 1 << 16];
    match stream.as_mut().map(|stream| stream.read(&mut buffer)) {
        Some(Ok(len @ 1..)) => bytes.extend_from_slice(&buffer[..len]),
        _ => *stream = None,
    }
}

impl Drop for Child {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if let Ok(None) = self.wait(libc::WNOHANG) {
            // SAFETY: the process has not been waited for, so the id is still our child's.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
            let _ = self.wait(0);
        }
    }
}
