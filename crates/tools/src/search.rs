//! Finding files by name and by content.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, Effect, Observation, Tool};
use smolpaws_sandbox::{Error, Files, Kind};
use tokio_util::sync::CancellationToken;

use crate::{Problem, Workspace};

const MAX_FILES: usize = 100;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_LINE: usize = 16 << 20;

/// `glob`: finds files by name.
pub struct Glob(pub Workspace);

/// The arguments of [`Glob`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GlobAction {
    /// Such as `*.rs` (at any depth) or `src/**/*.{ts,tsx}`.
    pub pattern: String,
    /// The folder to search. Default: the workspace.
    pub path: Option<String>,
}

impl Tool for Glob {
    const NAME: &str = "glob";
    const DESCRIPTION: &str = "List files by name, the newest 100. Skips what git ignores.";
    const EFFECT: Effect = Effect::Reads;
    type Action = GlobAction;

    async fn run(&self, action: GlobAction, _: Call<'_>) -> Observation {
        let (folder, names) = split_absolute(&action.pattern);
        let root = root(&self.0, folder.or(action.path.as_deref()));
        let found = async { search(&self.0, &root, Some(glob(&names)?), None).await };
        report(found.await, "files", &root).with("pattern", action.pattern)
    }
}

/// `grep`: finds files by content.
pub struct Grep(pub Workspace);

/// The arguments of [`Grep`].
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrepAction {
    /// A regular expression. Case is ignored.
    pub pattern: String,
    /// The folder to search. Default: the workspace.
    pub path: Option<String>,
    /// Only files like this, such as `*.{ts,tsx}`.
    pub include: Option<String>,
}

impl Tool for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str =
        "List files with a matching line, the newest 100. Skips what git ignores.";
    const EFFECT: Effect = Effect::Reads;
    type Action = GrepAction;

    async fn run(&self, action: GrepAction, _: Call<'_>) -> Observation {
        let root = root(&self.0, action.path.as_deref());
        let found = async {
            let names =
                action.include.as_deref().filter(|it| !it.is_empty()).map(glob).transpose()?;
            let mut lines = RegexMatcherBuilder::new();
            lines.case_insensitive(true).multi_line(true).line_terminator(Some(b'\n'));
            search(&self.0, &root, names, Some(lines.build(&action.pattern)?)).await
        };
        let observation = report(found.await, "matches", &root);
        observation.with("pattern", action.pattern).with("include_pattern", action.include)
    }
}

fn root(workspace: &Workspace, path: Option<&str>) -> PathBuf {
    let root = workspace.policy.workspace.join(path.unwrap_or_default());
    std::path::absolute(&root).unwrap_or(root).components().collect()
}

/// An absolute pattern names its own folder: all that comes before the first wildcard.
fn split_absolute(pattern: &str) -> (Option<&str>, String) {
    let plain = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    match plain.rfind('/').filter(|_| pattern.starts_with('/')) {
        Some(slash) => (Some(&pattern[..=slash]), format!(".{}", &pattern[slash..])),
        None => (None, pattern.to_owned()),
    }
}

