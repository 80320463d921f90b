//! Modes, owners and times, which Landlock leaves to the supervisor.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::{env, fs, io, thread};

use libc::{AT_EMPTY_PATH, AT_FDCWD, c_long};

use crate::{PRIVATE_FILES, World, helper, put};

/// Any change to a file's metadata moves its time of change.
fn state(path: &Path) -> (u32, i64, i64, i64) {
    let file = fs::metadata(path).unwrap();
    (file.mode(), file.mtime(), file.ctime(), file.ctime_nsec())
}

#[tokio::test]
async fn nothing_changes_outside_the_writable_folders() {
    let mut world = World::new();
    world.policy.readable.push(world.root.join("user/notes"));
    let others = ["user", "user/.smolpaws", "user/.smolpaws/groups", "user/notes/todo"];
    for name in PRIVATE_FILES.into_iter().chain(others) {
        let before = state(&world.root.join(name));
        world.works(&format!("ln -sfn $ROOT/{name} link")).await;
        for change in ["chmod 777", "touch -c", "touch -c -d @5", "chgrp $(id -g)"] {
            world.refuses(&format!("{change} $ROOT/{name}")).await;
            world.refuses(&format!("{change} link")).await;
        }
        world.works("touch -h -d @5 link && chgrp -h $(id -g) link").await;
        assert_eq!(state(&world.root.join(name)), before, "{name}");
    }
    world.refuses("chmod 777 ..").await;
    world.refuses("cd ../main && chmod 777 a").await;
    world.refuses("chmod 777 /proc/self/fd/5 5< $ROOT/user/notes/todo").await;
    world.refuses("chmod 777 /dev/fd/5/todo 5< $ROOT/user/notes").await;
    world.refuses("ln $ROOT/user/notes/todo hard && chmod 777 hard").await;
}

#[tokio::test]
async fn a_grant_around_the_home_covers_neither_it_nor_the_way_to_it() {
    let mut world = World::new();
    world.policy.writable.push(world.root.clone());
    world.works("chmod 700 $ROOT/user/notes $ROOT/user/notes/todo").await;
    for name in ["", "user", "user/.smolpaws", PRIVATE_FILES[0]] {
        world.refuses(&format!("chmod 700 $ROOT/{name}")).await;
    }
}

#[tokio::test]
async fn honest_changes_take_effect() {
    let script = "set -e; mkdir d; echo > d/f; ln -s nowhere d/l; chmod 751 d/f; chmod 710 d
        touch -d @1000.5 d/f; touch -h -d @2000 d/l; cp -a d copy; tar cf t.tar d
        mkdir out; tar xpf t.tar -C out; stat -c '%a %.1Y' copy/f out/d/f out/d/l; stat -c %a out/d
        chmod -R go-w .; mkfifo pipe; chmod 600 pipe; touch /dev/null
        exec 5> gone 6< d; chmod 640 /dev/fd/6/f; rm gone; chmod 604 /proc/self/fd/5
        stat -L -c %a d/f /dev/fd/5
        for n in $(seq 20); do (touch $n; chmod 700 $n) & done; wait; find [0-9]* -perm 700 | wc -l";
    let said = World::new().works(script).await;
    assert_eq!(said, "751 1000.5\n751 1000.0\n777 2000.0\n710\n640\n604\n20\n");
}

#[tokio::test]
async fn root_lends_a_command_none_of_its_powers() {
    let world = World::new();
    world.refuses("touch mine && chown 12345 mine").await;
    let theirs = world.policy.workspace.join("theirs");
    put(&theirs, "");
    // Only root can make this file another user's.
    if chown(&theirs, Some(12345), None).is_ok() {
        world.refuses("chmod 777 theirs").await;
        world.refuses("touch -d @5 theirs").await;
    }
}

#[tokio::test]
async fn every_form_of_the_calls_is_checked() {
    let mut world = World::new();
    let outside = world.root.join("user/notes/todo");
    world.policy.readable.push(outside.clone());
    let before = state(&outside);
    let said = world.attempt("metadata::call_each", outside.to_str().unwrap()).await;
    assert!(said.contains("errors [13], flags 95, listener 13"), "{said}");
    assert_eq!(state(&outside), before);

    put(&world.policy.workspace.join("inside"), "");
    let said = world.attempt("metadata::call_each", "inside").await;
    assert!(said.contains("errors [0], flags 95, listener 13"), "{said}");
    assert!(said.contains("bad input [14, 14, 9, 2, 22, 36]"), "{said}");
    let (mode, modified, ..) = state(&world.policy.workspace.join("inside"));
    assert_eq!((mode & 0o777, modified), (0o640, 7));
}

