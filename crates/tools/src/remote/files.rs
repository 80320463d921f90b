//! The remote's files. A command opens each first, so they obey the same limits as its shell.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use smolpaws_sandbox::{Entry, Error, Kind, Metadata};
use uuid::Uuid;

use super::Remote;

/// For `stat`: the mode in hexadecimal, the size and the time.
const FORMAT: &str = "%f %s %.9Y";

/// Prints each entry of each folder after `$1` as `$1/NAME\0`, and a `\0` after each folder.
const LIST: &str = r#"shopt -s nullglob dotglob; format=$1; shift
for folder; do
  names=(); cd -- "$folder" && names=(./*)
  for ((at = 0; at < ${#names[@]}; at += 1000)); do
    stat --printf "$format %n\0" -- "${names[@]:at:1000}"
  done
  printf '\0'
done | base64 -w0"#;

/// Joins the first `$1` bytes of each file after `$2` in a new file, with `$2` after each.
const BUNDLE: &str = r#"limit=$1 mark=$2; shift 2; folder=$(mktemp -d) || exit
printf %s "$mark" >"$folder/mark"; parts=()
for file; do [ -f "$file" ] && parts+=("$file"); parts+=("$folder/mark"); done
head -qc "$limit" -- "${parts[@]}" >"$folder/all"; realpath -z -- "$folder""#;

/// Makes an empty draft named `$2` beside the file `$1`, and prints the real paths of both.
const DRAFT: &str = r#"set -e; IFS= read -rd '' file < <(realpath -zm -- "$1"); draft=${file%/*}/$2
[ ! -e "$file" ] || [ -f "$file" ] || { echo 'It is not a regular file.' >&2; exit 1; }
mkdir -p -- "${file%/*}/"; : >"$draft"
[ ! -e "$file" ] || chmod --reference="$file" -- "$draft"
printf '%s\0%s' "$draft" "$file""#;

const REPLACE: &str =
    r#"chown --reference="$2" -- "$1" 2>/dev/null; sync -- "$1"; mv -fT -- "$1" "$2""#;

impl Remote {
    pub(crate) async fn metadata(&self, path: &Path) -> Result<Metadata, Error> {
        let script = r#"LC_ALL=C stat -L --printf "$1" -- "$2""#;
        let printed =
            self.run(script, &[FORMAT, &path.to_string_lossy()]).await.map_err(at(path))?;
        metadata(&printed).ok_or_else(|| at(path)(unreadable()))
    }

    /// Each folder's entries, by name. One that cannot be listed has none.
    pub(crate) async fn list_each(&self, folders: &[PathBuf]) -> Result<Vec<Vec<Entry>>, Error> {
        let printed = self.run_on(LIST, &[FORMAT], folders).await.map_err(at(&self.folder))?;
        let bytes = BASE64_STANDARD.decode(printed).map_err(|_| at(&self.folder)(unreadable()))?;
        let mut records = bytes.split(|byte| *byte == 0);
        let listing = |_| {
            let own = records.by_ref().take_while(|record| !record.is_empty());
            let mut entries: Vec<_> = own.filter_map(entry).collect();
            entries.sort_by(|one, other| one.name.cmp(&other.name));
            entries
        };
        Ok(folders.iter().map(listing).collect())
    }

    /// The first `limit` bytes of each file. One that cannot be read is empty.
    pub(crate) async fn read_each(
        &self,
        files: &[PathBuf],
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let mark = Uuid::new_v4().to_string();
        let fetch = async {
            let folder = self.run_on(BUNDLE, &[&limit.to_string(), &mark], files).await?;
            let folder = folder.trim_end_matches('\0');
            let bundle = self.download(&format!("{folder}/all"), MAX_BUNDLE).await;
            self.run(r#"cd -- "$1" && rm all mark && rmdir -- "$1""#, &[folder]).await?;
            bundle
        };
        let bundle = fetch.await.map_err(at(&self.folder))?;
        let mut start = 0;
        let part =
            |end: usize| bundle[std::mem::replace(&mut start, end + mark.len())..end].to_vec();
        Ok(memchr::memmem::find_iter(&bundle, &mark).take(files.len()).map(part).collect())
    }

    /// A file of at most `limit` bytes. A relative path starts at its folder.
    pub async fn read(&self, path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
        let script = r#"export LC_ALL=C; stat -L --printf "$1/" -- "$2" || exit
[ ! -f "$2" ] || { head -c0 -- "$2" && realpath -z -- "$2"; }"#;
        let printed =
            self.run(script, &[FORMAT, &path.to_string_lossy()]).await.map_err(at(path))?;
        let (found, real) = printed.split_once('/').unwrap_or_default();
        match metadata(found).ok_or_else(|| at(path)(unreadable()))? {
            Metadata { kind: Kind::Folder | Kind::Other, .. } => Err(Error::NotAFile(path.into())),
            Metadata { size, .. } if size > limit as u64 => {
                Err(Error::TooLarge { path: path.into(), limit: limit as u64 })
            }
            _ => self.download(real.trim_end_matches('\0'), limit).await.map_err(at(path)),
        }
    }

    /// If it is cut off, the file holds the old bytes or the new.
    pub(crate) async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), Error> {
        let write = async {
            let name = format!(".smolpaws-{}", Uuid::new_v4().simple());
            let printed = self.run(DRAFT, &[&path.to_string_lossy(), &name]).await?;
            let (draft, file) = printed.split_once('\0').ok_or_else(unreadable)?;
            self.upload(draft, bytes).await?;
            self.run(REPLACE, &[draft, file]).await.map(drop)
        };
        write.await.map_err(at(path))
    }

    pub(crate) async fn remove(&self, path: &Path) -> Result<(), Error> {
        self.run(r#"rm -- "$1""#, &[&path.to_string_lossy()]).await.map(drop).map_err(at(path))
    }

    async fn run_on(&self, script: &str, first: &[&str], paths: &[PathBuf]) -> io::Result<String> {
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let arguments: Vec<_> = first.iter().copied().chain(paths.iter().map(|it| &**it)).collect();
        self.run(script, &arguments).await
    }
}

const MAX_BUNDLE: usize = 160 << 20;

fn entry(record: &[u8]) -> Option<Entry> {
    let (described, name) = record.split_at(memchr::memchr(b'/', record)?);
    let metadata = metadata(str::from_utf8(described).ok()?)?;
    Some(Entry { name: OsStr::from_bytes(&name[1..]).to_owned(), metadata })
}

/// Reads what [`FORMAT`] prints.
fn metadata(printed: &str) -> Option<Metadata> {
    let mut fields = printed.split([' ', '.', ',']);
    let kind = match u32::from_str_radix(fields.next()?, 16).ok()? >> 12 {
        0o10 => Kind::File,
        0o04 => Kind::Folder,
        _ => Kind::Other,
    };
    let mut number = || fields.next().and_then(|field| field.parse().ok()).unwrap_or(0);
    let size = number();
    let time = Duration::from_secs(number()).saturating_add(Duration::from_nanos(number()));
    Some(Metadata { kind, size, modified: SystemTime::UNIX_EPOCH.checked_add(time)? })
}

fn unreadable() -> io::Error {
    io::Error::other("The remote workspace's answer cannot be read. It needs GNU coreutils.")
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io { path: path.to_owned(), cause }
}
