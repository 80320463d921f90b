//! Getting a new conversation's folder ready: the one that was named, or a git worktree of it.

use std::sync::Arc;

use smolpaws_protocol::{WorktreeBase, WorktreeOptions};

use super::Place;
use super::repository::Repository;
use crate::{Error, Record, Server, Worktree};

/// Prints the commit to branch from: `$1`, or else the default branch. Nothing if there is none.
const START: &str = r#"commit() { git rev-parse --quiet --verify --end-of-options "$1^{commit}"; }
case $1 in
  '') commit origin/HEAD || commit main || commit master || commit HEAD || true ;;
  HEAD) commit HEAD || true ;;
  *) commit "$1" || { echo "there is no commit $1" >&2; exit 1; } ;;
esac"#;

/// Checks and makes `record`'s folder. With `worktree`, a repository's is replaced by a new one.
pub async fn prepare(
    server: &Arc<Server>,
    record: &mut Record,
    worktree: Option<WorktreeOptions>,
) -> Result<(), Error> {
    let allowed = server.host.check_working_dir(&record.workspace.working_dir);
    allowed.map_err(|problem| Error::invalid("body.workspace.working_dir", problem))?;
    if let Some(options) = worktree.filter(|_| server.get(record.id).is_err()) {
        // A request that will be refused must leave no branch behind.
        server.check_agent(&record.sealed["agent"], "body.agent")?;
        branch_off(&Place { server: server.clone(), record: None }, record, options).await?;
    }
    // A conversation that only chats needs no folder, and a tool says why there is none.
    let _ = std::fs::create_dir_all(&record.workspace.working_dir);
    Ok(())
}

async fn branch_off(
    place: &Place,
    record: &mut Record,
    options: WorktreeOptions,
) -> Result<(), Error> {
    let invalid = |problem| Error::invalid("body.worktree_options", problem);
    let base = match (options.base, options.reference) {
        (WorktreeBase::DefaultBranch, _) => String::new(),
        (WorktreeBase::Head, _) => "HEAD".to_owned(),
        (WorktreeBase::Ref, named) => named.ok_or_else(|| invalid("a `ref` base needs a `ref`"))?,
    };
    let branch =
        format!("{}{}", options.branch_prefix.as_deref().unwrap_or("openhands/"), record.id);
    if branch.starts_with('-') {
        return Err(invalid("`branch_prefix` must not start with a dash"));
    }
    let Some(mut repository) = Repository::around(place, &record.workspace.working_dir).await?
    else {
        return Ok(());
    };
    let start = repository.line(START, &[&base]).await?;
    if start.is_empty() {
        return Ok(());
    }
    let holder = place.server.host.worktree_folder(record.id);
    let root = holder.join(repository.root.file_name().unwrap_or("repository".as_ref()));
    let made = holder.clone();
    place.files(move |files| Ok(files.create_folder(&made)?)).await?;
    repository.policy.annexes.push(holder);
    repository.git(&["worktree", "add", "-b", &branch, &root.to_string_lossy(), &start]).await?;
    record.workspace.working_dir = root.iter().chain(&repository.inner).collect();
    record.worktree = Some(Worktree { root, git_folder: repository.git_folder, branch });
    Ok(())
}
