#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smolpaws_store::{Cached, Error, Store};

const NOTES: &str = "CREATE TABLE notes (text TEXT UNIQUE)";

fn notes(store: &Store) -> Vec<String> {
    store.read(|db| db.all("SELECT text FROM notes ORDER BY rowid", (), |row| row.get(0))).unwrap()
}

#[tokio::test]
async fn a_failing_write_is_undone_alone_and_the_rest_keep_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("a.db"), &[NOTES]).unwrap();
    let add = |texts: &'static [&str]| {
        store.write(move |db| {
            texts
                .iter()
                .try_for_each(|text| db.run("INSERT INTO notes VALUES (?)", [text]).map(drop))
        })
    };
    let (first, clash, last) = (add(&["a"]), add(&["b", "a"]), add(&["c"]));
    assert!(first.await.is_ok() && clash.await.is_err() && last.await.is_ok());
    assert_eq!(notes(&store), ["a", "c"]);
}

#[tokio::test]
async fn writes_wait_out_a_full_disk() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("a.db"), &[NOTES]).unwrap();
    let full = Arc::new(AtomicBool::new(true));
    let disk_is_full = full.clone();
    let large = store.write(move |db| {
        let pages = if disk_is_full.load(Ordering::SeqCst) { 4 } else { 4000 };
        db.pragma_update(None, "max_page_count", pages)?;
        db.run("INSERT INTO notes VALUES (?)", ["x".repeat(100_000)])
    });
    assert!(store.trouble().await.contains("the disk is full"));
    let small = store.write(|db| db.run("INSERT INTO notes VALUES ('y')", ()));
    assert!(notes(&store).is_empty());
    full.store(false, Ordering::SeqCst);
    assert_eq!((large.await.unwrap(), small.await.unwrap()), (1, 1));
    assert_eq!(notes(&store).iter().map(String::len).collect::<Vec<_>>(), [100_000, 1]);
}

#[test]
fn migrations_apply_once_and_whole_and_a_newer_store_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    let seed = "INSERT INTO notes VALUES ('once')";
    Store::open(&path, &[NOTES]).unwrap();
    assert!(matches!(Store::open(&path, &[NOTES, seed, "nonsense"]), Err(Error::Open { .. })));
    Store::open(&path, &[NOTES, seed]).unwrap();
    assert_eq!(notes(&Store::open(&path, &[NOTES, seed]).unwrap()), ["once"]);
    assert!(matches!(Store::open(&path, &[NOTES]), Err(Error::Newer(_))));
}
