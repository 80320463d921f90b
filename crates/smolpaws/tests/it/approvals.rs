//! Actions that wait for the owner.

use serde_json::json;
use smolpaws_testkit::Reply;

use crate::world::{FRIEND, OWNER, World, shell};

const WAITING: &str = "I am waiting for my owner's approval.";

async fn confirming(policy: &str) -> World {
    let world =
        World::start_with(&format!("[scopes.\"telegram:chat:{FRIEND}\"]\nconfirm = \"{policy}\""))
            .await;
    world.ask(OWNER, "/help").await;
    world
}

impl World {
    /// The next request for the friend's chat: what the owner is shown, and its code.
    async fn request(&self) -> (String, String) {
        assert_eq!(self.next(FRIEND).await, WAITING);
        let shown = self.next(OWNER).await;
        let code = shown.split("/approve ").last().unwrap()[..6].to_owned();
        (shown, code)
    }

    fn friend_has(&self, file: &str) -> bool {
        self.product.home().join(format!("groups/telegram-{FRIEND}/{file}")).exists()
    }
}

#[tokio::test]
async fn an_approval_is_for_one_exact_action_and_survives_a_restart() {
    let mut world = confirming("always").await;
    let calls = shell("touch one # ```\u{202e}")
        .and_call("glob", json!({"pattern": "*"}))
        .and_call("terminal", json!({"command": "touch two"}));
    world.model.plan([calls, Reply::text("Half done.")]);
    world.telegram.say(FRIEND, "go");
    let (shown, first) = world.request().await;
    assert!(
        shown.contains(r#""command": "touch one # ```\u{202e}""#) && !shown.contains("touch two"),
        "{shown}"
    );

    world.stop_and_start().await;
    assert!(world.ask(OWNER, "/approve").await.contains(&first));
    assert_eq!(world.ask(FRIEND, &format!("/approve {first}")).await, "Only my owner can do that.");
    assert!(!world.friend_has("one"));
    let approval = world.telegram.say(OWNER, &format!("/approve {first}"));
    let mut said = [world.next(OWNER).await, world.next(OWNER).await];
    said.sort();
    let second = said[1].split("/approve ").last().unwrap()[..6].to_owned();
    assert!(
        said[0] == "Approved." && said[1].contains("touch two") && world.friend_has("one"),
        "{said:?}"
    );

    world.telegram.redeliver(&approval);
    assert!(world.ask(OWNER, &format!("/approve {first}")).await.contains("No request"));
    assert_eq!(world.ask(OWNER, &format!("/deny {second}")).await, "Denied.");
    assert_eq!([world.next(FRIEND).await, world.next(FRIEND).await], [WAITING, "Half done."]);
    assert!(world.newest("tool").contains("denied") && !world.friend_has("two"));
}

#[tokio::test]
async fn a_request_ends_when_it_expires_or_its_run_is_stopped() {
    let mut world = confirming("always").await;
    world.model.plan([shell("touch late"), Reply::text("No answer came."), shell("touch stopped")]);
    world.telegram.say(FRIEND, "go");
    let (_, expired) = world.request().await;
    world.while_down("UPDATE approvals SET expires = expires - 1801").await;
    assert_eq!(world.next(FRIEND).await, "No answer came.");

    world.telegram.say(FRIEND, "again");
    let (_, stopped) = world.request().await;
    world.ask(FRIEND, "/stop").await;
    for code in [expired, stopped] {
        assert!(world.ask(OWNER, &format!("/approve {code}")).await.contains("No request"));
    }
    assert!(!world.friend_has("late") && !world.friend_has("stopped"));
}

#[tokio::test]
async fn under_risky_only_high_and_unrated_actions_wait_and_a_delegate_does_not_get_round_it() {
    let world = confirming("risky").await;
    let mild = Reply::call("terminal", json!({"command": "touch mild", "security_risk": "LOW"}));
    world.model.plan([
        mild,
        Reply::call("delegate", json!({"task": "Do it for me."})),
        shell("touch unrated"),
    ]);
    world.telegram.say(FRIEND, "go");
    assert!(world.request().await.0.contains("touch unrated"));
    assert!(world.friend_has("mild") && !world.friend_has("unrated"));
}

#[tokio::test]
async fn the_agent_asks_for_a_folder_and_for_network_and_goes_on_in_the_same_run() {
    let world = confirming("never").await;
    let manuals = world.product.folder("manuals");
    std::fs::write(manuals.join("page"), "read me").unwrap();
    let link = world.product.folder(&format!("home/groups/telegram-{FRIEND}")).join("harmless");
    std::os::unix::fs::symlink(&manuals, &link).unwrap();
    let port = world.product.url().rsplit(':').next().unwrap();
    let work = format!(
        "cat {0}/page; touch {0}/new; (exec 3<>/dev/tcp/127.0.0.1/{port}) && echo is-$((6 * 7))",
        manuals.display()
    );
    world.model.plan([
        Reply::call(
            "request_access",
            json!({"folder": world.product.home().join("state"), "reason": "Curious."}),
        ),
        Reply::call("request_access", json!({"folder": link, "reason": "To read."})),
        Reply::call("request_access", json!({"reason": "To look it up."})),
        shell(&work),
        Reply::text("Got both."),
    ]);
    world.telegram.say(FRIEND, "go");
    for wanted in [format!("To read {manuals:?}"), "Network".to_owned()] {
        assert_eq!(world.next(FRIEND).await, WAITING);
        let mut shown = world.next(OWNER).await;
        if shown == "Approved." {
            shown = world.next(OWNER).await;
        }
        assert!(shown.contains(&wanted), "{shown}");
        world
            .telegram
            .say(OWNER, &format!("/approve {}", &shown.split("/approve ").last().unwrap()[..6]));
    }
    assert_eq!(world.next(FRIEND).await, "Got both.");
    let results = world.model.requests().pop().unwrap().texts("tool");
    assert!(
        results[0].contains("cannot be granted")
            && results[3].contains("read me")
            && results[3].contains("is-42"),
        "{results:?}"
    );
    assert!(!manuals.join("new").exists());
    assert!(
        std::fs::read_to_string(world.product.home().join("config.toml"))
            .unwrap()
            .contains("network = true")
    );
}

#[tokio::test]
async fn a_run_that_waits_is_not_typing_and_an_unused_approval_survives_a_restart() {
    let mut world = confirming("always").await;
    let (reply, slow) = Reply::text("Done.").held();
    world.model.plan([shell("touch approved"), reply]);
    world.telegram.say(FRIEND, "go");
    world.request().await;
    let relay =
        smolpaws_store::Connection::open(world.product.home().join("state/relay-telegram.sqlite"))
            .unwrap();
    let held =
        || relay.query_one("SELECT max(held) FROM conversations", (), |row| row.get::<_, bool>(0));
    assert!(held().unwrap());

    world.while_down("UPDATE approvals SET state = 'approved'").await;
    slow.requested().await;
    world.telegram.typing(FRIEND).await;
    slow.release();
    assert_eq!(world.next(FRIEND).await, "Done.");
    assert!(world.friend_has("approved"));
}

#[tokio::test]
async fn what_does_not_exist_is_not_granted_and_mains_own_messages_do_not_wait() {
    let world = World::start_with("[scopes.main]\nconfirm = \"always\"").await;
    let later = world.product.folder("manuals").join("a-link-later");
    let request = Reply::call("request_access", json!({"folder": later, "reason": "Soon."}));
    assert!(world.result_of(OWNER, request).await.contains("no such folder"));
    world.model.plan([
        Reply::call("send_message", json!({"text": "On it.", "chat": null})),
        Reply::text("Done."),
    ]);
    assert_eq!(world.ask(OWNER, "go").await, "On it.");
}
