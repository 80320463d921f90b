//! Keys, apart from everything that may be shown or shared.

use std::io;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use smolpaws_files::{Error, Lock, read_json, replace_json};
use smolpaws_protocol::Object;

/// Named secrets in the home's `secrets.json`, which only its owner can read.
///
/// Nothing is cached and changes take a lock, so several processes can share the file.
#[derive(Clone, Debug)]
pub struct SecretStore {
    path: PathBuf,
}

impl SecretStore {
    /// The store of `home`. Its file is made by the first change.
    pub fn new(home: &Path) -> Self {
        Self { path: home.join("secrets.json") }
    }

    /// The secret of this name.
    pub fn get(&self, name: &str) -> Result<Option<SecretString>, Error> {
        Ok(secret(&self.read()?, name))
    }

    /// The names of all secrets.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.read()?.into_iter().map(|(name, _)| name).collect())
    }

    /// Stores a secret, in place of any of the same name.
    pub fn set(&self, name: &str, value: &SecretString) -> Result<(), Error> {
        self.change(|secrets| {
            secrets.insert(name.to_owned(), value.expose_secret().into());
        })
    }

    /// Removes a secret, and says whether there was one.
    pub fn remove(&self, name: &str) -> Result<bool, Error> {
        self.change(|secrets| secrets.shift_remove(name).is_some())
    }

    /// The secret of this name, made by `create` if there is none. Racing callers get the same one.
    pub fn get_or_create(
        &self,
        name: &str,
        create: impl FnOnce() -> SecretString,
    ) -> Result<SecretString, Error> {
        self.change(|secrets| {
            let value = secret(secrets, name).unwrap_or_else(create);
            secrets.insert(name.to_owned(), value.expose_secret().into());
            value
        })
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Object) -> T) -> Result<T, Error> {
        let _lock = Lock::take(&self.path.with_extension("lock"))?;
        let before = self.read()?;
        let mut after = before.clone();
        let outcome = edit(&mut after);
        if after != before {
            replace_json(&self.path, &after)?;
        }
        Ok(outcome)
    }

    fn read(&self) -> Result<Object, Error> {
        // The shape is checked here because serde's errors quote the value that they reject.
        match read_json(&self.path)? {
            None => Ok(Object::new()),
            Some(Value::Object(secrets)) if secrets.values().all(Value::is_string) => Ok(secrets),
            Some(_) => Err(Error::at(&self.path)(io::Error::other(
                r#"it must hold one object of strings, such as {"name": "secret"}."#,
            ))),
        }
    }
}

fn secret(secrets: &Object, name: &str) -> Option<SecretString> {
    secrets.get(name)?.as_str().map(SecretString::from)
}
