//! Finding files by name and by content.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, Effect, Observation, Tool};
use smolpaws_sandbox::{Entry, Error, Kind, Metadata};
use tokio_util::sync::CancellationToken;

use crate::tree::{MAX_FETCHED, Tree};
use crate::{Problem, Workspace};

const MAX_FILES: usize = 100;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_LINE: usize = 16 << 20;
/// How many folders or files are asked for at once.
const BATCH: usize = 128;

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
    let root = workspace.folder().join(path.unwrap_or_default());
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
    Ok(workspace.tree(root, move |tree, root| search.walk(tree, root)).await?)
}

struct Search {
    names: Option<GlobMatcher>,
    lines: Option<RegexMatcher>,
    stop: CancellationToken,
    deadline: Instant,
}

impl Search {
    /// The walker of `ignore` opens paths by itself, so it could be led out of the sandbox.
    fn walk(&self, tree: &dyn Tree, root: &Path) -> Result<Found, Error> {
        let (mut found, metadata) = (Found::default(), tree.describe(root)?);
        if metadata.kind != Kind::Folder {
            self.sift(
                tree,
                root.parent().unwrap_or(root),
                vec![(root.to_owned(), metadata)],
                &mut found,
            )?;
            return Ok(found);
        }
        let mut above: Vec<_> = root.ancestors().skip(1).collect();
        above.reverse();
        let mut pending = vec![(root.to_owned(), ignore_rules(tree, &above)?)];
        while !pending.is_empty() && !self.is_over(&mut found) {
            let batch = pending.split_off(pending.len().saturating_sub(BATCH));
            let (folders, inherited): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let listings = tree.list_all(&folders)?;
            let holds = |entries: &[Entry], name| entries.iter().any(|entry| entry.name == name);
            let ruled = folders.iter().zip(&listings).filter(|(_, it)| holds(it, ".gitignore"));
            let own = ignore_rules(tree, &ruled.map(|(folder, _)| &**folder).collect::<Vec<_>>())?;
            let mut files = Vec::new();
            for ((folder, mut rules), entries) in folders.iter().zip(inherited).zip(listings) {
                // A repository answers to its own rules alone.
                if holds(&entries, ".git") {
                    rules.clear();
                }
                rules.extend(own.iter().find(|it| it.path() == folder).cloned());
                for entry in entries.into_iter().filter(|entry| entry.name != ".git") {
                    let (path, kind) = (folder.join(&entry.name), entry.metadata.kind);
                    let mut verdicts =
                        rules.iter().rev().map(|it| it.matched(&path, kind == Kind::Folder));
                    match kind {
                        _ if verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore()) => {
                        }
                        Kind::Folder => pending.push((path, rules.clone())),
                        Kind::File => files.push((path, entry.metadata)),
                        Kind::Other => {}
                    }
                }
            }
            self.sift(tree, root, files, &mut found)?;
        }
        Ok(found)
    }

    /// Adds those of `files` that match and are among the newest.
    fn sift(
        &self,
        tree: &dyn Tree,
        root: &Path,
        mut files: Vec<(PathBuf, Metadata)>,
        found: &mut Found,
    ) -> Result<(), Error> {
        let is_named = |name: &Path| self.names.as_ref().is_none_or(|names| names.is_match(name));
        files.retain(|(path, _)| is_named(path.strip_prefix(root).unwrap_or(path)));
        files.sort_by_key(|(_, metadata)| std::cmp::Reverse(metadata.modified));
        let mut files = files.into_iter().peekable();
        while files.peek().is_some_and(|(_, it)| found.place(it.modified) <= MAX_FILES)
            && !self.is_over(found)
        {
            let (mut paths, mut times, mut bytes) = (Vec::new(), Vec::new(), 0);
            while paths.len() < BATCH
                && bytes < MAX_FETCHED as u64
                && let Some((path, metadata)) = files.next()
            {
                paths.push(path);
                times.push(metadata.modified);
                bytes = bytes.saturating_add(metadata.size);
            }
            let mut add = |index: usize| {
                found.files.insert(found.place(times[index]), (times[index], paths[index].clone()));
                found.files.truncate(MAX_FILES + 1);
            };
            match &self.lines {
                None => (0..paths.len()).for_each(add),
                Some(lines) => tree.read_all(&paths, &mut |index, text| {
                    if has_line(lines, text) {
                        add(index);
                    }
                })?,
            }
        }
        Ok(())
    }

    fn is_over(&self, found: &mut Found) -> bool {
        found.out_of_time = self.stop.is_cancelled() || Instant::now() > self.deadline;
        found.out_of_time
    }
}

impl Found {
    /// Where a file of this age belongs.
    fn place(&self, modified: SystemTime) -> usize {
        self.files.partition_point(|(newer, _)| *newer >= modified)
    }
}

fn has_line(lines: &RegexMatcher, text: &mut dyn Read) -> bool {
    let mut matched = false;
    let stop_at_first = sinks::Bytes(|_, _| {
        matched = true;
        Ok(false)
    });
    let mut searcher = SearcherBuilder::new();
    searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE));
    searcher.build().search_reader(lines, text, stop_at_first).is_ok() && matched
}

/// The rules of those `folders` that have any, in the same order.
fn ignore_rules(tree: &dyn Tree, folders: &[&Path]) -> Result<Vec<Rc<Gitignore>>, Error> {
    let files: Vec<_> = folders.iter().map(|folder| folder.join(".gitignore")).collect();
    let mut all = Vec::new();
    tree.read_all(&files, &mut |index, file| {
        let (mut rules, mut text) = (GitignoreBuilder::new(folders[index]), Vec::new());
        // Git too passes over what it cannot read.
        let _ = file.take(1 << 20).read_to_end(&mut text);
        String::from_utf8_lossy(&text).lines().for_each(|line| _ = rules.add_line(None, line));
        all.extend(rules.build().ok().map(Rc::new));
    })?;
    Ok(all)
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
