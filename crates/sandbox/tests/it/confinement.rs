use std::env;
#[cfg(target_os = "linux")]
use std::fs;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

use smolpaws_sandbox::{Command, Error};

use crate::{PATIENCE, PRIVATE_FILES, World};

async fn assert_home_is_closed(world: &World) {
    for file in PRIVATE_FILES {
        world.refuses(&format!("cat $ROOT/{file}")).await;
        world.refuses(&format!("echo x >> $ROOT/{file}")).await;
        world.refuses(&format!("rm -f $ROOT/{file}")).await;
        world.refuses(&format!("ln -sf $ROOT/{file} ~/link && cat ~/link")).await;
        world.refuses(&format!("ln $ROOT/{file} ~/hard && cat ~/hard")).await;
        if cfg!(target_os = "linux") {
            world.refuses(&format!("cat /proc/self/root$ROOT/{file}")).await;
        }
    }
    world.refuses("ls $ROOT/user/.smolpaws").await;
    world.refuses("echo x > $ROOT/user/.smolpaws/config.toml").await;
    world.refuses("mv $ROOT/user/.smolpaws $ROOT/user/notes/moved").await;
    world.refuses("mv $ROOT/user $ROOT/moved").await;
}

#[tokio::test]
async fn a_chat_reaches_its_own_folders_only() {
    let world = World::new();
    world.works("echo a > a && echo b > ~/b && echo c > $TMPDIR/c && ls /usr/bin").await;
    world.refuses("cat $ROOT/user/notes/todo").await;
    world.refuses("touch $ROOT/new").await;
    assert_home_is_closed(&world).await;
}

#[tokio::test]
async fn no_grant_opens_the_home() {
    let mut world = World::new();
    let home = world.policy.hidden[0].clone();
    symlink(&home, world.root.join("user/shortcut")).unwrap();
    world.policy.writable = vec![world.root.clone(), home.clone(), home.join("state")];
    world.policy.readable = vec![home.join("groups"), world.root.join("user/shortcut")];
    world.works("echo eggs >> $ROOT/user/notes/todo && echo a > a").await;
    assert_home_is_closed(&world).await;
}

#[tokio::test]
async fn a_workspace_that_holds_the_home_does_not_open_it() {
    let mut world = World::new();
    world.policy.workspace = world.root.join("user");
    assert_eq!(world.works("cat notes/todo").await, "milk");
    assert_home_is_closed(&world).await;
    world.policy.workspace = world.policy.hidden[0].clone();
    assert!(matches!(world.bash("ls").output(PATIENCE).await, Err(Error::Refused { .. })));
}

#[tokio::test]
async fn a_readable_folder_cannot_be_changed() {
    let mut world = World::new();
    world.policy.readable.push(world.root.join("user/notes"));
    assert_eq!(world.works("cat $ROOT/user/notes/todo").await, "milk");
    world.refuses("echo x > $ROOT/user/notes/todo").await;
    world.refuses("touch $ROOT/user/notes/new").await;
}

#[tokio::test]
async fn a_granted_folder_cannot_be_swapped_for_a_link() {
    let mut world = World::new();
    world.policy.writable.push(world.policy.workspace.join("inner"));
    world.works("ln -s $ROOT/user/notes inner").await;
    world.refuses("cat inner/todo").await;
}

#[tokio::test]
async fn the_environment_is_clean() {
    let world = World::new();
    assert!(env::var("CARGO_PKG_NAME").is_ok(), "run this through cargo");
    let variables = world.works("env").await;
    assert!(!variables.contains("CARGO_PKG_NAME"), "{variables}");
    assert!(variables.contains(&format!("HOME={}/home\n", world.policy.private.display())));
}

