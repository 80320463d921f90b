//! The command line.

use std::process::Stdio;

use smolpaws_testkit::{FakeTelegram, Product, Ran, Reply, soon};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

use crate::world::{OWNER, World, product, shell};

fn the_one_error(ran: Ran) -> String {
    assert!(!ran.success && ran.stdout.is_empty(), "{ran:?}");
    let errors: Vec<_> = ran.stderr.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert_eq!(errors.len(), 1, "{ran:?}");
    errors[0].to_owned()
}

#[tokio::test]
async fn chat_runs_its_own_host_or_attaches_and_it_is_one_conversation_in_mains_workspace() {
    let mut world = World::bare().await;
    world.product.add_profile("scripted", &world.model).await;
    world.model.plan([
        shell("echo hi > from-terminal").with_text("Not for printing."),
        Reply::text("One\u{1b}[2J."),
    ]);
    let alone = world.product.run(&["chat", "--message", "first"]).await;
    assert_eq!(
        (alone.success, alone.stdout.as_str(), alone.stderr.as_str()),
        (true, "One[2J.\n", "")
    );

    world.product.up().await;
    world.model.plan([Reply::text("Two."), Reply::error(401, "bad key")]);
    assert_eq!(world.product.run(&["--message", "second"]).await.stdout, "Two.\n");
    assert_eq!(world.model.requests()[2].texts("user").len(), 2);
    let failed = world.product.run(&["chat", "--message", "third"]).await;
    assert!(
        !failed.success && failed.stdout.is_empty() && failed.stderr.contains("bad key"),
        "{failed:?}"
    );
    assert_eq!(
        world.product.run(&["chat", "--message", "/stop"]).await.stdout,
        "Nothing is running.\n"
    );
    assert!(world.result_of(OWNER, shell("ls")).await.contains("from-terminal"));
}

