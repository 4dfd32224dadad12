use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use super::{START, begin, listen, shm, start};
use crate::sandbox::{Sandbox, text};

fn mode(dir: &Sandbox, name: &str) -> u32 {
    fs::metadata(dir.path(name)).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_bad_output_is_refused_before_listening() {
    let dir = Sandbox::new();
    dir.write("old", "old");
    symlink("nowhere", dir.path("link")).unwrap();
    for (output, cause) in [
        ("old", "without -f"),
        ("link", "without -f"),
        (". -f", "is a directory"),
        ("new/", "No such file"),
        ("absent/new", "No such file"),
    ] {
        let finished = start(&dir, &format!("recv -v {} -o {output}", shm())).finish();
        assert!(!finished.stderr().contains("listening"));
        finished.exits(1, cause);
    }
    assert_eq!(dir.names(), ["link", "old"]);
}

#[test]
fn force_replaces_a_file_only_at_the_end_and_keeps_its_mode_and_link() {
    let dir = Sandbox::new();
    dir.write("real", "old");
    fs::set_permissions(dir.path("real"), Permissions::from_mode(0o640)).unwrap();
    symlink("real", dir.path("out")).unwrap();
    let (mut sender, receiver) = begin(&dir, &shm(), "", "-f");
    assert_eq!(dir.read("out"), b"old");
    sender.end_input();
    sender.finish().succeeds();
    receiver.finish().succeeds();
    assert!(dir.read("real") == text(START) && dir.path("out").is_symlink());
    assert_eq!(mode(&dir, "real"), 0o640);
}

#[test]
fn a_new_file_has_the_mode_of_the_umask() {
    let (dir, uri) = (Sandbox::new(), shm());
    dir.sh(&format!(
        "umask 002; $WD send - {uri} --wait 60 & timeout 60 $WD recv {uri} -o out; wait $!"
    ))
    .succeeds();
    assert_eq!(mode(&dir, "out"), 0o664);
}

#[test]
fn a_file_that_appears_meanwhile_stays_and_fails_both_sides() {
    let dir = Sandbox::new();
    let (mut sender, receiver) = begin(&dir, &shm(), "", "");
    dir.write("out", "other");
    sender.end_input();
    sender.finish().exits(1, "already exists");
    receiver.finish().exits(1, "already exists");
    assert_eq!((dir.names(), dir.read("out")), (vec!["out".into()], b"other".into()));
}

#[test]
fn a_full_device_fails_both_sides_while_stdin_is_silent() {
    let dir = Sandbox::new();
    let (receiver, uri) = listen(&dir, &shm(), "-o /dev/full");
    let mut sender = start(&dir, &format!("send - {uri} --chunk-size 4K"));
    sender.give(&text(4096));
    sender.finish().exits(1, "No space left");
    receiver.finish().exits(1, "No space left");
}

#[test]
fn a_file_that_cannot_grow_leaves_only_its_partial_file() {
    let (dir, uri) = (Sandbox::new(), shm());
    dir.write("in", vec![0; 4 << 20]);
    let sender = start(&dir, &format!("send in {uri} --wait 60"));
    dir.sh(&format!("trap '' XFSZ; ulimit -f 100; exec $WD recv {uri} -o out"))
        .exits(1, "too large");
    sender.finish().exits(1, "too large");
    assert_eq!(dir.names(), ["in", "out.wd-partial"]);
}

#[test]
fn a_received_file_is_no_more_readable_than_its_source() {
    for (source, old, expected) in
        [("600", "", 0o600), ("440", "", 0o640), ("755", "", 0o644), ("600", "664", 0o600)]
    {
        let (dir, uri) = (Sandbox::new(), shm());
        dir.sh(&format!(
            "umask 022; echo secret > in; chmod {source} in; [ -z '{old}' ] || install -m 0{old} in out
            $WD send in {uri} --wait 60 & timeout 60 $WD recv {uri} -f -o out; wait $!"
        ))
        .succeeds();
        assert_eq!(mode(&dir, "out"), expected, "{source}");
    }
}

#[test]
#[ignore = "needs a file system with access control lists"]
fn access_control_lists_open_no_copy_to_more_users_than_its_source() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    const ACCESS: &str = "system.posix_acl_access";
    // The owner, 200 other users, the group, the mask and the rest, each with its rights.
    let users = (54321..54521).map(|user| (2, 4, user));
    let entries = [(1_u16, 6_u16, !0_u32)].into_iter().chain(users);
    let entries = entries.chain([(4, 0, !0), (16, 4, !0), (32, 0, !0)]);
    let mut list = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let (dir, uri) = (Sandbox::new(), shm());
    dir.sh("mkdir open; echo secret | tee listed plain open/moved; chmod 640 plain open/moved")
        .succeeds();
    setxattr(dir.path("listed"), ACCESS, &list, XattrFlags::empty()).unwrap();
    setxattr(dir.path("open"), "system.posix_acl_default", &list, XattrFlags::empty()).unwrap();
    dir.sh(&format!(
        "umask 022; for name in listed plain; do
            $WD send $name {uri} --wait 60 & timeout 60 $WD recv {uri} -o open/$name; wait $!
        done; $WD compress listed open/moved"
    ))
    .succeeds();
    let list_of = |name| {
        let mut room = [0; 2000];
        getxattr(dir.path(name), ACCESS, &mut room).ok().map(|len| room[..len].to_vec())
    };
    assert_eq!(list_of("listed.gz"), Some(list));
    for (name, expected) in
        [("open/listed", 0o600), ("open/plain", 0o640), ("open/moved.gz", 0o640)]
    {
        assert_eq!((list_of(name), mode(&dir, name)), (None, expected), "{name}");
    }
}
