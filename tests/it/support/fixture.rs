//! Finds the fixture server, and builds it if this run of cargo did not.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let profile = Path::new(super::project::BINARY).parent().unwrap();
    let binary = profile.join(format!("examples/fixture-server{EXE_SUFFIX}"));
    if !is_fresh(&binary) {
        build(profile);
    }
    binary
});

/// Puts the fixture server in `folder` under another name, such as an interpreter's.
pub(super) fn install(folder: &Path, name: &str) {
    let link = folder.join(format!("{name}{EXE_SUFFIX}"));
    #[cfg(unix)]
    std::os::unix::fs::symlink(&*BINARY, link).unwrap();
    #[cfg(not(unix))]
    fs::copy(&*BINARY, link).unwrap();
}

fn is_fresh(binary: &Path) -> bool {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/server");
    let mut sources = fs::read_dir(sources).unwrap();
    sources.all(|source| modified(&source.unwrap().path()) <= modified(binary))
}

/// `cargo test` builds examples, but `cargo test --test it` does not.
fn build(profile: &Path) {
    let name = profile.file_name().unwrap().to_str().unwrap();
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--example", "fixture-server", "--profile"])
        .arg(if name == "debug" { "dev" } else { name })
        .arg("--target-dir")
        .arg(profile.parent().unwrap())
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
}
