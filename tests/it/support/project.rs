//! A scratch project with its own home folder, and running `mcp-reload` in it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::Running;
use super::{Client, Era, fixture, once_allowed, until_some};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_mcp-reload");

/// What Windows programs and coverage runs cannot do without; clients strip the rest too.
const INHERITED: [&str; 5] = ["SystemRoot", "ComSpec", "TEMP", "TMP", "LLVM_PROFILE_FILE"];

pub(crate) struct Project {
    /// Holds `weather` (the project), `home`, `bin` and `probe`.
    pub(crate) scratch: PathBuf,
    pub(crate) dir: PathBuf,
    pub(crate) home: PathBuf,
    _removed_on_drop: TempDir,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// A project named `weather`, with a `package.json` and a `server.js` at version `v0`.
    pub(crate) fn new() -> Self {
        let project = Self::empty();
        project.write("package.json", "{}");
        project.save("v0");
        project
    }

    pub(crate) fn empty() -> Self {
        let temp = TempDir::with_prefix("mcp-it-").unwrap();
        // macOS reaches its temporary folder through a symlink.
        let scratch = if cfg!(unix) {
            temp.path().canonicalize().unwrap()
        } else {
            temp.path().to_owned()
        };
        for folder in ["weather", "home", "bin", "probe"] {
            fs::create_dir(scratch.join(folder)).unwrap();
        }
        let project = Self {
            dir: scratch.join("weather"),
            home: scratch.join("home"),
            scratch,
            _removed_on_drop: temp,
        };
        project.install("node");
        project
    }

    /// Puts the fixture server on the project's `PATH` as `name`.
    pub(crate) fn install(&self, name: &str) {
        fixture::install(&fixture::SERVER, &self.scratch.join("bin"), name);
    }

    /// Puts the stand-in for a dev server on the project's `PATH` as `name`.
    pub(crate) fn install_dev_process(&self, name: &str) {
        fixture::install(&fixture::DEV_PROCESS, &self.scratch.join("bin"), name);
    }

    /// Writes a file below the project, with its folders, and returns its path.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Saves a file as many editors do, by renaming a draft over it.
    pub(crate) fn replace(&self, path: &str, content: impl AsRef<[u8]>) {
        let draft = self.write(Path::new(path).with_file_name(".draft"), content);
        once_allowed(|| fs::rename(&draft, self.dir.join(path)));
    }

    pub(crate) fn save(&self, version: &str) {
        self.save_with(version, json!({}));
    }

    /// Saves `server.js` with further keys, such as `{"fail": "boom"}`.
    pub(crate) fn save_with(&self, version: &str, mut script: Value) {
        script["version"] = version.into();
        self.write("server.js", script.to_string());
    }

