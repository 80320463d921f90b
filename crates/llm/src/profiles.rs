//! The owner's named profiles and their keys.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use secrecy::SecretString;
use smolpaws_files::{self as files, Lock};

use crate::client::clean_key;
use crate::profile::setup;
use crate::{AuthType, ChatGpt, Error, Model, Profile, Provider, SecretStore, connect};

/// Looks up an environment variable.
pub type Env = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// The command that adds a profile, for messages that give the fix.
pub const HOW_TO_ADD: &str = "smolpaws profile add NAME --provider PROVIDER --model MODEL";
const KEY_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// The profiles of a home: `profiles/NAME.json`, with the default's name in `profiles/default`.
///
/// Each call reads the few small files that it needs, so it sees other processes' changes.
#[derive(Clone)]
pub struct Profiles {
    home: PathBuf,
    folder: PathBuf,
    secrets: SecretStore,
    env: Env,
}

impl Profiles {
    /// The profiles of `home`. Providers' keys are looked up in `env`.
    pub fn new(home: &Path, env: Env) -> Self {
        let (folder, secrets) = (home.join("profiles"), SecretStore::new(home));
        Self { home: home.to_owned(), folder, secrets, env }
    }

    /// The model of the profile `name`, or of the default one.
    pub fn model(&self, name: Option<&str>) -> Result<Arc<dyn Model>, Error> {
        let name = match name {
            Some(name) => name.to_owned(),
            None => self.require_default()?,
        };
        self.connect(&self.get(&name)?, self.key(&name)?)
    }

    /// The model of any profile: with the home's login, or `key`, or else the environment's key.
    pub fn connect(
        &self,
        profile: &Profile,
        key: Option<SecretString>,
    ) -> Result<Arc<dyn Model>, Error> {
        match profile.auth_type {
            AuthType::Subscription => self.chatgpt().model(profile),
            AuthType::ApiKey => {
                connect(profile, key.or_else(|| self.env_key(profile.own_provider()?)))
            }
        }
    }

    /// The home's ChatGPT login.
    pub fn chatgpt(&self) -> ChatGpt {
        ChatGpt::new(&self.home, &self.env)
    }

    /// The key that was stored with the profile `name`.
    pub fn key(&self, name: &str) -> Result<Option<SecretString>, Error> {
        Ok(self.secrets.get(&key_name(name))?)
    }

    /// The key that the environment holds for a provider's own address.
    pub fn env_key(&self, provider: &Provider) -> Option<SecretString> {
        (self.env)(provider.key_env?).filter(|key| !key.trim().is_empty()).map(SecretString::from)
    }

    /// Adds a profile, with a key of its own if one is given. The first becomes the default.
    pub fn add(
        &self,
        name: &str,
        profile: &Profile,
        key: Option<SecretString>,
    ) -> Result<(), Error> {
        self.write(name, profile, key, false)
    }

    /// [`Profiles::add`], in place of any profile of this name and its key.
    pub fn put(
        &self,
        name: &str,
        profile: &Profile,
        key: Option<SecretString>,
    ) -> Result<(), Error> {
        self.write(name, profile, key, true)
    }

    fn write(
        &self,
        name: &str,
        profile: &Profile,
        key: Option<SecretString>,
        replace: bool,
    ) -> Result<(), Error> {
        if !is_name(name) {
            return Err(setup(
                "A profile's name takes up to 64 letters, digits, dots, dashes and underscores, \
                 and starts with a letter or a digit.",
            ));
        }
        profile.validate()?;
        if profile.header_map()?.keys().any(|header| KEY_HEADERS.contains(&header.as_str())) {
            return Err(setup("A profile cannot hold a key in `headers`. Give it as the key."));
        }
        let key = clean_key(key)?;

        let _lock = self.lock()?;
        // Some file systems ignore case.
        let clashes =
            |taken: &&String| taken.eq_ignore_ascii_case(name) && !(replace && *taken == name);
        if let Some(taken) = self.names()?.iter().find(clashes) {
            return Err(setup(format!(
                "The profile `{taken}` exists. Choose another name, or first run: \
                 smolpaws profile remove {taken}"
            )));
        }
        // The profile's file comes last, so it never meets a key that an earlier one left behind.
        match key {
            Some(key) => self.secrets.set(&key_name(name), &key)?,
            None => _ = self.secrets.remove(&key_name(name))?,
        }
        self.write_default(self.default()?.as_deref().unwrap_or(name))?;
        Ok(files::replace_json(&self.path(name), profile)?)
    }

    /// Every profile with its name, sorted by name.
    pub fn list(&self) -> Result<Vec<(String, Profile)>, Error> {
        self.names()?.into_iter().map(|name| self.read(&name).map(|it| (name, it))).collect()
    }

    /// The profile of this name.
    pub fn get(&self, name: &str) -> Result<Profile, Error> {
        self.require(name)?;
        self.read(name)
    }

    /// Removes a profile and its key. If it was the default, the first by name takes over.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let _lock = self.lock()?;
        self.require(name)?;
        self.secrets.remove(&key_name(name))?;
        let path = self.path(name);
        Ok(fs::remove_file(&path).map_err(files::Error::at(&path))?)
    }

    /// The name of the default profile, unless there are no profiles.
    pub fn default(&self) -> Result<Option<String>, Error> {
        let chosen = files::read_text(&self.folder.join("default"))?.unwrap_or_default();
        let names = self.names()?;
        Ok(names.iter().find(|name| *name == chosen.trim()).or(names.first()).cloned())
    }

    /// The name of the default profile, or an error that says how to add one.
    pub fn require_default(&self) -> Result<String, Error> {
        let none = || Error::NoModel(format!("No model is set up yet. Add one with: {HOW_TO_ADD}"));
        self.default()?.ok_or_else(none)
    }

    /// Makes a profile the default.
    pub fn set_default(&self, name: &str) -> Result<(), Error> {
        let _lock = self.lock()?;
        self.require(name)?;
        self.write_default(name)
    }

    fn write_default(&self, name: &str) -> Result<(), Error> {
        Ok(files::replace(&self.folder.join("default"), format!("{name}\n").as_bytes())?)
    }

    fn read(&self, name: &str) -> Result<Profile, Error> {
        let path = self.path(name);
        let at_path = |problem: &str| setup(format!("{}: {problem}", path.display()));
        let profile: Profile = files::read_json(&path)?
            .ok_or_else(|| at_path("it is empty. Remove the profile and add it again."))?;
        profile.validate().map_err(|error| at_path(&error.to_string()))?;
        Ok(profile)
    }

    fn require(&self, name: &str) -> Result<(), Error> {
        let names = self.names()?;
        if names.iter().any(|known| known == name) {
            return Ok(());
        }
        let others = match names.is_empty() {
            true => "Add".to_owned(),
            false => format!("Choose from {}, or add", names.join(", ")),
        };
        Err(Error::NoModel(format!("There is no profile `{name}`. {others} it with: {HOW_TO_ADD}")))
    }

    /// The profiles' names, sorted.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
        };
        let mut names: Vec<_> = (entries.map_err(files::Error::at(&self.folder))?.iter())
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .filter(|name| is_name(name))
            .collect();
        names.sort();
        Ok(names)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    fn lock(&self) -> Result<Lock, files::Error> {
        Lock::take(&self.folder.join(".lock"))
    }
}

impl From<files::Error> for Error {
    fn from(error: files::Error) -> Self {
        setup(error.to_string())
    }
}

/// Whether a profile may be called `name`.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn key_name(profile: &str) -> String {
    format!("llm-profile:{profile}:api-key")
}
