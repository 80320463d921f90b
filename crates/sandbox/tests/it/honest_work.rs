use crate::{World, put};

#[tokio::test]
async fn clones_builds_with_the_users_cargo_and_commits() {
    let mut world = World::new();
    let origin = world.root.join("user/project");
    put(&origin.join("Cargo.toml"), "[package]\nname = \"pet\"\nedition = \"2021\"\n[workspace]\n");
    put(&origin.join("src/main.rs"), "fn main() { println!(\"purr\") }");
    world.policy.writable = vec![origin.clone()];
    world.works("cd $ROOT/user/project && git init -q && git add . && git commit -qm First").await;

    (world.policy.writable, world.policy.readable) = (vec![], vec![origin]);
    world.works("git clone -q $ROOT/user/project").await;
    assert_eq!(world.works("cd project && cargo run -q --offline").await, "purr\n");
    let commit = "cd project && git add Cargo.lock && git commit -qm Lock && git log --format=%s";
    assert_eq!(world.works(commit).await, "Lock\nFirst\n");
}

#[tokio::test]
async fn everyday_commands_work() {
    let script = "set -e; mkdir -p a/b; echo one > a/b/f; chmod +x a/b/f; cp -a a c; mv c/b/f g
        tar cf t.tar a; rm -r a; tar xf t.tar; sed -i.old s/one/two/ g; ulimit -n 200
        cat <(cat g) > /dev/stdout; head -c1 /dev/urandom > /dev/null; test -f \"$(mktemp)\"";
    assert_eq!(World::new().works(script).await, "two\n");
}

#[tokio::test]
async fn no_command_keeps_the_next_from_starting() {
    let world = World::new();
    world.works("rmdir $TMPDIR && ln -s /tmp $TMPDIR").await;
    world.works("rm $GIT_CONFIG_SYSTEM && mkdir $GIT_CONFIG_SYSTEM").await;
    world.works("rm $TMPDIR && rmdir $GIT_CONFIG_SYSTEM && chmod 644 ~/.. .").await;
    world.works("touch a $TMPDIR/b && test -f $GIT_CONFIG_SYSTEM").await;
}
