//! Tells the binary which commit it was built from.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    // A package that is unpacked inside somebody's repository is not built from that repository.
    let commit =
        git(&["ls-files", "--error-unmatch", "build.rs"]).and_then(|_| git(&["rev-parse", "HEAD"]));
    println!("cargo::rustc-env=SMOLPAWS_COMMIT={}", commit.as_deref().unwrap_or("unknown"));
    let moves = git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|_| commit.is_some());
    println!("cargo::rerun-if-changed={}", moves.as_deref().unwrap_or("build.rs"));
}
