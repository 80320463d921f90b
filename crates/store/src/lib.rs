//! SQLite opened one way: one writer, group commit, migrations.
