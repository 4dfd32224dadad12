use std::{fs, thread};

use wd_rpc::{ErrorKind::*, Group, Listing, Node, Rank};

use crate::rig::{ECHO, Server, client, fails, new_uri, round_trip};

const FILE: &str = "name team\nsize 2\nall\n3 shm://n3\n7 shm://n7\n";

fn team(ranks: impl IntoIterator<Item = Rank>) -> Group {
    let group = Group::new("team").unwrap();
    ranks.into_iter().for_each(|rank| group.add(rank, &format!("shm://n{rank}")).unwrap());
    group
}

fn read(text: impl AsRef<[u8]>) -> wd_rpc::Result<Group> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("team.attach_info_tmp"), text).unwrap();
    Group::attach(dir.path(), "team")
}

#[track_caller]
fn assert_same(group: &Group, other: &Group) {
    assert_eq!(format!("{:?}", group.snapshot()), format!("{:?}", other.snapshot()));
}

#[test]
fn names_follow_carts_rule() {
    assert!(Group::new(&"a b-/".repeat(13)[..63]).is_ok());
    for name in ["", "a;b", "a'", "a\"", "a\\", "a\n", "é", &"a".repeat(64)] {
        fails(Group::new(name), InvalidSetting, "no group name");
    }
    fails(Group::attach("dir", "../team"), InvalidSetting, "slash");
}

#[test]
fn only_changes_raise_the_version_and_snapshots_stay() {
    let group = team([7, 3]);
    let before = group.snapshot();
    fails(group.add(3, "shm://other"), InvalidSetting, "rank 3 is a member");
    fails(group.remove(4), InvalidSetting, "rank 4 is not a member");
    group.clone().remove(7).unwrap();
    assert_eq!((before.version(), before.ranks()), (2, &[3, 7][..]));
    assert_eq!((group.version(), group.ranks()), (3, vec![3]));
    group.set_version(9);
    assert_eq!(group.snapshot().version(), 9);
}

#[test]
fn a_subgroup_translates_ranks_and_follows_removals() {
    let group = team(0..9);
    let subgroup = group.subgroup("some", &[8, 2, 5]).unwrap();
    let inner = subgroup.subgroup("fewer", &[1, 2]).unwrap();
    assert_eq!((subgroup.rank_in_parent(0), subgroup.rank_from_parent(5)), (Some(8), Some(2)));
    assert_eq!(inner.endpoint(0), group.endpoint(2));
    group.remove(2).unwrap();
    assert_eq!((subgroup.ranks(), subgroup.version(), inner.ranks()), (vec![0, 2], 4, vec![1]));
    assert_eq!((subgroup.rank_in_parent(1), subgroup.rank_from_parent(2)), (None, None));
    fails(group.subgroup("some", &[1, 1]), InvalidSetting, "twice");
    fails(group.subgroup("some", &[2]), InvalidSetting, "not a member");
    fails(subgroup.add(9, "shm://n9"), InvalidSetting, "cannot grow");
}

#[test]
fn a_member_is_dead_until_it_answers() {
    let (group, uri, context) = (team([]), new_uri(), client(Node::builder()));
    group.add(4, &uri).unwrap();
    let subgroup = group.subgroup("some", &[4]).unwrap();
    fails(context.call(&subgroup.endpoint(0).unwrap(), ECHO, &vec![]), Unreachable, "");
    assert_eq!((group.dead_ranks(), subgroup.dead_ranks()), (vec![4], vec![0]));
    let _server = Server::at(Node::builder(), &uri);
    round_trip(&context, &group.endpoint(4).unwrap());
    assert!(group.dead_ranks().is_empty());
}

#[test]
fn attach_files_have_carts_format() {
    let (dir, group) = (tempfile::tempdir().unwrap(), team([7, 3]));
    let write = |listing| group.write_attach_file(dir.path(), listing);
    assert_eq!(fs::read_to_string(write(Listing::All).unwrap()).unwrap(), FILE);
    let path = write(Listing::Only(7)).unwrap();
    fails(write(Listing::Only(1)), InvalidSetting, "rank 1");
    assert_eq!(fs::read_to_string(&path).unwrap(), "name team\nsize 2\nself\n7 shm://n7\n");
    let attached = Group::from_attach_file(path).unwrap();
    assert_eq!((attached.ranks(), attached.version()), (vec![7], group.version()));
}

#[test]
fn a_reader_never_sees_half_of_a_large_group() {
    let mut random = fastrand::Rng::with_seed(1);
    let group = team((0..10_000).map(|index| index * 100 + random.u32(..100)));
    let dir = tempfile::tempdir().unwrap();
    let write = || drop(group.write_attach_file(dir.path(), Listing::All).unwrap());
    write();
    thread::scope(|scope| {
        scope.spawn(|| (0..3).for_each(|_| write()));
        (0..2).for_each(|_| assert_same(&Group::attach(dir.path(), "team").unwrap(), &group));
    });
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn an_untidy_file_reads_like_a_clean_one() {
    for text in [
        &FILE.replace('\n', "\r"),
        "\u{feff}# Ours\r\n NAME\tteam \r\n\r\nSize  2\r\nAll\r\n7\tSHM://n7\r\n 03  shm://n3",
    ] {
        assert_same(&read(text).unwrap(), &team([3, 7]));
    }
}

#[test]
fn errors_name_the_file_and_the_line() {
    for (from, to, cause) in [
        (FILE, "", "tmp\", line 1: expected `name GROUP`, but found the end"),
        ("team", "other", "describes group other, not team"),
        ("size 2", "size two", "line 2: expected the size"),
        ("size 2", "size 4294967295", "line 5: the size promises 4294967295 members"),
        ("all", "\r\nsome", "line 4: expected `all` or `self`"),
        ("all", "self", "line 5: expected no more members"),
        ("7 shm", "3 shm", "line 5: group team: rank 3 is a member already"),
        ("7 shm", "-7 shm", "line 5: expected a rank"),
        ("3 shm://n3", "3", "line 4: expected `RANK URI`"),
        ("shm://n3", "n3", "line 4: the URI"),
        ("all", "a\0l\0l\0", "save it as UTF-8"),
    ] {
        fails(read(FILE.replace(from, to)), InvalidSetting, cause);
    }
    fails(Group::from_attach_file("/dev/zero"), Limit, "16 MiB");
}
