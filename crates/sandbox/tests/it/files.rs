use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use smolpaws_sandbox::{Error, Files, Kind};

use crate::{PRIVATE_FILES, World, put};

#[test]
fn writes_keep_the_mode_and_links_within_reach() {
    let world = World::new();
    let (files, workspace) = (Files::new(&world.policy).unwrap(), &world.policy.workspace);
    files.write(Path::new("a/b/run"), b"one").unwrap();
    let file = workspace.join("a/b/run");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o751)).unwrap();
    symlink(&file, workspace.join("link")).unwrap();
    files.write(Path::new("link"), b"two").unwrap();
    assert_eq!(files.read(&file, 3).unwrap(), b"two");
    assert!(matches!(files.read(&file, 2), Err(Error::TooLarge { .. })));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o751);
    let listed = files.list(workspace).unwrap().into_iter().map(|it| (it.name, it.metadata.kind));
    assert_eq!(Vec::from_iter(listed), [("a".into(), Kind::Folder), ("link".into(), Kind::Other)]);
    assert_eq!(files.list(Path::new("a/b")).unwrap().len(), 1);
}

#[test]
fn the_home_is_closed_by_path_link_and_proc_whatever_is_granted() {
    for (grant, enforce) in [(None, true), (Some("/"), true), (None, false)] {
        let mut world = World::new();
        world.policy.writable.extend(grant.map(Into::into));
        world.policy.enforce = enforce;
        let (files, workspace) = (Files::new(&world.policy).unwrap(), &world.policy.workspace);
        let secret = world.root.join(PRIVATE_FILES[0]);
        symlink(&secret, workspace.join("link")).unwrap();
        symlink("../..", workspace.join("up")).unwrap();
        let by_name = ["link", "up/secrets.json", "up/new", "../main/a", "none/../../main/a"];
        let through_proc = format!("/proc/self/root{}", secret.display());
        let others = [secret.to_str().unwrap(), &through_proc, "/proc/self/environ"];
        for path in by_name.into_iter().chain(others).map(Path::new) {
            assert!(matches!(files.read(path, 99), Err(Error::Refused { .. })), "{path:?}");
            assert!(matches!(files.metadata(path), Err(Error::Refused { .. })), "{path:?}");
            assert!(matches!(files.write(path, b""), Err(Error::Refused { .. })), "{path:?}");
        }
        symlink("../../config.toml", workspace.join("dangling")).unwrap();
        assert!(matches!(files.write(Path::new("dangling"), b""), Err(Error::NotAFile(_))));
        assert!(files.list(Path::new("up")).is_err());
        let names = files.list(&world.root.join("user")).unwrap_or_default();
        assert!(names.iter().all(|entry| entry.name == "notes"));
    }
}

#[tokio::test]
async fn a_pipe_is_refused_without_waiting() {
    let world = World::new();
    world.works("mkfifo pipe").await;
    let files = Files::new(&world.policy).unwrap();
    assert!(matches!(files.read(Path::new("pipe"), 9), Err(Error::NotAFile(_))));
    assert!(matches!(files.write(Path::new("pipe"), b""), Err(Error::NotAFile(_))));
}

#[test]
fn swapping_a_folder_for_a_link_wins_nothing() {
    let world = World::new();
    let (files, workspace) = (Files::new(&world.policy).unwrap(), &world.policy.workspace);
    put(&workspace.join("folder/a"), "mine");
    symlink("../main", workspace.join("link")).unwrap();
    let done = AtomicBool::new(false);
    let reads: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for name in
                ["folder", "link"].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed))
            {
                fs::rename(workspace.join(name), workspace.join("x")).unwrap();
                fs::rename(workspace.join("x"), workspace.join(name)).unwrap();
            }
        });
        let reads = (0..5000).filter_map(|_| files.read(Path::new("x/a"), 9).ok()).collect();
        done.store(true, Ordering::Relaxed);
        reads
    });
    assert!(reads.iter().all(|bytes| bytes == b"mine"));
}
