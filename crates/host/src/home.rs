//! The folder that holds everything of one smolpaws.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smolpaws_client::Client;
use smolpaws_files::{self as files, Error, Lock};
use smolpaws_llm::{Env, ExposeSecret, Profiles, SecretStore};
use uuid::Uuid;

/// A home, and the environment that goes with it.
#[derive(Clone)]
pub struct Home {
    root: PathBuf,
    env: Env,
}

/// The right to run a home's host. One process has it at a time.
pub struct Claim {
    _lock: Lock,
}

/// How the running host is reached.
#[derive(Serialize, Deserialize)]
struct Advertised {
    url: String,
    key: String,
}

impl Home {
    /// Opens the home at `root`, and makes it if need be. Its `.env` fills in what `env` lacks.
    pub fn open(
        root: &Path,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        files::create_private_dir(&root.join("state"))?;
        let root = root.canonicalize().map_err(Error::at(root))?;
        std::fs::set_permissions(&root, PermissionsExt::from_mode(0o700))
            .map_err(Error::at(&root))?;
        let dotenv = files::Watched::open(root.join(".env"), read_dotenv)?;
        let is_set = |value: &String| !value.trim().is_empty();
        let env = move |name: &str| {
            env(name).filter(is_set).or_else(|| dotenv.get().get(name).cloned().filter(is_set))
        };
        Ok(Self { root, env: Arc::new(env) })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A variable from the environment or from `.env`.
    pub fn var(&self, name: &str) -> Option<String> {
        (self.env)(name)
    }

    pub fn profiles(&self) -> Profiles {
        Profiles::new(&self.root, self.env.clone())
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    pub fn registered_groups(&self, platform: &str) -> PathBuf {
        self.root.join(platform).join("registered_groups.json")
    }

    /// The file that `variable` names, which must exist, or else the home's own `name`.
    pub(crate) fn chosen_file(&self, variable: &str, name: &str) -> Result<PathBuf, Error> {
        let Some(path) = self.var(variable).map(PathBuf::from) else {
            return Ok(self.root.join(name));
        };
        let missing =
            |_| std::io::Error::other(format!("{variable} names this file, but it is missing"));
        path.metadata()
            .and_then(|_| std::path::absolute(&path))
            .map_err(missing)
            .map_err(Error::at(&path))
    }

    /// A file that we keep for ourselves.
    pub fn state(&self, name: &str) -> PathBuf {
        self.root.join("state").join(name)
    }

    pub fn database(&self, name: &str) -> PathBuf {
        self.state(&format!("{name}.sqlite"))
    }

    /// `SESSION_API_KEY`, or else the key that was made when one was first needed.
    pub fn api_key(&self) -> Result<String, Error> {
        match self.var("SESSION_API_KEY") {
            Some(key) => Ok(key),
            None => {
                let key = SecretStore::new(&self.root)
                    .get_or_create("api-key", || random_key().into())?;
                Ok(key.expose_secret().to_owned())
            }
        }
    }

    /// The right to run the host, unless another process has it.
    pub fn claim(&self) -> Result<Option<Claim>, Error> {
        let Some(lock) = Lock::try_take(&self.state("host.lock"))? else { return Ok(None) };
        // Whoever wrote it is dead.
        let _ = std::fs::remove_file(self.state("host.json"));
        Ok(Some(Claim { _lock: lock }))
    }

    pub(crate) fn advertise(&self, url: &str, key: &str) -> Result<(), Error> {
        files::replace_json(
            &self.state("host.json"),
            &Advertised { url: url.to_owned(), key: key.to_owned() },
        )
    }

    /// A client of the host that another process runs, once that has started.
    pub fn running_host(&self) -> Option<Client> {
        let Advertised { url, key } = files::read_json(&self.state("host.json")).ok()??;
        Client::new(&url, &key).ok()
    }
}

/// The `version` field of a JSON settings file.
#[derive(Default, Deserialize)]
#[serde(try_from = "u32")]
pub(crate) struct Version;

impl TryFrom<u32> for Version {
    type Error = &'static str;

    fn try_from(version: u32) -> Result<Self, Self::Error> {
        (version == 1).then_some(Self).ok_or("the version must be 1")
    }
}

/// 244 random bits, in hexadecimal.
pub(crate) fn random_key() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

fn read_dotenv(path: &Path) -> Result<Option<HashMap<String, String>>, Error> {
    let Some(text) = files::read_text(path)? else { return Ok(None) };
    // The parser's own message quotes the line, token and all.
    let is_name = |name: &&str| name.bytes().all(|c| c.is_ascii_uppercase() || c == b'_');
    let invalid = |error| {
        let quoted =
            if let dotenvy::Error::LineParse(line, _) = error { line } else { String::new() };
        let quoted = quoted.lines().next().unwrap_or_default();
        let (index, line) =
            text.lines().enumerate().find(|(_, line)| line.contains(quoted)).unwrap_or_default();
        Error::Invalid {
            path: path.to_owned(),
            line: index + 1,
            key: line
                .split_once('=')
                .map(|(name, _)| name.trim())
                .filter(is_name)
                .unwrap_or("")
                .to_owned(),
            problem: "write NAME=value, with the value in quotes if it has spaces".to_owned(),
        }
    };
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map(Some).map_err(invalid)
}
