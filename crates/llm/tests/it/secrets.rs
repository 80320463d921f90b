use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use smolpaws_llm::{ExposeSecret, SecretStore};

#[test]
fn racing_writers_lose_nothing_and_agree() {
    let home = tempfile::tempdir().unwrap();
    let store = SecretStore::new(home.path());
    let writers = ["a", "b", "c", "d"].map(|name| {
        let store = store.clone();
        thread::spawn(move || {
            store.set(name, &"secret".into()).unwrap();
            store.get_or_create("shared", || name.into()).unwrap()
        })
    });
    for seen in writers.map(|writer| writer.join().unwrap()) {
        assert_eq!(seen.expose_secret(), store.get("shared").unwrap().unwrap().expose_secret());
    }
    assert_eq!(store.names().unwrap().len(), 5);
    assert_eq!([store.remove("a").unwrap(), store.remove("a").unwrap()], [true, false]);
    let file = fs::metadata(home.path().join("secrets.json")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_damaged_file_is_neither_quoted_nor_overwritten() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("secrets.json");
    for damaged in [r#""sk-1""#, r#"{"a": ["sk-1"]}"#, r#"{"a": "sk-1"#] {
        fs::write(&path, damaged).unwrap();
        let text = SecretStore::new(home.path()).set("b", &"2".into()).unwrap_err().to_string();
        assert!(text.contains("secrets.json") && !text.contains("sk-1"), "{text}");
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }
}
