//! Skills and the memory index, read from the home and from a workspace.
//!
//! Nothing is cached, so an edit applies to the next message. Without skills this costs one
//! `stat` for each place where they could be.

mod memory;
mod parse;
mod shelf;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use smolpaws_protocol::{AgentContext, Skill};
use smolpaws_sandbox::{Files, Policy};

use shelf::{Reader, Shelf};

/// Files of standing instructions, and the name of the skill that each becomes.
const INSTRUCTION_FILES: [(&str, &str); 6] = [
    ("AGENTS.md", "agents"),
    ("agents.md", "agents"),
    ("AGENT.md", "agents"),
    ("CLAUDE.md", "claude"),
    ("GEMINI.md", "gemini"),
    (".cursorrules", "cursorrules"),
];
const SKILL_FOLDERS: [&str; 3] = [".agents/skills", ".openhands/skills", ".openhands/microagents"];
/// An agent can make broken files without end, so the list of those already named starts over here.
const MAX_REPORTED: usize = 4096;

/// Finds skills, and names each broken one in the log once.
pub struct Skills {
    home: PathBuf,
    reported: Mutex<HashSet<String>>,
}

impl Skills {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), reported: Mutex::default() }
    }

    /// The skills that `context` holds or asks for. Of two with one name, the workspace's comes
    /// before the request's, and that before the home's. `policy` gains the right to read the
    /// folders of the home's.
    pub fn for_agent(
        &self,
        context: &mut AgentContext,
        policy: &mut Policy,
        with_repository: bool,
    ) -> Vec<Skill> {
        let own = if context.load_user_skills { self.of_home() } else { Vec::new() };
        self.open_folders(&own, policy);
        let project = match context.load_project_skills {
            true => self.of_project(policy, with_repository),
            false => Vec::new(),
        };
        let mut all = distinct([project, std::mem::take(&mut context.skills), own]);
        all.retain(|skill| !context.disabled_skills.contains(&skill.name));
        all
    }

    /// The owner's skills.
    pub fn of_home(&self) -> Vec<Skill> {
        let folder = self.home.join("skills");
        if !is_there(&folder) {
            return Vec::new();
        }
        let mut shelf = Shelf::new(Reader::Owner);
        shelf.add_folder(&folder);
        self.take(shelf)
    }

    /// The skills of the policy's workspace and, if asked, of the root of its git repository.
    pub fn of_project(&self, policy: &Policy, with_repository: bool) -> Vec<Skill> {
        let mut roots = vec![policy.workspace.as_path()];
        if with_repository {
            roots.extend(policy.workspace.ancestors().find(|it| is_there(&it.join(".git"))));
        }
        roots.dedup();
        let present = |name: &'static str| {
            roots.iter().map(move |root| root.join(name)).filter(|path| is_there(path))
        };
        let instructions: Vec<_> = INSTRUCTION_FILES
            .iter()
            .flat_map(|(file, name)| present(file).map(move |path| (path, *name)))
            .collect();
        let folders: Vec<_> = SKILL_FOLDERS.into_iter().flat_map(present).collect();
        if instructions.is_empty() && folders.is_empty() {
            return Vec::new();
        }
        let Some(files) = self.or_report(Files::new(policy)) else { return Vec::new() };
        let mut shelf = Shelf::new(Reader::Confined(&files));
        instructions.iter().for_each(|(path, name)| shelf.add_instructions(path, name));
        folders.iter().for_each(|folder| shelf.add_folder(folder));
        self.take(shelf)
    }

    /// The memory index of the home and of the policy's workspace, for the system text.
    pub fn memory(&self, policy: &Policy) -> String {
        let (own, project) =
            (self.home.join("memory/MEMORY.md"), policy.workspace.join(memory::INDEX));
        let read = |reader: Reader, path| self.or_report(reader.text(path, memory::MAX_BYTES));
        let own = is_there(&own).then(|| read(Reader::Owner, &own));
        let project = is_there(&project)
            .then(|| read(Reader::Confined(&self.or_report(Files::new(policy))?), &project));
        memory::section(&own.flatten().unwrap_or_default(), &project.flatten().unwrap_or_default())
    }

    /// Lets tools read the files that come with `skills`, which are the home's.
    fn open_folders(&self, skills: &[Skill], policy: &mut Policy) {
        let sources = skills.iter().filter(|skill| skill.is_agentskills_format);
        for folder in sources.filter_map(|skill| Path::new(skill.source.as_ref()?).parent()) {
            policy.revealed = vec![self.home.join("skills")];
            if folder.is_symlink() {
                policy.readable.push(folder.to_owned());
            }
        }
    }

    fn take(&self, shelf: Shelf) -> Vec<Skill> {
        shelf.problems.into_iter().for_each(|problem| self.report(problem));
        distinct([shelf.skills])
    }

    fn or_report<T>(&self, outcome: Result<T, impl ToString>) -> Option<T> {
        outcome.map_err(|problem| self.report(problem.to_string())).ok()
    }

    fn report(&self, problem: String) {
        let mut reported = self.reported.lock();
        if reported.len() == MAX_REPORTED {
            reported.clear();
        }
        if !reported.contains(&problem) {
            tracing::warn!("Skipped: {}", problem.replace(char::is_control, " "));
            reported.insert(problem);
        }
    }
}

/// The first skill of each name.
pub fn distinct<const N: usize>(sources: [Vec<Skill>; N]) -> Vec<Skill> {
    let mut names = HashSet::new();
    sources.into_iter().flatten().filter(|skill| names.insert(skill.name.clone())).collect()
}

/// Opens nothing, so it is safe on any path. It only decides whether to look closer.
pub fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
