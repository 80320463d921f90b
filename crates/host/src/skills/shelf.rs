//! Collects the skills of one source, within limits that a hostile workspace cannot stretch.

use std::ffi::OsString;
use std::path::Path;

use smolpaws_protocol::Skill;
use smolpaws_sandbox::{Files, Kind};

use super::parse;

const MAX_FILE_BYTES: u64 = 128 << 10;
/// Of the system text, which fills every request and which no condenser can shorten.
const MAX_SHOWN_BYTES: usize = 128 << 10;
/// They are read for each message.
const MAX_READ_BYTES: usize = 4 << 20;
const MAX_NAMES: usize = 500;
const MAX_DEPTH: usize = 4;

/// The skills found so far, and why others were skipped.
pub struct Shelf<'a> {
    reader: Reader<'a>,
    pub skills: Vec<Skill>,
    pub problems: Vec<String>,
    names_seen: usize,
    bytes_read: usize,
    bytes_shown: usize,
}

impl<'a> Shelf<'a> {
    pub fn new(reader: Reader<'a>) -> Self {
        Self {
            reader,
            skills: Vec::new(),
            problems: Vec::new(),
            names_seen: 0,
            bytes_read: 0,
            bytes_shown: 0,
        }
    }

    /// Adds a file such as `AGENTS.md`, whole.
    pub fn add_instructions(&mut self, path: &Path, name: &str) {
        self.add(path, |content| Ok(Skill { name: name.to_owned(), content, ..Skill::default() }));
    }

    /// Adds each `NAME/SKILL.md` in `folder`, and the Markdown files in and below it.
    pub fn add_folder(&mut self, folder: &Path) {
        self.walk(folder, folder, 0);
    }

    fn walk(&mut self, root: &Path, folder: &Path, depth: usize) {
        let names = match self.reader.names(folder) {
            Ok(names) => names,
            Err(problem) => return self.problems.push(problem),
        };
        let name_of = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
        let main = names.iter().find(|name| name.eq_ignore_ascii_case("SKILL.md"));
        if let Some(main) = main.filter(|_| depth > 0) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            return self.add(&folder.join(main), |text| parse::skill(&name, &text, true));
        }
        for name in names {
            self.names_seen += 1;
            if self.names_seen > MAX_NAMES || self.bytes_read > MAX_READ_BYTES {
                let (root, size) = (root.display(), MAX_READ_BYTES >> 20);
                let problem =
                    format!("all past the first {MAX_NAMES} names or {size} MiB in {root}");
                return self.problems.push(problem);
            }
            let path = folder.join(&name);
            if name.as_encoded_bytes().starts_with(b".") || name.eq_ignore_ascii_case("README.md") {
                continue;
            }
            if path.extension().is_some_and(|extension| extension == "md") {
                let name = name_of(&path.with_extension(""));
                self.add(&path, |text| parse::skill(&name, &text, false));
            } else if depth < MAX_DEPTH && self.reader.is_folder(&path) {
                self.walk(root, &path, depth + 1);
            }
        }
    }

    fn add(&mut self, path: &Path, parse: impl FnOnce(String) -> Result<Skill, String>) {
        let source = path.display().to_string();
        let at_path = |problem| format!("{source}: {problem}");
        let text = self.reader.text(path, MAX_FILE_BYTES);
        self.bytes_read += text.as_ref().map_or(0, String::len);
        match text.and_then(|text| parse(text).and_then(|it| self.admit(it)).map_err(at_path)) {
            Ok(skill) => self.skills.extend(skill.map(|it| Skill { source: Some(source), ..it })),
            Err(problem) => self.problems.push(problem),
        }
    }

    fn admit(&mut self, skill: Skill) -> Result<Option<Skill>, String> {
        // `CLAUDE.md` is often a link to `AGENTS.md`.
        let repeats = |other: &Skill| other.is_always_on() && other.content == skill.content;
        if skill.is_always_on()
            && (skill.content.trim().is_empty() || self.skills.iter().any(repeats))
        {
            return Ok(None);
        }
        let shown = smolpaws_agent::skills_text(std::slice::from_ref(&skill)).len();
        if self.bytes_shown + shown > MAX_SHOWN_BYTES {
            let limit = MAX_SHOWN_BYTES >> 10;
            return Err(format!(
                "skills may add {limit} KiB to the system text. Give it `triggers`."
            ));
        }
        self.bytes_shown += shown;
        Ok(Some(skill))
    }
}

/// Whose files are read. Each error names the file.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// The owner's, whose links may lead anywhere.
    Owner,
    /// Those that an agent can change.
    Confined(&'a Files),
}

impl Reader<'_> {
    /// A file's text, without a byte-order mark and with plain line ends.
    pub fn text(self, path: &Path, limit: u64) -> Result<String, String> {
        let bytes = match self {
            Self::Confined(files) => files.read(path, limit).map_err(|error| error.to_string()),
            Self::Owner if path.metadata().is_ok_and(|it| !it.is_file() || it.len() > limit) => {
                Err(at(path, format!("it must be a regular file of at most {limit} bytes.")))
            }
            Self::Owner => std::fs::read(path).map_err(|error| at(path, error)),
        };
        let text = String::from_utf8(bytes?).map_err(|_| at(path, "save it as UTF-8."))?;
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    /// Sorted, so that the system text does not depend on the file system's order.
    fn names(self, folder: &Path) -> Result<Vec<OsString>, String> {
        match self {
            Self::Confined(files) => {
                let entries = files.list(folder).map_err(|error| error.to_string())?;
                Ok(entries.into_iter().map(|entry| entry.name).collect())
            }
            Self::Owner => {
                let entries = folder.read_dir().map_err(|error| at(folder, error))?;
                let mut names: Vec<_> = entries.flatten().map(|it| it.file_name()).collect();
                names.sort();
                Ok(names)
            }
        }
    }

    fn is_folder(self, path: &Path) -> bool {
        match self {
            Self::Confined(files) => files.metadata(path).is_ok_and(|it| it.kind == Kind::Folder),
            Self::Owner => path.is_dir(),
        }
    }
}

fn at(path: &Path, problem: impl std::fmt::Display) -> String {
    format!("{}: {problem}", path.display())
}