#[tokio::test]
async fn chat_takes_over_when_its_host_is_killed() {
    let mut world = World::start().await;
    let (unanswered, hold) = Reply::text("Never.").held();
    world.model.plan([unanswered, Reply::text("Survived.")]);
    let chat = world
        .product
        .command(&["chat", "--message", "hello"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    hold.requested().await;
    world.all_synced().await;
    world.product.kill().await;
    assert_eq!(soon("the reply", chat.wait_with_output()).await.unwrap().stdout, b"Survived.\n");
    assert_eq!(world.model.requests()[1].texts("user").len(), 1);
}

/// A person at a real terminal.
struct Person {
    /// tokio's pipes serve any descriptor that does not block.
    keys: pipe::Sender,
    screen: pipe::Receiver,
    unread: Vec<u8>,
}

impl Person {
    fn starts_chat(product: &Product) -> (Self, tokio::process::Child) {
        let terminal = smolpaws_sandbox::Terminal::open().unwrap();
        let (slave, master) = (
            || terminal.slave.try_clone().unwrap(),
            || terminal.master.get_ref().try_clone().unwrap(),
        );
        let chat = product
            .command(&[])
            .env("TERM", "xterm")
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .spawn()
            .unwrap();
        let person = Person {
            keys: pipe::Sender::from_owned_fd_unchecked(master()).unwrap(),
            screen: pipe::Receiver::from_owned_fd_unchecked(master()).unwrap(),
            unread: Vec::new(),
        };
        (person, chat)
    }

    async fn sees(&mut self, words: &str) {
        loop {
            if let Some(at) =
                self.unread.windows(words.len()).position(|bytes| bytes == words.as_bytes())
            {
                self.unread.drain(..at + words.len());
                return;
            }
            let wanted = format!("{words:?} after {:?}", String::from_utf8_lossy(&self.unread));
            soon(&wanted, self.screen.read_buf(&mut self.unread)).await.expect(&wanted);
        }
    }

    async fn types(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).await.unwrap();
    }
}

#[tokio::test]
async fn ctrl_c_at_a_first_question_gives_the_cursor_back() {
    let world = World::bare().await;
    let (mut person, mut chat) = Person::starts_chat(&world.product);
    person.sees("\u{1b}[?25l").await;
    let ctrl_c = format!("kill -INT {}", chat.id().unwrap());
    assert!(std::process::Command::new("sh").args(["-c", &ctrl_c]).status().unwrap().success());
    person.sees("\u{1b}[?25h").await;
    assert_eq!(soon("the end", chat.wait()).await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn chat_offers_the_repository_shows_the_work_and_stops_on_ctrl_c() {
    let world = World::bare().await;
    world.configure("# The owner's comment.\nhome_chat = \"terminal\"");
    world.product.add_profile("scripted", &world.model).await;
    let repository = world.product.folder("cwd/.git").parent().unwrap().to_owned();
    let (slow, hold) = Reply::text("Never.").held();
    let touch = shell(&format!("touch {}/made && echo out-$((6 * 7))", repository.display()));
    world.model.plan([touch.with_text("Let me see."), Reply::text("All done.")]);
    let (slow, now) = (std::sync::Mutex::new(Some(slow)), jiff::Timestamp::now());
    world.model.answer_with(move |request| {
        let (asked, has_called) = (
            request.texts("user").pop().unwrap(),
            request.messages().last().unwrap()["role"] == "tool",
        );
        match asked {
            _ if asked.contains("SCHEDULED") => Reply::text("Time to stretch."),
            _ if asked.contains("get online") => {
                Reply::call("request_access", serde_json::json!({"reason": "To look."}))
            }
            _ if asked.contains("remind") && has_called => Reply::text("Will do."),
            _ if asked.contains("remind") => crate::tasks::once(now, serde_json::json!({})),
            _ => slow.lock().unwrap().take().unwrap(),
        }
    });

    let (mut person, mut chat) = Person::starts_chat(&world.product);
    person.sees("May smolpaws read and change").await;
    person.types("y").await;
    person.sees("› ").await;
    // Ctrl-A goes to the start of the line.
    person.types("a file\u{1}make \r").await;
    for words in ["Let me see.", "● terminal touch", "out-42", "All done.", "› "] {
        person.sees(words).await;
    }
    assert!(
        world.model.requests()[0].texts("user")[0]
            .contains(&format!("{}</note>make a file<", repository.display()))
    );
    assert!(repository.join("made").exists());
    assert!(
        std::fs::read_to_string(world.product.home().join("config.toml"))
            .unwrap()
            .contains("# The owner's comment.")
    );

    // A reminder shows while the prompt waits, and a request for approval gives the prompt back.
    person.types("remind me\r").await;
    for words in ["Will do.", "Time to stretch."] {
        person.sees(words).await;
    }
    person.types("get online\r").await;
    for words in ["Network in its shell", "`/approve ", "› "] {
        person.sees(words).await;
    }
    person.types("/stop\r").await;
    person.sees("Send a message to go on.").await;
    person.sees("› ").await;
    person.types("/new\r").await;
    person.sees("new conversation").await;
    person.sees("› ").await;

    person.types("something slow\r").await;
    hold.requested().await;
    let ctrl_c = format!("kill -INT {}", chat.id().unwrap());
    assert!(std::process::Command::new("sh").args(["-c", &ctrl_c]).status().unwrap().success());
    person.sees("Stopped.").await;
    person.sees("› ").await;
    person.types("\u{4}").await;
    assert!(soon("the end", chat.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_first_run_takes_a_key_from_the_environment_or_says_what_to_do() {
    let mut product = product();
    let error = the_one_error(product.run(&["chat", "--message", "hi"]).await);
    assert!(
        error.contains("DEEPSEEK_API_KEY") && error.contains("smolpaws profile add"),
        "{error}"
    );
    // Nothing is typed, so nothing is sent.
    product.set_var("DEEPSEEK_API_KEY", "not-a-real-key");
    assert!(product.run(&["chat"]).await.success);
    assert!(product.run(&["profile", "list"]).await.stdout.starts_with("* deepseek"));
}

#[tokio::test]
async fn profiles_are_added_listed_and_removed_and_a_key_stays_out_of_them() {
    let world = World::bare().await;
    world.product.add_profile("one", &world.model).await;
    let add = [
        "profile",
        "add",
        "two",
        "--provider",
        "openai-compatible",
        "--model",
        "m",
        "--key-stdin",
        "--base-url",
        &world.model.url(),
    ];
    let mut adding =
        world.product.command(&add).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    adding.stdin.take().unwrap().write_all(b"stored-key\r\n").await.unwrap();
    assert!(adding.wait().await.unwrap().success());
    let marks = async || {
        world
            .product
            .run(&["profile", "list"])
            .await
            .stdout
            .lines()
            .map(|line| line[..5].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(marks().await, ["* one", "  two"]);
    assert!(world.product.run(&["profile", "remove", "one"]).await.success);
    assert_eq!(marks().await, ["* two"]);
    assert!(the_one_error(world.product.run(&["profile", "remove", "one"]).await).contains("one"));

    world.model.require_key("stored-key");
    world.model.plan([Reply::text("Keyed.")]);
    assert_eq!(world.product.run(&["-m", "hi"]).await.stdout, "Keyed.\n");
    assert!(
        !std::fs::read_to_string(world.product.home().join("profiles/two.json"))
            .unwrap()
            .contains("stored-key")
    );
}

#[tokio::test]
async fn a_mistake_in_a_file_names_file_line_and_key() {
    let groups = "telegram/registered_groups.json";
    let mistakes = [
        ("config.toml", "[server]\n\nprot = 1\n", "config.toml, line 3, key `server.prot`"),
        (
            "config.toml",
            "\u{feff}[server]\r\nport = \"high\"\r\n",
            "config.toml, line 2, key `server.port`",
        ),
        ("config.toml", "[telegram]\nowner = @me\n", "config.toml, line 2, key `owner`"),
        (
            "config.toml",
            "[scopes.main]\nfolders = [\"src\"]\n",
            "config.toml, line 2, key `scopes.main.folders[0]`",
        ),
        ("config.toml", "\n[scopes.club]\n", "config.toml, line 2, key `scopes.club`"),
        (
            groups,
            "{\n\"-1\": {\"folder\": \"../main\",\n\"name\": \"x\"}}",
            "registered_groups.json, line 2, key `-1.folder`",
        ),
        (".env", "A=1\nTOKEN=top secret\n", ".env, line 2, key `TOKEN`"),
    ];
    for (file, text, expected) in mistakes {
        let world = World::bare().await;
        world.product.write(file, text);
        let error = the_one_error(world.product.run(&["up"]).await);
        assert!(error.contains(expected) && !error.contains("top secret"), "{error}");
    }
}

#[tokio::test]
async fn a_busy_port_and_a_second_up_each_give_one_message() {
    let world = World::start().await;
    assert!(
        the_one_error(world.product.run(&["up", "--port", "0"]).await).contains("already running")
    );
    let port = world.product.url().rsplit(':').next().unwrap();
    let error = the_one_error(product().run(&["serve", "--port", port]).await);
    assert!(error.contains(port) && error.contains("--port"), "{error}");
    world.model.plan([Reply::text("Unharmed.")]);
    assert_eq!(world.product.run(&["-m", "hi"]).await.stdout, "Unharmed.\n");
}

#[tokio::test]
async fn a_rejected_token_stops_only_its_bridge_and_loses_nothing() {
    let mut world = World::bare().await;
    world.product.add_profile("scripted", &world.model).await;
    world.model.answer_with(|_| Reply::text("Hello."));
    world.telegram.say(OWNER, "waiting");
    world.product.set_var("TELEGRAM_BOT_TOKEN", "");
    assert!(
        the_one_error(world.product.run(&["up"]).await).contains("TELEGRAM_BOT_TOKEN is not set")
    );

    world.product.write(".env", "TELEGRAM_BOT_TOKEN=4242:revoked-token\r\n");
    world.product.up().await;
    assert!(world.product.logged("telegram is stopped").await.contains("TELEGRAM_BOT_TOKEN"));
    assert_eq!(world.product.run(&["-m", "hi"]).await.stdout, "Hello.\n");
    assert!(
        !world.product.log().contains("revoked-token")
            && !world.product.log().contains(Product::KEY)
    );

    world.product.write(".env", format!("\u{feff}TELEGRAM_BOT_TOKEN=\"{}\"", FakeTelegram::TOKEN));
    world.restart().await;
    assert_eq!(world.next(OWNER).await, "Hello.");
}

#[tokio::test]
async fn without_a_key_in_the_environment_one_is_made_and_needed() {
    let mut product = product();
    product.set_var("SESSION_API_KEY", "");
    product.up().await;
    let made = product.run(&["key"]).await.stdout;
    for (key, status) in [(made.trim(), 200), ("", 401), (Product::KEY, 401)] {
        let client = smolpaws_client::Client::new(product.url(), key).unwrap();
        assert_eq!(
            client
                .request(reqwest::Method::GET, "/api/conversations/count")
                .send()
                .await
                .unwrap()
                .status(),
            status
        );
    }
}
