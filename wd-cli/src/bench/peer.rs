//! A second `wd` process for a benchmark to talk to.
//!
//! The child listens, and prints its address. Commands and replies then pass as lines of JSON over
//! its stdin and stdout, so they never touch the link that is measured.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    process::{self, Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use clap::Args;
use serde::{Serialize, de::DeserializeOwned};
use wd_copy::{Network, NetworkBuilder};

use crate::{
    problem::{OrCannot, Problem, Result},
    stdio,
};

const PEER: &str = "the peer process";

/// An address on this machine that nothing else uses.
pub fn private_uri(scheme: &str) -> String {
    match scheme {
        "shm" => format!("shm://wd-bench-{}-{:x}", process::id(), fastrand::u64(..)),
        _ => format!("{scheme}://127.0.0.1:0"),
    }
}

/// A benchmark's choice of encryption, which it passes on to its peer process.
#[derive(Clone, Copy, Debug, Args)]
pub struct EncryptionArgs {
    /// Do not encrypt tcp; shared memory never is
    #[arg(long)]
    pub plaintext: bool,
}

impl EncryptionArgs {
    pub fn network(self) -> NetworkBuilder {
        Network::builder().plaintext(self.plaintext)
    }

    pub fn encrypts(self, scheme: &str) -> bool {
        !self.plaintext && scheme != "shm"
    }
}

/// The parent's view of the child, which ends when this is dropped.
pub struct PeerProcess {
    child: Child,
    commands: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl PeerProcess {
    /// Runs `wd bench ARGS`, and returns the address at which it listens.
    pub fn start(args: &[&str], encryption: EncryptionArgs) -> Result<(Self, String)> {
        let mut command = Command::new(env::current_exe().or_cannot("start", PEER)?);
        command.arg("bench").args(args).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.args(encryption.plaintext.then_some("--plaintext"));
        let mut child = command.spawn().or_cannot("start", PEER)?;
        let (commands, replies) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut peer = Self { child, commands, replies: BufReader::new(replies) };
        let uri = peer.reply()?;
        Ok((peer, uri))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, command: &impl Serialize) -> Result<T> {
        self.commands.write_all(encode(command).as_bytes()).or_cannot("reach", PEER)?;
        self.reply()
    }

    pub fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        match self.replies.read_line(&mut line).or_cannot("hear", PEER)? {
            0 => Err(Problem::error(PEER, "it ended early")),
            _ => decode(&line),
        }
    }
}

impl Drop for PeerProcess {
    fn drop(&mut self) {
        // These fail only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The child's view of the parent.
pub struct Parent(Receiver<String>);

impl Parent {
    /// Tells the parent where to connect. From now on this process ends when its stdin does, whatever
    /// it is doing, so it does not outlive a parent that is killed.
    pub fn attach(uri: &str) -> Result<Self> {
        let (sender, commands) = mpsc::channel();
        let watch = move || {
            let _ = io::stdin().lines().map_while(io::Result::ok).try_for_each(|l| sender.send(l));
            process::exit(0)
        };
        let parent = Self(commands);
        parent.reply(&uri)?;
        thread::Builder::new().spawn(watch).or_cannot("watch", stdio::STDIN)?;
        Ok(parent)
    }

    pub fn next_command<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.0.recv().map_err(|error| Problem::error(stdio::STDIN, error))?)
    }

    pub fn reply(&self, reply: &impl Serialize) -> Result<()> {
        stdio::print(&encode(reply))
    }
}

fn encode(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}

fn decode<T: DeserializeOwned>(line: &str) -> Result<T> {
    serde_json::from_str(line)
        .map_err(|error| Problem::error(PEER, format!("bad message: {error}")))
}
