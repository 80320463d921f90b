//! `/git`: what has changed in a repository.

use std::path::{Path, PathBuf};

use axum::Json;
use serde::{Deserialize, Serialize};
use smolpaws_sandbox::{Files, Kind};
use utoipa::{IntoParams, ToSchema};

use super::Place;
use super::repository::Repository;
use crate::Error;
use crate::api::{Answer, Params, Routes, Segments};
use crate::routes;

/// Of either side of a diff, in bytes.
const MAX_FILE: usize = 1 << 20;
const MAX_COMMITS: usize = 200;

const BASE: &str = include_str!("base.sh");
/// Prints the first parent of the commit `$1`, or the empty tree if it has none.
const PARENT: &str = r#"git cat-file -e "$1^{commit}" || exit
git rev-parse --quiet --verify "$1^" || git hash-object -t tree /dev/null"#;
/// Prints at most `$2` bytes of the file `$1` after a `+`, or nothing if there is no such file.
const BLOB: &str = r#"[ "$(git cat-file -t "$1")" = blob ] || exit 0
printf +; git cat-file blob "$1" | head -c "$2""#;

pub fn routes() -> Routes {
    routes!(git_changes, git_diff, git_commits, git_commit_changes)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Since {
    path: String,
    /// What to compare with. The default is where the branch's own work begins.
    #[serde(rename = "ref")]
    base: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct GitChange {
    #[schema(inline)]
    status: Change,
    path: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Change {
    Added,
    Deleted,
    Updated,
}

/// The changed files in a folder, and in the repositories directly inside it.
#[utoipa::path(get, path = "/git/changes", params(Since), responses((status = OK, body = Vec<GitChange>)))]
async fn git_changes(place: Place, Params(query): Params<Since>) -> Answer<Vec<GitChange>> {
    let (folder, base) = (place.locate(Path::new(&query.path))?, query.base.unwrap_or_default());
    let mut changes = changes_in(&place, &folder, &base).await?;
    let listed = folder.clone();
    for name in place.files(move |files| Ok(repositories_in(files, &listed))).await? {
        changes.retain(|change| !Path::new(&change.path).starts_with(&name));
        let inner = changes_in(&place, &folder.join(&name), &base).await.unwrap_or_default();
        let within = |it: GitChange| GitChange { path: format!("{name}/{}", it.path), ..it };
        changes.extend(inner.into_iter().map(within));
    }
    changes.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(Json(changes))
}

fn repositories_in(files: &Files, folder: &Path) -> Vec<String> {
    let entries = files.list(folder).unwrap_or_default().into_iter();
    entries
        .filter(|entry| entry.metadata.kind == Kind::Folder)
        .filter_map(|entry| entry.name.into_string().ok())
        .filter(|name| files.metadata(&folder.join(name).join(".git")).is_ok())
        .collect()
}

async fn changes_in(place: &Place, folder: &Path, base: &str) -> Result<Vec<GitChange>, Error> {
    let Some(repository) = Repository::around(place, folder).await? else { return Ok(Vec::new()) };
    let mut changes = differences(&repository, &[&repository.line(BASE, &[base]).await?]).await?;
    let untracked = repository.git(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    changes.extend(fields(&untracked).map(|path| GitChange { status: Change::Added, path }));
    let relative = |change: GitChange| {
        let path = Path::new(&change.path).strip_prefix(&repository.inner).ok()?;
        Some(GitChange { path: path.display().to_string(), ..change })
    };
    Ok(changes.into_iter().filter_map(relative).collect())
}

async fn differences(repository: &Repository, between: &[&str]) -> Result<Vec<GitChange>, Error> {
    let diff = ["diff", "-z", "--name-status", "--no-renames"];
    let listing = repository.git(&[&diff, between, &["--"]].concat()).await?;
    let mut fields = fields(&listing);
    let next = || {
        let status = match fields.next()?.as_str() {
            "A" => Change::Added,
            "D" => Change::Deleted,
            _ => Change::Updated,
        };
        Some(GitChange { status, path: fields.next()? })
    };
    Ok(std::iter::from_fn(next).collect())
}

/// The texts in `bytes` that each end in a zero byte.
fn fields(bytes: &[u8]) -> impl Iterator<Item = String> {
    let fields = bytes.split_inclusive(|byte| *byte == 0).filter_map(|it| it.strip_suffix(&[0]));
    fields.map(|field| String::from_utf8_lossy(field).into_owned())
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Sha(String);

impl TryFrom<String> for Sha {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let valid = (4..=64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
        valid.then_some(Self(text)).ok_or("must be 4 to 64 hexadecimal digits")
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct InCommit {
    /// Show what this commit changed, in place of `ref`.
    #[param(value_type = Option<String>, pattern = "^[0-9a-fA-F]{4,64}$")]
    commit: Option<Sha>,
}

/// Both are null outside a repository.
#[derive(Default, Serialize, ToSchema)]
struct GitDiff {
    modified: Option<String>,
    original: Option<String>,
}

/// A file's text before and after.
#[utoipa::path(get, path = "/git/diff", params(Since, InCommit), responses((status = OK, body = GitDiff)))]
async fn git_diff(
    place: Place,
    Params(Since { path, base }): Params<Since>,
    Params(InCommit { commit }): Params<InCommit>,
) -> Answer<GitDiff> {
    if base.is_some() && commit.is_some() {
        return Err(Error::BadRequest("'ref' and 'commit' are mutually exclusive".to_owned()));
    }
    let missing = || Error::BadRequest(format!("File does not exist: {path}"));
    let repository = Repository::around(&place, Path::new(&path)).await?;
    let [original, modified] = match (&repository, commit) {
        (None, Some(_)) => return Ok(Json(GitDiff::default())),
        (Some(repository), Some(Sha(commit))) => {
            let parent = repository.line(PARENT, &[&commit]).await?;
            [blob(repository, &parent).await?, blob(repository, &commit).await?]
        }
        (_, None) => {
            let current = read(&place, place.locate(Path::new(&path))?).await?;
            let Some(repository) = &repository else {
                return current.map(|_| Json(GitDiff::default())).ok_or_else(missing);
            };
            let base = repository.line(BASE, &[&base.unwrap_or_default()]).await?;
            match [blob(repository, &base).await?, current] {
                [None, None] => return Err(missing()),
                sides => sides,
            }
        }
    };
    Ok(Json(GitDiff { modified: Some(text(modified)?), original: Some(text(original)?) }))
}

async fn read(place: &Place, path: PathBuf) -> Result<Option<Vec<u8>>, Error> {
    let read = place.files(move |files| match files.read(&path, MAX_FILE as u64) {
        Err(error) if error.is_not_found() => Ok(None),
        bytes => Ok(Some(bytes?)),
    });
    read.await
}

async fn blob(repository: &Repository, revision: &str) -> Result<Option<Vec<u8>>, Error> {
    let name = format!("{revision}:{}", repository.inner.display());
    let printed = repository.shell(BLOB, &[&name, &(MAX_FILE + 1).to_string()]).await?;
    Ok(printed.strip_prefix(b"+").map(Vec::from))
}

/// As upstream gives it: lines joined by a line feed, and nothing for what is not text.
fn text(bytes: Option<Vec<u8>>) -> Result<String, Error> {
    let bytes = bytes.unwrap_or_default();
    if bytes.len() > MAX_FILE {
        return Err(Error::BadRequest(format!("The file is over the limit of {MAX_FILE} bytes.")));
    }
    Ok(String::from_utf8(bytes).unwrap_or_default().lines().collect::<Vec<_>>().join("\n"))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Newest {
    path: String,
    /// The default is 50.
    #[param(minimum = 1, maximum = 200)]
    limit: Option<usize>,
}

#[derive(Default, Serialize, ToSchema)]
struct GitCommits {
    commits: Vec<GitCommit>,
    has_more: bool,
}

#[derive(Serialize, ToSchema)]
struct GitCommit {
    sha: String,
    short_sha: String,
    subject: String,
    author: String,
    timestamp: String,
}

/// The newest commits of the current branch.
#[utoipa::path(get, path = "/git/commits", params(Newest), responses((status = OK, body = GitCommits)))]
async fn git_commits(place: Place, Params(query): Params<Newest>) -> Answer<GitCommits> {
    let limit = Some(query.limit.unwrap_or(50)).filter(|limit| (1..=MAX_COMMITS).contains(limit));
    let limit = limit.ok_or_else(|| Error::invalid("query.limit", "must be from 1 to 200"))?;
    let Some(repository) = Repository::around(&place, Path::new(&query.path)).await? else {
        return Ok(Json(GitCommits::default()));
    };
    let (format, count) = ("--format=%H%x00%h%x00%s%x00%an%x00%aI", format!("-{}", limit + 1));
    let log =
        ["log", "-z", "--no-show-signature", "--ignore-missing", format, &count, "HEAD", "--"];
    let log = repository.git(&log).await?;
    let mut fields = fields(&log);
    let mut commits = std::iter::from_fn(|| {
        let (sha, short_sha, subject) = (fields.next()?, fields.next()?, fields.next()?);
        Some(GitCommit {
            sha,
            short_sha,
            subject,
            author: fields.next()?,
            timestamp: fields.next()?,
        })
    });
    let shown = commits.by_ref().take(limit).collect();
    Ok(Json(GitCommits { commits: shown, has_more: commits.next().is_some() }))
}

#[derive(Deserialize)]
struct Named {
    sha: Sha,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Within {
    path: String,
}

/// The files that a commit changed.
#[utoipa::path(get, path = "/git/commits/{sha}/changes", params(Within), responses((status = OK, body = Vec<GitChange>)))]
async fn git_commit_changes(
    place: Place,
    Segments(Named { sha: Sha(sha) }): Segments<Named>,
    Params(query): Params<Within>,
) -> Answer<Vec<GitChange>> {
    let Some(repository) = Repository::around(&place, Path::new(&query.path)).await? else {
        return Ok(Json(Vec::new()));
    };
    differences(&repository, &[&repository.line(PARENT, &[&sha]).await?, &sha]).await.map(Json)
}
