//! What every command may read: the system and the user's toolchains, without credentials.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

pub(crate) static TOOLCHAINS: LazyLock<Toolchains> = LazyLock::new(Toolchains::find);

pub(crate) struct Toolchains {
    /// Not all of these exist.
    pub readable: Vec<PathBuf>,
    /// What stays closed within them.
    pub credentials: Vec<PathBuf>,
    /// `PATH`, and what tells version managers where they live now that `HOME` is elsewhere.
    pub variables: Vec<(&'static str, OsString)>,
}

#[cfg(target_os = "linux")]
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /proc /sys /nix/store /snap \
    /home/linuxbrew/.linuxbrew /var/lib/dpkg /var/lib/ca-certificates /var/cache/fontconfig \
    /run/systemd/resolve /run/resolvconf /run/NetworkManager/resolv.conf /mnt/wsl/resolv.conf";
// Not all of /System: /System/Volumes/Data is a second name for everybody's files.
#[cfg(target_os = "macos")]
const SYSTEM: &str = "/usr /bin /sbin /etc /opt /nix/store /Applications /System/Library \
    /System/Cryptexes /System/Volumes/Preboot /Library/Apple /Library/Developer /Library/Fonts \
    /Library/Frameworks /Library/Java /Library/Preferences /var/db/timezone /var/db/dyld \
    /var/select /var/run/resolv.conf";

/// Closed by their mode to ordinary users, but not to root.
const SYSTEM_CREDENTIALS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- \
    /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key \
    /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt /etc/wireguard /etc/krb5.keytab \
    /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/NetworkManager/system-connections";

/// The variable that names a toolchain's folder, and its usual place in the user's home.
const MANAGERS: [(&str, Option<&str>); 13] = [
    ("RUSTUP_HOME", Some(".rustup")),
    ("PYENV_ROOT", Some(".pyenv")),
    ("RBENV_ROOT", Some(".rbenv")),
    ("NVM_DIR", Some(".nvm")),
    ("FNM_DIR", Some(".local/share/fnm")),
    ("VOLTA_HOME", Some(".volta")),
    ("ASDF_DATA_DIR", Some(".asdf")),
    ("MISE_DATA_DIR", Some(".local/share/mise")),
    ("SDKMAN_DIR", Some(".sdkman")),
    ("GOROOT", None),
    ("JAVA_HOME", None),
    ("VIRTUAL_ENV", None),
    ("CONDA_PREFIX", None),
];

/// Where the links in folders such as `~/.local/bin` lead.
const IN_HOME: &str = ".local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs \
    .local/pipx/venvs .bun/install/global .tool-versions";

/// What programs in a `bin` folder expect beside it.
const BESIDE_BIN: [&str; 7] = ["lib", "lib64", "libexec", "include", "pkg", "src", "pyvenv.cfg"];

/// Variables that name certificates to trust.
const CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE PIP_CERT \
    REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO CARGO_HTTP_CAINFO";

impl Toolchains {
    fn find() -> Self {
        let home = env::home_dir().unwrap_or_else(|| "/".into());
        let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let mut readable: Vec<_> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
        readable.extend(IN_HOME.split_whitespace().map(|folder| home.join(folder)));
        readable.extend(env::split_paths(&path).flat_map(|entry| installation(entry, &home)));
        let mut variables = vec![("PATH", path)];

        let certificates = CERTIFICATES.split_whitespace().map(|name| (name, None));
        for (name, usual) in MANAGERS.into_iter().chain(certificates) {
            let place = env::var_os(name).map(PathBuf::from).or(usual.map(|it| home.join(it)));
            if let Some(place) = place.filter(|place| place.exists()) {
                variables.push((name, place.clone().into()));
                readable.push(place);
            }
        }

        // Cargo gives up if it cannot read the configuration in a folder above the project.
        let configuration = [".cargo/config.toml", ".cargo/config"].map(|file| home.join(file));
        let is_harmless = |file: &PathBuf| fs::read_to_string(file).is_ok_and(|it| !has_token(&it));
        readable.extend(configuration.into_iter().filter(is_harmless));
        readable.retain(|place| place.is_absolute() && !home.starts_with(place));

        let cargo = env::var_os("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
        let mut credentials = vec![cargo.join("credentials.toml"), cargo.join("credentials")];
        credentials.extend(SYSTEM_CREDENTIALS.split_whitespace().map(PathBuf::from));
        Self { readable, credentials, variables }
    }
}

/// A `PATH` entry and the libraries that were installed with it.
fn installation(entry: PathBuf, home: &Path) -> Vec<PathBuf> {
    let prefix = entry.parent().filter(|prefix| entry.ends_with("bin") && *prefix != home);
    // Only in Go's own installation are `pkg` and `src` a part of the toolchain.
    let is_go =
        entry.join("gofmt").exists() && prefix.is_some_and(|it| it.join("VERSION").exists());
    let parts = BESIDE_BIN.iter().filter(|part| is_go || !matches!(**part, "pkg" | "src"));
    let mut found: Vec<_> = parts.filter_map(|part| Some(prefix?.join(part))).collect();
    found.push(entry);
    found
}

fn has_token(configuration: &str) -> bool {
    let keys = configuration.split('=').rev().skip(1);
    keys.map(|key| key.trim_end().trim_end_matches('"')).any(|key| key.ends_with("token"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bin_folder_brings_its_libraries_and_nothing_else() {
        let home = Path::new("/home/ann");
        let found = installation("/home/ann/.local/bin".into(), home);
        assert!(found.contains(&"/home/ann/.local/lib".into()));
        assert!(!found.iter().any(|path| path.ends_with("src") || path.ends_with(".local")));
        assert_eq!(installation("/home/ann/bin".into(), home), [Path::new("/home/ann/bin")]);
    }

    #[test]
    fn finds_tokens_in_cargo_configuration() {
        assert!(has_token("[registry]\ntoken = \"abc\""));
        assert!(has_token("registries.own = { token=\"abc\" }"));
        assert!(!has_token("[registry]\nglobal-credential-providers = [\"cargo:token\"]"));
    }
}