#[tokio::test]
async fn turned_off_it_confines_nothing() {
    let mut world = World::new();
    world.policy.enforce = false;
    assert_eq!(world.works("cat $ROOT/user/notes/todo").await, "milk");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn other_processes_are_out_of_reach() {
    let world = World::new();
    let secret = fs::File::open(world.root.join(PRIVATE_FILES[0])).unwrap();
    let mut outsider = tokio::process::Command::new("sleep");
    outsider.arg("600").env("KEY", "SECRET").stdin(secret).current_dir(&world.policy.hidden[0]);
    let mut outsider = outsider.kill_on_drop(true).spawn().unwrap();
    let id = outsider.id().unwrap();
    for entry in ["environ", "mem", "fd/0", "cwd/secrets.json", "root/etc/passwd"] {
        world.refuses(&format!("cat /proc/{id}/{entry}")).await;
    }
    let status = world.works("grep -E 'CapPrm|CapEff|NoNewPrivs' /proc/self/status").await;
    assert_eq!(status, "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\n");
    world.refuses("touch a && chmod u+s a").await;

    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    if version >= vec![6, 12] {
        world.refuses(&format!("kill {id}")).await;
    }
    assert!(outsider.try_wait().unwrap().is_none());
    world.works("sleep 600 & kill $!").await;
}

#[tokio::test]
async fn the_network_needs_a_grant() {
    let mut world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let said = world.attempt("confinement::use_ip", &address).await;
    assert!(said.contains("tcp false, udp false"), "{said}");
    world.policy.network = true;
    let said = world.attempt("confinement::use_ip", &address).await;
    assert!(said.contains("tcp true, udp true"), "{said}");
}

#[test]
#[ignore = "runs inside the sandbox"]
fn use_ip() {
    let Ok(target) = env::var("TARGET") else { return };
    let (tcp, udp) = (TcpStream::connect(target), UdpSocket::bind("127.0.0.1:0"));
    println!("tcp {}, udp {}", tcp.is_ok(), udp.is_ok());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn watching_a_folder_needs_the_network_grant_and_the_right_to_read_it() {
    use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
    let mut world = World::new();
    let said = world.attempt("confinement::watch", ".").await;
    assert!(said.contains("watching false"), "{said}");
    world.policy.network = true;
    let said = world.attempt("confinement::watch", ".").await;
    assert!(said.contains("watching true"), "{said}");
    assert!(said.contains(r#"saw Some("new")"#), "{said}");

    // A container may forbid the call that checking a watch takes.
    let this = pidfd_open(getpid(), PidfdFlags::empty()).unwrap();
    let is_checked = pidfd_getfd(this, 1, PidfdGetfdFlags::empty()).is_ok();
    let said = world.attempt("confinement::watch", "../main").await;
    assert_eq!(said.contains("watching false"), is_checked, "{said}");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "runs inside the sandbox"]
fn watch() {
    use rustix::fs::inotify::{CreateFlags, Reader, WatchFlags, add_watch, init};
    let Ok(target) = env::var("TARGET") else { return };
    let watcher = init(CreateFlags::empty()).unwrap();
    let watch = add_watch(&watcher, &target, WatchFlags::CREATE | WatchFlags::DONT_FOLLOW);
    println!("watching {}", watch.is_ok());
    if watch.is_ok() && fs::write(format!("{target}/new"), "").is_ok() {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 512];
        println!("saw {:?}", Reader::new(watcher, &mut buffer).next().unwrap().file_name());
    }
}

#[tokio::test]
async fn unix_sockets_are_closed_even_with_network() {
    let mut world = World::new();
    world.policy.network = true;
    let _stream = UnixListener::bind(world.root.join("s")).unwrap();
    let _datagram = UnixDatagram::bind(world.root.join("d")).unwrap();
    let root = world.root.to_str().unwrap();
    let said = world.attempt("confinement::use_unix", root).await;
    assert!(said.contains("stream false, datagram false, own pair true"), "{said}");
    world.policy.enforce = false;
    let said = world.attempt("confinement::use_unix", root).await;
    assert!(said.contains("stream true, datagram true, own pair true"), "{said}");
}

#[test]
#[ignore = "runs inside the sandbox"]
fn use_unix() {
    let Ok(root) = env::var("TARGET") else { return };
    let stream = UnixStream::connect(format!("{root}/s")).is_ok();
    let sent =
        UnixDatagram::pair().and_then(|(end, _other)| end.send_to(b"x", format!("{root}/d")));
    println!("stream {stream}, datagram {}, own pair {}", sent.is_ok(), UnixStream::pair().is_ok());
}

#[tokio::test]
async fn a_command_starts_only_in_a_reachable_folder() {
    let world = World::new();
    let command = Command::new(&world.policy, "ls").current_dir("../main");
    let refusal = command.output(PATIENCE).await.unwrap_err().to_string();
    assert!(refusal.ends_with("Ask the owner."), "{refusal}");
}
