//! Scratch projects, each with its own home folder.

use std::cell::OnceCell;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;
use std::{env, fs};

use anyhow::Result;
use tempfile::TempDir;

use super::server::{MODULES, SCRIPT};

const FILES_PER_FOLDER: usize = 20;

pub struct Projects {
    pub small: Project,
    big: OnceCell<Project>,
}

impl Projects {
    pub fn new() -> Result<Self> {
        Ok(Self {
            small: Project::new(20, 0)?,
            big: OnceCell::new(),
        })
    }

    /// Made on first use, since that takes a while.
    pub fn big(&self) -> Result<&Project> {
        if let Some(big) = self.big.get() {
            return Ok(big);
        }
        let big = Project::new(10_000, 200_000)?;
        Ok(self.big.get_or_init(|| big))
    }
}

pub struct Project {
    scratch: TempDir,
    pub root: PathBuf,
}

impl Project {
    pub fn new(watched: usize, ignored: usize) -> Result<Self> {
        let scratch = TempDir::with_prefix("mcp-reload-bench-")?;
        let (root, bin) = (scratch.path().join("project"), scratch.path().join("bin"));
        fs::create_dir(&root)?;
        fs::create_dir(&bin)?;
        // Under an interpreter's name, so that the proxy infers what to watch as it does for users.
        symlink(env::current_exe()?, bin.join("node"))?;
        fs::write(root.join("package.json"), "{}")?;
        fs::write(root.join(".gitignore"), "generated/\n")?;
        fill(&root.join("node_modules"), ignored / 2)?;
        fill(&root.join("generated"), ignored / 2)?;
        let project = Self { scratch, root };
        project.save("first")?;
        project.add_sources(watched)?;
        Ok(project)
    }

    pub fn add_sources(&self, files: usize) -> Result<()> {
        fill(&self.root.join("src"), files)?;
        // Otherwise the kernel writes them out in the middle of a measurement.
        Ok(rustix::fs::syncfs(fs::File::open(&self.root)?)?)
    }

    /// Has the server report that it loads its script and every file in `generated`.
    pub fn load_generated_files(&self) -> Result<()> {
        let generated = glob::glob(&format!("{}/generated/**/*.js", self.root.display()))?;
        let mut modules = String::new();
        for path in [self.root.join(SCRIPT)]
            .into_iter()
            .chain(generated.flatten())
        {
            let found = fs::metadata(&path)?;
            let time = found.modified()?.duration_since(UNIX_EPOCH)?.as_nanos();
            modules += &format!("{time}:{} {}\n", found.len(), path.display());
        }
        Ok(fs::write(self.root.join(MODULES), modules)?)
    }

    pub fn save(&self, version: &str) -> Result<()> {
        Ok(fs::write(self.root.join(SCRIPT), version)?)
    }

    pub fn command(&self, words: &[&str]) -> Result<Command> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let bin = [self.scratch.path().join("bin")];
        let path = env::join_paths(bin.into_iter().chain(env::split_paths(&inherited)))?;
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .current_dir(&self.root)
            .env_clear();
        command.env("PATH", path).env("HOME", self.scratch.path());
        Ok(command)
    }

    pub fn state_root(&self) -> PathBuf {
        self.scratch.path().join(".local/state/mcp-reload")
    }
}

fn fill(top: &Path, files: usize) -> Result<()> {
    for n in 0..files / FILES_PER_FOLDER {
        let folder = top.join(format!("package{}/module{n}", n / FILES_PER_FOLDER));
        fs::create_dir_all(&folder)?;
        for file in 0..FILES_PER_FOLDER {
            fs::File::create(folder.join(format!("file{file}.js")))?;
        }
    }
    Ok(())
}
