//! The folder that the terminal is in.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dialoguer::Confirm;
use smolpaws_files as files;
use smolpaws_host::{Grant, Home, ScopeKey};

use crate::config::{self, Config};

/// Asks, once per repository, whether the agent may work in the one that we were started in.
pub fn offer_repository(home: &Home) -> Result<()> {
    let Ok(here) = std::env::current_dir() else { return Ok(()) };
    let user = std::env::home_dir().and_then(|folder| folder.canonicalize().ok());
    let Some(repository) = repository_to_offer(&here, home.root(), user.as_deref()) else {
        return Ok(());
    };
    let declined_file = home.state("declined-folders.json");
    let mut declined: Vec<PathBuf> = files::read_json(&declined_file)?.unwrap_or_default();
    if is_granted(&config::open(home)?.get(), repository)
        || declined.iter().any(|folder| folder == repository)
    {
        return Ok(());
    }
    let question = format!("May smolpaws read and change {}?", repository.display());
    if Confirm::new().with_prompt(question).default(false).interact()? {
        return Ok(
            home.grant(&ScopeKey::main().to_string(), &Grant::Folder(repository.to_owned()))?
        );
    }
    eprintln!(
        "To allow it later, add it to `folders` under [scopes.main] in {}.",
        home.config().display()
    );
    declined.push(repository.to_owned());
    Ok(files::replace_json(&declined_file, &declined)?)
}

/// The repository around `here`, unless it is far more than a project: with dotfiles kept in git,
/// that would be all of the `user`'s folder, keys and all.
fn repository_to_offer<'a>(here: &'a Path, home: &Path, user: Option<&Path>) -> Option<&'a Path> {
    let repository = here.ancestors().find(|folder| folder.join(".git").exists())?;
    let holds_a_home = user.into_iter().chain([home]).any(|it| it.starts_with(repository));
    (!holds_a_home && !repository.starts_with(home)).then_some(repository)
}

/// The current folder, if the agent may use it: "fix this" then has a meaning.
pub fn current_folder(config: &Config) -> Option<String> {
    let here = std::env::current_dir().ok().filter(|here| is_granted(config, here))?;
    Some(here.display().to_string())
}

fn is_granted(config: &Config, folder: &Path) -> bool {
    let grants = config.scopes.get(&ScopeKey::main());
    let granted =
        grants.into_iter().flat_map(|grants| grants.folders.iter().chain(&grants.read_only));
    granted
        .filter_map(|granted| granted.0.canonicalize().ok())
        .any(|granted| folder.starts_with(granted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_that_holds_a_home_is_not_offered() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for repository in ["ann", "ann/app", "srv", "srv/paws/groups/main"] {
            std::fs::create_dir_all(at(repository).join(".git")).unwrap();
        }
        let offer = |here| {
            repository_to_offer(&at(here), &at("srv/paws"), Some(&at("ann"))).map(Path::to_owned)
        };
        assert_eq!(offer("ann/app/src"), Some(at("ann/app")));
        for here in ["ann", "ann/notes", "srv", "srv/paws/groups/main"] {
            assert_eq!(offer(here), None, "{here}");
        }
    }
}
