//! What a search needs of a file system. It asks for many things at once, since a remote one is far.

use std::io::Read;
use std::path::{Path, PathBuf};

use smolpaws_sandbox::{Entry, Error, Files, Metadata};
use tokio::runtime::Handle;

use crate::Remote;

/// How much of a remote file is searched.
pub(crate) const MAX_FETCHED: usize = 16 << 20;

/// Is shown a file's place in the list, and its bytes.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(usize, &mut dyn Read);

/// Every call blocks. What cannot be read is passed over, but an outage is an error.
pub(crate) trait Tree {
    fn describe(&self, path: &Path) -> Result<Metadata, Error>;
    fn list_all(&self, folders: &[PathBuf]) -> Result<Vec<Vec<Entry>>, Error>;
    fn read_all(&self, files: &[PathBuf], visit: Visit<'_>) -> Result<(), Error>;
}

impl Tree for Files {
    fn describe(&self, path: &Path) -> Result<Metadata, Error> {
        self.metadata(path)
    }

    fn list_all(&self, folders: &[PathBuf]) -> Result<Vec<Vec<Entry>>, Error> {
        Ok(folders.iter().map(|folder| self.list(folder).unwrap_or_default()).collect())
    }

    fn read_all(&self, files: &[PathBuf], visit: Visit<'_>) -> Result<(), Error> {
        for (index, path) in files.iter().enumerate() {
            if let Ok(mut file) = self.open(path) {
                visit(index, &mut file);
            }
        }
        Ok(())
    }
}

impl Tree for Remote {
    fn describe(&self, path: &Path) -> Result<Metadata, Error> {
        Handle::current().block_on(self.metadata(path))
    }

    fn list_all(&self, folders: &[PathBuf]) -> Result<Vec<Vec<Entry>>, Error> {
        Handle::current().block_on(self.list_each(folders))
    }

    fn read_all(&self, files: &[PathBuf], visit: Visit<'_>) -> Result<(), Error> {
        if !files.is_empty() {
            let texts = Handle::current().block_on(self.read_each(files, MAX_FETCHED))?;
            texts.iter().enumerate().for_each(|(index, text)| visit(index, &mut text.as_slice()));
        }
        Ok(())
    }
}
