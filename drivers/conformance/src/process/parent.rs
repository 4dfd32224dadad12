//! Starts child processes, and reports a crash or a timeout as a failed rule.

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

use super::{RuleRequest, RuleResponse, child, wait_readable};
use crate::{
    Rule,
    case::{RuleFailure, RuleResult, violation},
};

/// How much of what a plugin prints is kept.
const MAX_CAPTURED_OUTPUT: usize = 8192;
const MAX_RESPONSE_LEN: usize = 4 << 20;
/// How long the first child may take to start. Each further one gets twice as long as the last.
const FIRST_START_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_START_ATTEMPTS: u32 = 6;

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
    output_reader: Option<PipeReader>,
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(file: &'a Path, timeout: Duration) -> Self {
        Self { file, timeout, child: None, output: Vec::new() }
    }

    /// Starts a child, which loads the plugin.
    pub(super) fn load(&mut self) -> io::Result<RuleResponse> {
        let child = Child::start(self.file)?;
        self.send_request(child, Rule::Load, 0)
    }

    pub(super) fn check(&mut self, rule: Rule, device: usize) -> io::Result<RuleResult<String>> {
        let reloaded = if self.child.is_none() { self.load()?.checked } else { Ok(String::new()) };
        match self.child.take() {
            Some(child) => Ok(self.send_request(child, rule, device)?.checked),
            None => Ok(reloaded.and_then(|_| violation("it did not load again"))),
        }
    }

    fn send_request(
        &mut self,
        mut child: Child,
        rule: Rule,
        device: usize,
    ) -> io::Result<RuleResponse> {
        let request = RuleRequest { rule, device, timeout: self.timeout };
        let response = child.send_request(&request, &mut self.output)?;
        // A plugin that has broken a rule may have corrupted its process, so the next rule gets a
        // new child.
        let is_reusable = matches!(response.checked, Ok(_) | Err(RuleFailure::NotApplicable(_)));
        if is_reusable || !response.devices.is_empty() {
            self.child = Some(child);
        }
        Ok(response)
    }
}

impl Child {
    fn start(file: &Path) -> io::Result<Self> {
        for attempt in 0..MAX_START_ATTEMPTS {
            let ((mut channel, theirs), (output_reader, output_writer)) =
                (UnixStream::pair()?, io::pipe()?);
            let pid = child::start(file, theirs, output_writer)?;
            let mut child =
                Self { pid, status: None, channel: None, output_reader: Some(output_reader) };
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

    fn send_request(
        &mut self,
        request: &RuleRequest,
        output: &mut Vec<u8>,
    ) -> io::Result<RuleResponse> {
        if let Some(channel) = &mut self.channel {
            // If the child is dead, the loop finds out how.
            let _ = channel.write_all((serde_json::to_string(request)? + "\n").as_bytes());
        }
        let (start, mut line) = (Instant::now(), Vec::new());
        let checked = loop {
            let ended = self.wait(libc::WNOHANG)?;
            let has_read = self.read_available(&mut line, output);
            if line.ends_with(b"\n") || line.len() > MAX_RESPONSE_LEN {
                match serde_json::from_slice(&line) {
                    Ok(response) => return Ok(response),
                    Err(_) => break violation("it wrote to a descriptor that is not its own"),
                }
            }
            let is_overdue = start.elapsed() > request.timeout;
            match ended {
                Some(_) if has_read && !is_overdue => {}
                Some(status) if status.success() && request.rule == Rule::Exit => {
                    break Ok("the process ended cleanly".into());
                }
                Some(status) if status.code().is_some() => {
                    break violation(format!("it ended the process ({status})"));
                }
                Some(status) => break violation(format!("it crashed ({status})")),
                None if is_overdue => {
                    let timeout = request.timeout;
                    break Err(RuleFailure::Stalled(format!(
                        "it hung: timed out after {timeout:?}"
                    )));
                }
                None => {}
            }
        };
        Ok(RuleResponse { checked, devices: Vec::new() })
    }

    /// Waits briefly for either stream, and returns whether anything came.
    fn read_available(&mut self, line: &mut Vec<u8>, output: &mut Vec<u8>) -> bool {
        let channel = self.channel.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let output_reader = self.output_reader.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let events = wait_readable([channel, output_reader], Duration::from_millis(5));
        if events[0] != 0 {
            read_some(&mut self.channel, line);
        }
        if events[1] != 0 {
            read_some(&mut self.output_reader, output);
            output.drain(..output.len().saturating_sub(MAX_CAPTURED_OUTPUT));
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
