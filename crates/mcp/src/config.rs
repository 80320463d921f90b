//! How a server is written down, and how that becomes a way to reach it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

/// All that a server gets of our environment, besides what its `env` names.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TMPDIR TZ LANG LC_ALL LC_CTYPE DISPLAY \
    WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy";
/// To hide a shorter value would garble results.
const SHORTEST_SECRET: usize = 8;

/// Servers by name.
pub type Configs = BTreeMap<String, Config>;

/// `[mcp.NAME]` in `config.toml`.
#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Config(Written);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub tools: Option<Vec<String>>,
    pub timeout: Option<NonZeroU32>,
}

impl TryFrom<Written> for Config {
    type Error = &'static str;

    fn try_from(it: Written) -> Result<Self, Self::Error> {
        match (&it.command, &it.url) {
            (Some(_), None) if !it.headers.is_empty() => Err("`headers` goes with `url`"),
            (None, Some(_)) if !(it.args.is_empty() && it.env.is_empty() && it.cwd.is_none()) => {
                Err("`args`, `env` and `cwd` go with `command`")
            }
            (Some(_), None) | (None, Some(_)) => Ok(Self(it)),
            _ => Err("give either `command` or `url`"),
        }
    }
}

/// What servers take from the program that uses them.
pub struct Surroundings<'a> {
    /// A program runs in the folder of its name in this one, unless it has a `cwd`. No agent may
    /// be able to write there, since a program such as `npx` runs what it finds in its folder.
    pub folder: &'a Path,
    /// The value of a `${NAME}`.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// A server that is unused for this long is stopped until its next call.
    pub idle: Option<Duration>,
}

/// A [`Config`] with its variables filled in.
#[derive(Clone, PartialEq)]
pub struct Launch {
    /// Or what is wrong with the configuration.
    pub transport: Result<Transport, String>,
    pub secrets: Vec<String>,
    pub tools: Option<Vec<String>>,
    pub timeout: Duration,
    pub idle: Option<Duration>,
}

#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio { command: Vec<String>, env: BTreeMap<String, String>, folder: PathBuf },
    Http { url: Url, headers: HeaderMap },
}

impl Config {
    pub(crate) fn launch(&self, name: &str, surroundings: &Surroundings) -> Launch {
        let mut filler = Filler { variable: surroundings.variable, secrets: Vec::new() };
        let transport = match &self.0.url {
            Some(url) => self.http(url, &mut filler),
            None => self.stdio(surroundings.folder.join(crate::offer::plain(name)), &mut filler),
        };
        filler.secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        let timeout = Duration::from_secs(self.0.timeout.map_or(120, NonZeroU32::get).into());
        let (secrets, tools) = (filler.secrets, self.0.tools.clone());
        Launch { transport, secrets, tools, timeout, idle: surroundings.idle }
    }

    fn stdio(&self, folder: PathBuf, filler: &mut Filler) -> Result<Transport, String> {
        let inherit = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        let mut env: BTreeMap<_, _> = INHERITED.split(' ').filter_map(inherit).collect();
        for (name, value) in &self.0.env {
            env.insert(name.clone(), filler.named(name, value)?);
        }
        let command = self.0.command.iter().chain(&self.0.args).map(|word| in_home(word)).collect();
        let cwd = self.0.cwd.as_ref().map(|cwd| folder.join(in_home(&cwd.to_string_lossy())));
        Ok(Transport::Stdio { command, env, folder: cwd.unwrap_or(folder) })
    }

    fn http(&self, url: &str, filler: &mut Filler) -> Result<Transport, String> {
        let url =
            filler.fill(url)?.parse::<Url>().ok().filter(|it| it.scheme().starts_with("http"));
        let url = url.ok_or("its `url` must start with https:// or http://")?;
        // The address may hold a key, and errors quote it.
        filler.secrets.push(url.to_string());
        let mut headers = HeaderMap::new();
        for (name, value) in &self.0.headers {
            let value = HeaderValue::try_from(filler.named(name, value)?.trim()).ok();
            let header = HeaderName::try_from(name).ok().zip(value);
            headers.extend([header.ok_or_else(|| format!("its header `{name}` is not valid"))?]);
        }
        Ok(Transport::Http { url, headers })
    }
}

fn in_home(word: &str) -> String {
    match word.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => format!("{}/{rest}", home.display()),
        None => word.to_owned(),
    }
}

/// Fills in each `${NAME}`, and notes what must stay out of results and the log.
struct Filler<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    secrets: Vec<String>,
}

impl Filler<'_> {
    /// The value of a variable or a header, whose `name` may give it away as a secret.
    fn named(&mut self, name: &str, written: &str) -> Result<String, String> {
        let (name, value) = (name.to_uppercase(), self.fill(written)?);
        if ["KEY", "TOKEN", "SECRET", "PASS", "AUTH"].iter().any(|hint| name.contains(hint)) {
            self.secrets.push(value.trim_start_matches("Bearer ").to_owned());
        }
        Ok(value)
    }

    fn fill(&mut self, mut written: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = written.split_once("${")
            && let Some((name, after)) = rest.split_once('}')
        {
            let value = (self.variable)(name).ok_or_else(|| format!("{name} is not set"))?;
            filled.extend([before, &value]);
            if !INHERITED.split(' ').any(|ordinary| ordinary == name) {
                self.secrets.push(value);
            }
            written = after;
        }
        Ok(filled + written)
    }
}