/// As in `.gitignore`, a pattern without a slash matches at any depth.
fn glob(pattern: &str) -> Result<GlobMatcher, Problem> {
    let depth = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{depth}{}", pattern.trim_start_matches("./"));
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

#[derive(Default)]
struct Found {
    /// The newest first, and one more than is shown if there are more.
    files: Vec<(SystemTime, PathBuf)>,
    out_of_time: bool,
}

async fn search(
    workspace: &Workspace,
    root: &Path,
    names: Option<GlobMatcher>,
    lines: Option<RegexMatcher>,
) -> Result<Found, Problem> {
    let stop = CancellationToken::new();
    let _stop_if_interrupted = stop.clone().drop_guard();
    let search = Search { names, lines, stop, deadline: Instant::now() + MAX_TIME };
    Ok(workspace.files(root, move |files, root| search.walk(files, root)).await?)
}

struct Search {
    names: Option<GlobMatcher>,
    lines: Option<RegexMatcher>,
    stop: CancellationToken,
    deadline: Instant,
}

impl Search {
    /// The walker of `ignore` opens paths by itself, so it could be led out of the sandbox.
    fn walk(&self, files: &Files, root: &Path) -> Result<Found, Error> {
        let mut found = Found::default();
        let mut offer = |path: PathBuf, name: &Path, modified| {
            let place = found.files.partition_point(|(newer, _)| *newer >= modified);
            if place <= MAX_FILES && self.matches(files, &path, name) {
                found.files.insert(place, (modified, path));
                found.files.truncate(MAX_FILES + 1);
            }
        };
        let metadata = files.metadata(root)?;
        let mut folders = Vec::new();
        if metadata.kind == Kind::Folder {
            let above: Vec<_> = root.ancestors().skip(1).collect();
            let rules = above.iter().rev().filter_map(|folder| ignore_rules(files, folder));
            folders.push((root.to_owned(), rules.collect::<Vec<_>>()));
        } else {
            offer(root.to_owned(), root.file_name().map_or(root, Path::new), metadata.modified);
        }
        'walk: while let Some((folder, mut rules)) = folders.pop() {
            let entries = files.list(&folder).unwrap_or_default();
            // A repository answers to its own rules alone.
            if entries.iter().any(|entry| entry.name == ".git") {
                rules.clear();
            }
            rules.extend(ignore_rules(files, &folder));
            for entry in entries.into_iter().filter(|entry| entry.name != ".git") {
                if self.stop.is_cancelled() || Instant::now() > self.deadline {
                    found.out_of_time = true;
                    break 'walk;
                }
                let (path, kind) = (folder.join(&entry.name), entry.metadata.kind);
                let verdicts = rules.iter().rev().map(|it| it.matched(&path, kind == Kind::Folder));
                if verdicts.into_iter().find(|it| !it.is_none()).is_some_and(|it| it.is_ignore()) {
                    continue;
                }
                let name = path.strip_prefix(root).unwrap_or(&path).to_owned();
                match kind {
                    Kind::Folder => folders.push((path, rules.clone())),
                    Kind::File => offer(path, &name, entry.metadata.modified),
                    Kind::Other => {}
                }
            }
        }
        Ok(found)
    }

    fn matches(&self, files: &Files, path: &Path, name: &Path) -> bool {
        let holds = |lines: &RegexMatcher| {
            let Ok(file) = files.open(path) else { return false };
            let mut matched = false;
            let stop_at_first = sinks::Bytes(|_, _| {
                matched = true;
                Ok(false)
            });
            let mut searcher = SearcherBuilder::new();
            searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE));
            searcher.build().search_reader(lines, file, stop_at_first).is_ok() && matched
        };
        self.names.as_ref().is_none_or(|names| names.is_match(name))
            && self.lines.as_ref().is_none_or(holds)
    }
}

fn ignore_rules(files: &Files, folder: &Path) -> Option<std::rc::Rc<Gitignore>> {
    let text = files.read(&folder.join(".gitignore"), 1 << 20).ok()?;
    let mut rules = GitignoreBuilder::new(folder);
    for line in String::from_utf8_lossy(&text).lines() {
        // Git too passes over a line that it cannot read.
        let _ = rules.add_line(None, line);
    }
    rules.build().ok().map(Into::into)
}

fn report(found: Result<Found, Problem>, field: &str, root: &Path) -> Observation {
    let observation = match found {
        Err(problem) => Observation::error(problem.to_string()).with(field, Vec::<String>::new()),
        Ok(Found { files, out_of_time }) => {
            let shown = files.iter().take(MAX_FILES);
            let paths: Vec<_> = shown.map(|(_, path)| path.display().to_string()).collect();
            let mut text =
                if paths.is_empty() { "No files match.".into() } else { paths.join("\n") };
            let truncated = out_of_time || files.len() > MAX_FILES;
            if truncated {
                text += "\n[There may be more. Narrow the pattern or the path.]";
            }
            Observation::ok(text).with(field, paths).with("truncated", truncated)
        }
    };
    observation.with("search_path", root.display().to_string())
}
