//! What the API's own commands, files and git calls may touch.
//!
//! Outside a conversation they act for the owner, yet in folders that agents may have written.

use std::path::{Path, PathBuf};

use smolpaws_sandbox::{Policy, real};
use smolpaws_server::{Confinement, Purpose};
use uuid::Uuid;

use crate::agents::Agents;
use crate::scopes::Scope;

/// The parts of the home that hold workspaces.
const OPEN: [&str; 2] = ["groups", "workspaces"];

/// The top-level folders that hold the system or other users, and no work of the owner's.
const SYSTEM: &str = "bin boot dev etc home lib lib32 lib64 libx32 nix opt proc root run sbin snap \
    sys usr var private cores Applications Library System Users";

impl Confinement for Agents {
    fn policy(&self, purpose: Purpose<'_>) -> Result<Policy, String> {
        let (home, settings) = (self.home.root(), (self.settings)());
        let client = |workspace: &Path, name| Policy {
            distrusts_links: true,
            ..Scope::of_clients(home, workspace, name).policy(home, &settings)
        };
        let (spare, open) = (home.join("workspaces/default"), OPEN.map(|name| home.join(name)));
        Ok(match purpose {
            Purpose::Conversation(record) => {
                let scope = self.scopes.scope_of(record).map_err(|error| error.to_string())?;
                if scope.remote(&settings).is_some() {
                    return Err("This conversation works on another server. Ask that one.".into());
                }
                scope.policy(home, &settings)
            }
            Purpose::Files => Policy {
                writable: vec!["/".into()],
                annexes: open.into(),
                enforce: false,
                how_to_grant: "In the smolpaws home, only groups/ and workspaces/ are open.".into(),
                ..client(&spare, "commands")
            },
            Purpose::Command(Some(folder)) => {
                let mut policy = client(folder, "commands");
                policy.writable.extend(temporary_folders());
                policy
            }
            Purpose::Command(None) => {
                let user = real(&std::env::home_dir().unwrap_or_else(|| "/".into()));
                let is_fit = |it: &PathBuf| !user.starts_with(it) && !it.starts_with(home);
                let folder = std::env::current_dir().ok().filter(is_fit).unwrap_or(spare);
                let mut policy = client(&folder, "commands");
                policy.writable.extend(temporary_folders().into_iter().chain(work_folders(&user)));
                Policy { annexes: open.into(), ..policy }
            }
            // A repository's settings can name programs, so git gets no more than the repository.
            Purpose::Git(root) => Policy {
                writable: Vec::new(),
                readable: Vec::new(),
                network: false,
                ..client(root, "git")
            },
        })
    }

    fn check_working_dir(&self, folder: &Path) -> Result<(), String> {
        let (home, real) = (self.home.root(), real(folder));
        let is_open = OPEN.iter().any(|name| real.starts_with(home.join(name)));
        // One that is left follows a missing folder, and could lead anywhere.
        if real.iter().any(|name| name == "..") {
            return Err("must not hold `..` after a folder that does not exist".to_owned());
        }
        if real.starts_with(home) && !is_open {
            return Err(
                "lies in the smolpaws home, which holds keys. Choose a folder outside it, \
                or in its workspaces/"
                    .to_owned(),
            );
        }
        Ok(())
    }

    fn worktree_folder(&self, conversation: Uuid) -> PathBuf {
        self.home.root().join("workspaces/worktrees").join(conversation.to_string())
    }
}

fn temporary_folders() -> [PathBuf; 2] {
    [real(Path::new("/tmp")), real(&std::env::temp_dir())]
}

/// Where people keep work: what is at the top of the disk or of `user`'s home, but for the system
/// and for dotted names, which hold keys and start-up scripts.
fn work_folders(user: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = [Path::new("/"), user].map(std::fs::read_dir).into_iter().flatten().flatten();
    let visible = entries.flatten().filter(|entry| {
        let name = entry.file_name();
        !name.as_encoded_bytes().starts_with(b".")
            && !SYSTEM.split_whitespace().any(|system| name == system)
            && entry.file_type().is_ok_and(|kind| !kind.is_symlink())
    });
    visible.map(|entry| entry.path()).filter(move |path| !user.starts_with(path))
}
