//! Names, listening and connecting.

use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use wd_core::{
    ErrorKind,
    link::{Audience, Transport},
};
use wd_driver_shm::Shm;

use crate::support::*;

#[test]
fn set_up_errors_name_their_cause() {
    let (shm, acceptor) = (Shm::new(), listen());
    assert_says(&shm.listen(&acceptor.uri(), Audience::Local).err().unwrap(), "already in use");

    let error = shm.connect(&fresh_uri(), Duration::MAX).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_says(&error, "nobody listens at shm://test-");

    let longest = format!("{:x<106}", fresh_uri().to_string());
    shm.listen(&longest.parse().unwrap(), Audience::Local).unwrap();
    for (uri, words) in [(longest + "x", "more than 100 bytes"), ("tcp://a".into(), "shm://NAME")] {
        let uri = uri.parse().unwrap();
        assert_says(&shm.listen(&uri, Audience::Local).err().unwrap(), words);
        assert_says(&shm.connect(&uri, TIMEOUT).err().unwrap(), words);
    }
}

#[test]
fn a_caller_may_speak_and_leave_before_it_is_accepted() {
    let mut acceptor = listen();
    assert!(acceptor.accept().unwrap().is_none() && !is_readable(acceptor.arm().unwrap()));
    let mut client = Shm::new().connect(&acceptor.uri(), Duration::ZERO).unwrap();
    assert!(client.send(b"early").unwrap());
    drop(client);

    assert!(is_readable(acceptor.arm().unwrap()));
    let (seen, error) = until_broken(&mut *accept(&mut *acceptor));
    assert_eq!(seen.messages, [b"early"]);
    assert_says(&error, "closed the link");
}

#[test]
fn a_caller_learns_that_the_listener_left_without_accepting() {
    let mut client = connect(&listen().uri());
    assert_says(&until_broken(&mut *client).1, "went away");
}

#[test]
fn descriptors_close_on_exec() {
    let (mut acceptor, (mut client, mut server)) = (listen(), pair());
    for fd in [acceptor.arm(), client.arm(), server.arm()] {
        assert_eq!(fcntl(fd.unwrap(), FcntlArg::F_GETFD), Ok(FdFlag::FD_CLOEXEC.bits()));
    }
}
