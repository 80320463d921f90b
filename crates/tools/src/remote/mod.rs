//! A folder on another agent-server, reached through its bash and file routes alone.

mod files;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use smolpaws_client::Client;
use smolpaws_protocol::ExecuteBashRequest;
use smolpaws_sandbox::Output;
use tokio::sync::OnceCell;

/// How long one of our own commands may take there.
const TIMEOUT: Duration = Duration::from_secs(90);

/// A folder on an OpenHands agent-server, whose machine has bash and GNU coreutils.
#[derive(Clone)]
pub struct Remote {
    client: Client,
    /// The address and the key, to tell when either has changed.
    identity: [String; 2],
    pub(crate) folder: PathBuf,
    folder_made: OnceCell<()>,
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity && self.folder == other.folder
    }
}

impl Remote {
    /// The absolute `working_dir` on the server at `url`. It is made on first use.
    pub fn new(
        url: &str,
        key: &str,
        working_dir: impl Into<PathBuf>,
    ) -> Result<Self, smolpaws_client::Error> {
        let folder: PathBuf = working_dir.into();
        if !folder.is_absolute() {
            return Err(smolpaws_client::Error::Setup("`working_dir` must start with /".into()));
        }
        let (client, identity) = (Client::new(url, key)?, [url.to_owned(), key.to_owned()]);
        Ok(Self { client, identity, folder, folder_made: OnceCell::new() })
    }

    /// What a bash script prints there. It is sent once. The server keeps the script, its
    /// arguments and its output, so whatever may hold a secret travels as a file.
    pub(crate) async fn run(&self, script: &str, arguments: &[&str]) -> io::Result<String> {
        let Output { code, stdout, stderr } = self.output(script, arguments, TIMEOUT).await?;
        let complaint = String::from_utf8_lossy(&stderr);
        let complaint = complaint.lines().last().unwrap_or("The remote workspace gave no result.");
        match code {
            Some(0) => String::from_utf8(stdout).map_err(io::Error::other),
            _ if complaint.ends_with(MISSING) => {
                Err(io::Error::new(io::ErrorKind::NotFound, MISSING))
            }
            _ => Err(io::Error::other(complaint)),
        }
    }

    /// How a bash script ends in its folder. That server keeps a record of it.
    pub async fn output(
        &self,
        script: &str,
        arguments: &[&str],
        patience: Duration,
    ) -> io::Result<Output> {
        let folder = self.folder.to_string_lossy();
        let make = || self.client.create_directory(&folder);
        self.folder_made.get_or_try_init(make).await.map_err(explain)?;
        let words: Vec<_> = [script, "bash"].iter().chain(arguments).map(|it| word(it)).collect();
        let command = format!("exec bash -c {}", words.join(" "));
        let timeout = patience.as_secs().try_into().unwrap_or(u32::MAX);
        let request = ExecuteBashRequest { command, cwd: Some(folder.into()), timeout };
        let output = self.client.execute(&request).await.map_err(explain)?;
        Ok(Output {
            // The API reports a timeout as -1.
            code: output.exit_code.filter(|code| *code != -1),
            stdout: output.stdout.unwrap_or_default().into(),
            stderr: output.stderr.unwrap_or_default().into(),
        })
    }

    pub(crate) async fn upload(&self, path: &str, bytes: Vec<u8>) -> io::Result<()> {
        self.client.upload(path, bytes).await.map_err(explain)
    }

    pub(crate) async fn download(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        self.client.download(path, limit).await.map_err(explain)
    }
}

const MISSING: &str = "No such file or directory";

fn explain(error: smolpaws_client::Error) -> io::Error {
    io::Error::other(match error.status() {
        Some(401) => {
            "The remote workspace refused its key. The owner has to correct it.".to_owned()
        }
        _ => format!("The remote workspace failed: {error}"),
    })
}

/// One word for any POSIX shell. Only a leading `~/` keeps its meaning.
fn word(text: &str) -> String {
    let (home, rest) = text.strip_prefix("~/").map_or(("", text), |rest| ("~/", rest));
    format!("{home}'{}'", rest.replace('\'', r"'\''"))
}
