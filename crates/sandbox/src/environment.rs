//! The variables, home and git identity that a command starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use crate::Files;
use crate::toolchains::TOOLCHAINS;

/// Passed on as they are. Any variable that is not named in this crate is left behind.
const INHERITED: &str = "USER LOGNAME TZ LANG LC_ALL LC_CTYPE RUSTUP_TOOLCHAIN PYENV_VERSION \
    DEVELOPER_DIR SDKROOT NO_PROXY no_proxy";
/// Passed on unless they hold a password.
const PROXIES: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy";

/// Nobody is there to page through output or to close an editor.
const FIXED: [(&str, &str); 7] = [
    ("LANG", if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" }),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// Fills the private folder, and answers a command's whole environment. What cannot be filled in is
/// left: a command may have put something in the way, and only another command can remove that.
pub(crate) fn prepare(files: &Files) -> BTreeMap<OsString, OsString> {
    let mut variables = BTreeMap::new();
    let mut set = |name: &str, value: OsString| variables.insert(name.into(), value);
    for (name, value) in FIXED {
        set(name, value.into());
    }
    let inherited = INHERITED.split_whitespace().chain(PROXIES.split_whitespace());
    for (name, value) in inherited.filter_map(|name| Some((name, env::var(name).ok()?))) {
        if !(PROXIES.contains(name) && value.contains('@')) {
            set(name, value.into());
        }
    }
    for (name, value) in &TOOLCHAINS.variables {
        set(name, value.clone());
    }
    if rustix::process::geteuid().is_root() {
        // As root, tar would give files to their old owners, which takes a capability.
        set("TAR_OPTIONS", "--no-same-owner".into());
    }
    let private = &files.reach.private;
    for (name, folder) in [("HOME", private.join("home")), ("TMPDIR", private.join("tmp"))] {
        let _ = files.create_folder(&folder);
        set(name, folder.into());
    }
    // As the system's file, it yields to an identity that a repository or the agent sets.
    let git = private.join("gitconfig");
    if !files.read(&git, 1 << 16).is_ok_and(|bytes| bytes == GIT_CONFIG.as_bytes()) {
        let _ = files.write(&git, GIT_CONFIG.as_bytes());
    }
    set("GIT_CONFIG_SYSTEM", git.into());
    variables
}

/// The user's git files are read as text: an agent might have a grant that lets it replace `git`.
static GIT_CONFIG: LazyLock<String> = LazyLock::new(|| {
    let home = env::home_dir().unwrap_or_default();
    let files =
        [Path::new("/etc/gitconfig"), &home.join(".config/git/config"), &home.join(".gitconfig")];
    git_config(&files.map(|file| fs::read_to_string(file).unwrap_or_default()).join("\n"))
});

/// A configuration with the name and email of `theirs` and nothing else of it. Later lines win.
fn git_config(theirs: &str) -> String {
    let mut ours = "[include]\npath = /etc/gitconfig\n\
        [user]\nname = smolpaws\nemail = smolpaws@localhost\n"
        .to_owned();
    let mut in_user = false;
    for line in theirs.lines().map(str::trim) {
        let key = line.split('=').next().unwrap_or_default().trim().to_lowercase();
        if line.starts_with('[') {
            in_user = key.starts_with("[user]");
        } else if in_user && matches!(key.as_str(), "name" | "email") {
            ours.extend([line, "\n"]);
        }
    }
    ours
}

#[cfg(test)]
mod tests {
    #[test]
    fn takes_only_the_identity_from_the_users_git_file() {
        let theirs = "[github]\nname = x\ntoken = t0\n[User]\n\tname = \"Ann B\"\n\tsigningkey = k";
        let ours = super::git_config(theirs);
        assert!(ours.ends_with("email = smolpaws@localhost\nname = \"Ann B\"\n"), "{ours}");
    }
}
