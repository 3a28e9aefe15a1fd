//! Finds the fixture programs, and builds them if this run of cargo did not.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub(super) static SERVER: LazyLock<PathBuf> = LazyLock::new(|| locate("server"));
pub(super) static DEV_PROCESS: LazyLock<PathBuf> = LazyLock::new(|| locate("dev"));

fn locate(fixture: &str) -> PathBuf {
    let profile = Path::new(super::project::BINARY).parent().unwrap();
    let binary = profile.join(format!("examples/fixture-{fixture}{EXE_SUFFIX}"));
    if !is_fresh(fixture, &binary) {
        build(fixture, profile);
    }
    binary
}

/// Puts a fixture in `folder` under another name, such as an interpreter's.
pub(super) fn install(binary: &Path, folder: &Path, name: &str) {
    let link = folder.join(format!("{name}{EXE_SUFFIX}"));
    #[cfg(unix)]
    std::os::unix::fs::symlink(binary, link).unwrap();
    #[cfg(not(unix))]
    fs::copy(binary, link).unwrap();
}

fn is_fresh(fixture: &str, binary: &Path) -> bool {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(fixture);
    let mut sources = fs::read_dir(sources).unwrap();
    sources.all(|source| modified(&source.unwrap().path()) <= modified(binary))
}

/// `cargo test` builds examples, but `cargo test --test it` does not.
fn build(fixture: &str, profile: &Path) {
    let name = profile.file_name().unwrap().to_str().unwrap();
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args([
            "build",
            "--example",
            &format!("fixture-{fixture}"),
            "--profile",
        ])
        .arg(if name == "debug" { "dev" } else { name })
        .arg("--target-dir")
        .arg(profile.parent().unwrap())
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{stderr}");
}
