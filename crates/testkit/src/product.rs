//! The real binary, in a home of its own.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use smolpaws_client::Client;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::{FakeTelegram, ScriptedModel};

const PATIENCE: Duration = Duration::from_secs(60);

/// A home, and the process that runs on it. Dropping it kills the process.
pub struct Product {
    binary: PathBuf,
    folder: TempDir,
    variables: Vec<(String, String)>,
    child: Option<Child>,
    log: watch::Receiver<Vec<String>>,
    url: String,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Product {
    /// The API key.
    pub const KEY: &str = "key-for-tests-7c41";

    /// An empty home for the program at `binary`. Nothing runs yet.
    pub fn new(binary: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let (log, url) = (watch::channel(Vec::new()).1, String::new());
        let mut product =
            Self { binary: binary.into(), folder, variables: Vec::new(), child: None, log, url };
        product.set_var("SESSION_API_KEY", Self::KEY);
        product.set_var("TELEGRAM_BOT_TOKEN", FakeTelegram::TOKEN);
        product
    }

    pub fn home(&self) -> PathBuf {
        self.folder("home")
    }

    /// A folder beside the home, made if need be.
    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.folder.path().join(name);
        std::fs::create_dir_all(&folder).expect("a folder");
        folder.canonicalize().expect("a real path")
    }

    /// Writes a file of the home.
    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
        let path = self.home().join(path);
        std::fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        std::fs::write(path, text).expect("a written file");
    }

    /// Sets a variable for the processes started from now on.
    pub fn set_var(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    /// Adds a profile that calls `model`.
    pub async fn add_profile(&self, name: &str, model: &ScriptedModel) {
        let add = ["profile", "add", name, "--provider", "openai-compatible", "--model", name];
        let ran = self.run(&[&add[..], &["--base-url", &model.url()]].concat()).await;
        assert!(ran.success, "{ran:?}");
    }

    /// The binary with `arguments`, on this home, with none of the developer's keys.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let toolchain = ["PATH", "HOME", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
        let mut command = Command::new(&self.binary);
        command
            .args(arguments)
            .env_clear()
            .envs(toolchain.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("SMOLPAWS_HOME", self.home())
            .envs(self.variables.clone())
            .current_dir(self.folder("cwd"))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// Runs a command to its end.
    pub async fn run(&self, arguments: &[&str]) -> Ran {
        let output = soon("the command's end", self.command(arguments).output())
            .await
            .expect("a started command");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            success: output.status.success(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Starts `up` on a free port, and waits until it listens.
    pub async fn up(&mut self) {
        let mut child = self
            .command(&["up", "--port", "0"])
            .stderr(Stdio::piped())
            .spawn()
            .expect("a started product");
        let mut lines = BufReader::new(child.stderr.take().expect("its log")).lines();
        let (log, reader) = watch::channel(Vec::new());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                eprintln!("{line}");
                log.send_modify(|log| log.push(line));
            }
        });
        (self.child, self.log) = (Some(child), reader);
        let listening = self.logged("Listening on ").await;
        let url =
            listening.split(' ').find(|word| word.starts_with("http://")).expect("an address");
        self.url = url.trim_end_matches('.').to_owned();
    }

    /// Sends SIGKILL, and waits until the process is gone.
    pub async fn kill(&mut self) {
        self.child.take().expect("a running product").kill().await.expect("a killed product");
    }

    /// Sends SIGTERM. [`Product::exited`] waits for the end.
    pub async fn terminate(&self) {
        let sent =
            Command::new("sh").args(["-c", &format!("kill -TERM {}", self.pid())]).status().await;
        assert!(sent.expect("a shell").success());
    }

    /// Waits until the process ends by itself, and answers whether that was a success.
    pub async fn exited(&mut self) -> bool {
        let mut child = self.child.take().expect("a running product");
        soon("the product's end", child.wait()).await.expect("an exit status").success()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().and_then(Child::id).expect("a running product")
    }

    /// Where the API is.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn client(&self) -> Client {
        Client::new(&self.url, Self::KEY).expect("a running product")
    }

    /// Waits for a line of the running process's log that holds `words`.
    pub async fn logged(&self, words: &str) -> String {
        let (mut log, find) = (self.log.clone(), |log: &[String]| {
            log.iter().find(|line| line.contains(words)).cloned()
        });
        let seen = soon(words, log.wait_for(|log| find(log).is_some())).await;
        seen.ok()
            .and_then(|log| find(&log))
            .unwrap_or_else(|| panic!("it ended without logging {words:?}"))
    }

    /// The running process's log so far.
    pub fn log(&self) -> String {
        self.log.borrow().join("\n")
    }
}

/// Waits for `event`, and fails the test rather than hang.
pub async fn soon<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