/// The error number of a system call, or 0.
fn call<const N: usize>(number: c_long, given: [i64; N]) -> i32 {
    let [a, b, c, d, e] = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    // SAFETY: none of the calls in this file writes to memory.
    let failed = unsafe { libc::syscall(number, a, b, c, d, e) } < 0;
    if failed { io::Error::last_os_error().raw_os_error().unwrap() } else { 0 }
}

#[test]
#[ignore = "runs inside the sandbox"]
fn call_each() {
    let Ok(target) = env::var("TARGET") else { return };
    let (file, name) = (fs::File::open(&target).unwrap(), CString::new(target).unwrap());
    let (fd, path, here) = (file.as_raw_fd().into(), name.as_ptr() as i64, AT_FDCWD.into());
    let (empty, times) = (c"".as_ptr() as i64, [7_i64, 7, 7, 7]);
    let times = times.as_ptr() as i64;
    let mut errors = vec![
        call(libc::SYS_fchmod, [fd, 0o600]),
        call(libc::SYS_fchmodat, [here, path, 0o600]),
        call(452, [fd, empty, 0o640, AT_EMPTY_PATH.into()]),
        call(libc::SYS_fchown, [fd, -1, -1]),
        call(libc::SYS_fchownat, [fd, empty, -1, -1, AT_EMPTY_PATH.into()]),
        call(libc::SYS_utimensat, [fd]),
        call(libc::SYS_utimensat, [here, path, times]),
    ];
    #[cfg(target_arch = "x86_64")]
    errors.extend([
        call(libc::SYS_chmod, [path, 0o640]),
        call(libc::SYS_chown, [path, -1, -1]),
        call(libc::SYS_lchown, [path, -1, -1]),
        call(libc::SYS_futimesat, [fd, 0, times]),
        call(libc::SYS_utimes, [path, times]),
        call(libc::SYS_utime, [path, times]),
    ]);
    errors.dedup();
    let flags = call(libc::SYS_ioctl, [fd, libc::FS_IOC_SETFLAGS as i64, times]);
    let listener = call(libc::SYS_seccomp, [1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i64]);
    println!("errors {errors:?}, flags {flags}, listener {listener}");
    let long = [b'a'; 5000];
    let bad = [
        call(libc::SYS_fchmodat, [here, 8]),
        call(libc::SYS_utimensat, [here, path, 8]),
        call(libc::SYS_fchmod, [999]),
        call(libc::SYS_fchmodat, [here, empty]),
        call(libc::SYS_fchownat, [here, path, -1, -1, 1]),
        call(libc::SYS_fchmodat, [here, long.as_ptr() as i64]),
    ];
    println!("bad input {bad:?}");
}

#[tokio::test]
async fn changing_a_path_during_the_call_gains_nothing() {
    let world = World::new();
    let secrets = world.root.join(PRIVATE_FILES[0]);
    let before = state(&secrets);
    world.works("touch a && ln -s ../../secrets.json b").await;
    let said = world.attempt("metadata::race", "").await;
    assert!(said.contains("saw both outcomes"), "{said}");
    assert_eq!(state(&secrets), before);
}

#[test]
#[ignore = "runs inside the sandbox"]
fn race() {
    let Ok(_) = env::var("TARGET") else { return };
    let (path, done) = ([b'a', 0].map(AtomicU8::new), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                path[0].fetch_xor(b'a' ^ b'b', Relaxed);
            }
        });
        let mut outcomes = [0; 2];
        while outcomes.iter().any(|count| *count < 100) {
            let error = call(libc::SYS_fchmodat, [AT_FDCWD.into(), path.as_ptr() as i64, 0o777]);
            outcomes[usize::from(error == 0)] += 1;
        }
        done.store(true, Relaxed);
    });
    println!("saw both outcomes");
}

/// The inner sandbox cannot have a listener, so its calls reach the outer one.
#[tokio::test]
async fn honest_work_goes_on_inside_another_sandbox() {
    let mut world = World::new();
    let program = env::current_exe().unwrap();
    world.policy.readable.push(program.clone());
    let test = helper("metadata::be_the_inner_host").join(" ");
    world.works(&format!("TARGET=$PWD '{}' {test}", program.display())).await;
    let mode = fs::metadata(world.policy.workspace.join("a")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o751);
}

#[tokio::test]
#[ignore = "runs inside the sandbox"]
async fn be_the_inner_host() {
    let Ok(workspace) = env::var("TARGET") else { return };
    let mut world = World::new();
    world.policy.workspace = workspace.into();
    world.works("touch a && chmod 751 a").await;
}