    /// Any program, in the project's folder and environment. Its stderr goes to [`Self::stderr`].
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(self.scratch.join("bin")).chain(env::split_paths(&inherited));
        let stderr = File::options()
            .create(true)
            .append(true)
            .open(self.probe("stderr"));
        let mut command = Command::new(program);
        command
            .current_dir(&self.dir)
            .env_clear()
            .envs(
                INHERITED
                    .iter()
                    .filter_map(|name| Some((name, env::var_os(name)?))),
            )
            .env("PATH", env::join_paths(path).unwrap())
            .env("HOME", &self.home)
            .env("USERPROFILE", &self.home)
            .env("FIXTURE_DIR", self.scratch.join("probe"))
            .stderr(stderr.unwrap());
        command
    }

    /// `mcp-reload ARGS`; with none, the dev-process server behind the proxy.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    /// [`Self::plain_proxy`] with the quick swap. The fixture gives no report, so it would start twice.
    pub(crate) fn proxy(&self, flags: &[&str]) -> Command {
        if flags.contains(&"--stop-first") {
            return self.plain_proxy(flags);
        }
        self.plain_proxy(&[&["--stateless"], flags].concat())
    }

    /// `mcp-reload FLAGS -- node server.js`
    pub(crate) fn plain_proxy(&self, flags: &[&str]) -> Command {
        self.command(&[flags, &["--", "node", "server.js"]].concat())
    }

    /// [`Self::proxy`], run by a shell after `setup`, such as a `ulimit`.
    #[cfg(unix)]
    pub(crate) fn proxy_after(&self, setup: &str, flags: &[&str]) -> Command {
        let mut command = self.program("sh");
        command.args(["-c", &format!("{setup} && exec \"$0\" \"$@\""), BINARY]);
        command.args(self.proxy(flags).get_args());
        command
    }

    /// A client of [`Self::proxy`] that has done its handshake.
    #[track_caller]
    pub(crate) fn connect(&self, era: Era, flags: &[&str]) -> Client {
        Client::connect(self.proxy(flags), era)
    }

    /// Runs `mcp-reload ARGS` to its end, with no input.
    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Output {
        Output::of(self.command(args), "")
    }

    /// All that the project's long-running programs have written to stderr.
    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.probe("stderr")).unwrap_or_default()).into_owned()
    }

    pub(crate) fn state_root(&self) -> PathBuf {
        self.home.join(".local").join("state").join("mcp-reload")
    }

    /// Every file below [`Self::state_root`].
    pub(crate) fn state_files(&self) -> Vec<PathBuf> {
        let walk = ignore::WalkBuilder::new(self.state_root())
            .standard_filters(false)
            .build();
        let paths = walk.flatten().map(ignore::DirEntry::into_path);
        paths.filter(|path| !path.is_dir()).collect()
    }

    /// The content of each `reload.json`, which must never be caught half written.
    pub(crate) fn states(&self) -> Vec<Value> {
        let files = self
            .state_files()
            .into_iter()
            .filter(|path| path.ends_with("reload.json"));
        let texts = files.filter_map(|path| fs::read(path).ok());
        texts
            .map(|text| serde_json::from_slice(&text).unwrap())
            .collect()
    }

    /// Waits for a `reload.json` that `matches`, and returns it.
    #[track_caller]
    pub(crate) fn until_state(&self, matches: impl Fn(&Value) -> bool) -> Value {
        until_some("a matching reload.json", || {
            self.states().into_iter().find(&matches)
        })
    }

    /// Waits until the string at `key` in `reload.json` holds `words`, and returns that string.
    #[track_caller]
    pub(crate) fn until_state_says(&self, key: &str, words: &str) -> String {
        let says = |state: &Value| state[key].as_str().is_some_and(|text| text.contains(words));
        self.until_state(says)[key].as_str().unwrap().to_owned()
    }

    pub(super) fn probe(&self, name: &str) -> PathBuf {
        self.scratch.join("probe").join(name)
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        for name in ["stderr", "ledger"] {
            let bytes = fs::read(self.probe(name)).unwrap_or_default();
            let end = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(4000)..]);
            eprintln!("--- the end of {name} ---\n{end}");
        }
    }
}

impl Output {
    /// Runs `command` to its end, with `input` on its stdin.
    #[track_caller]
    pub(crate) fn of(mut command: Command, input: &str) -> Self {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        command
            .stdin(stdin)
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let code = Running(command.spawn().unwrap()).wait().code();
        let [stdout, stderr] = [stdout, stderr].map(|mut file| {
            let mut text = String::new();
            file.rewind().unwrap();
            file.read_to_string(&mut text).unwrap();
            text
        });
        Self {
            code,
            stdout,
            stderr,
        }
    }

    /// The `error:` line and `hint:` line that must be all the output of a failed run.
    #[track_caller]
    pub(crate) fn refusal(&self) -> String {
        let starts = self.stderr.lines().map(|line| line.split(' ').next());
        assert!(starts.eq([Some("error:"), Some("hint:")]), "{self:#?}");
        assert!(self.code != Some(0) && self.stdout.is_empty(), "{self:#?}");
        self.stderr.clone()
    }

    /// The stdout of a run that must have succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }
}
