//! Recognises a command that restarts the server by itself, such as `node --watch`.
//!
//! Such a watcher stays alive when the server behind it ends, so the proxy sees no exit.

use std::ffi::OsString;
use std::path::Path;

use crate::command_line::{MOST_COMMANDS, program_name, shell};
use crate::text_file;
use crate::words::Words;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct OwnWatcher {
    /// The word to drop from the command.
    pub(crate) word: &'static str,
    /// The programs that it follows; none if it is a program itself.
    programs: Words,
    /// What it prints when the server behind it has ended.
    endings: &'static [&'static str],
}

const NODE_ENDINGS: &[&str] = &["Failed running '", "Completed running '", "Restarting '"];
const TSX_ENDINGS: &[&str] = &["Restarting...", "Rerunning..."];
const NODEMON_ENDINGS: &[&str] = &[
    "[nodemon] app crashed",
    "[nodemon] clean exit",
    "[nodemon] restarting",
];

static WATCHERS: [OwnWatcher; 7] = [
    OwnWatcher {
        word: "nodemon",
        programs: Words(""),
        endings: NODEMON_ENDINGS,
    },
    OwnWatcher {
        word: "watch",
        programs: Words("tsx dotnet cargo"),
        endings: TSX_ENDINGS,
    },
    OwnWatcher {
        word: "--watch",
        programs: Words("node bun deno tsx"),
        endings: NODE_ENDINGS,
    },
    OwnWatcher {
        word: "--watch-path",
        programs: Words("node"),
        endings: NODE_ENDINGS,
    },
    OwnWatcher {
        word: "--hot",
        programs: Words("bun"),
        endings: &[],
    },
    OwnWatcher {
        word: "--reload",
        programs: Words("fastmcp uvicorn hypercorn flask"),
        endings: &[],
    },
    OwnWatcher {
        word: "--respawn",
        programs: Words("ts-node-dev tsnd"),
        endings: &[],
    },
];

impl OwnWatcher {
    /// The watcher in `command`, or in a script of the `package.json` in `project` that it runs.
    pub(crate) fn of(command: &[OsString], project: &Path) -> Option<&'static Self> {
        let words = command
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        let mut commands: Vec<Vec<String>> = vec![words.collect()];
        for _ in 0..MOST_COMMANDS {
            let words = commands.pop()?;
            if let Some(watcher) = WATCHERS.iter().find(|watcher| watcher.is_in(&words)) {
                return Some(watcher);
            }
            let inner = shell::split(&inner_line(&words, project).unwrap_or_default());
            // A watcher in the background, such as a compiler's, does not run the server.
            commands.extend(
                inner
                    .into_iter()
                    .filter(|it| !it.in_background)
                    .map(|it| it.words),
            );
        }
        None
    }

    pub(crate) fn says_server_ended(&self, output: &[u8]) -> bool {
        self.endings
            .iter()
            .any(|ending| memchr::memmem::find(output, ending.as_bytes()).is_some())
    }

    fn is_in(&self, words: &[String]) -> bool {
        if self.programs.iter().next().is_none() {
            return words.iter().any(|word| program_name(word) == self.word);
        }
        let Some(program) = words
            .iter()
            .position(|word| self.programs.has(&program_name(word)))
        else {
            return false;
        };
        // After a script's name come the server's own arguments. A runner's flags can go anywhere.
        let is_own = |word: &&String| {
            self.word == "--reload"
                || word.starts_with('-')
                || Path::new(word).extension().is_none()
        };
        let mut own_words = words[program + 1..].iter().take_while(is_own);
        own_words.any(|word| word.split('=').next() == Some(self.word))
    }
}

/// The command line that a shell or a package manager is told to run.
fn inner_line(words: &[String], project: &Path) -> Option<String> {
    let (program, arguments) = words.split_first()?;
    if Words("npm pnpm yarn bun").has(&program_name(program)) {
        let scripts = &text_file::json(&project.join("package.json"))["scripts"];
        return arguments
            .iter()
            .find_map(|word| Some(scripts[word].as_str()?.to_owned()));
    }
    let flag = arguments
        .iter()
        .position(|word| Words(shell::LINE_FLAGS).has(word))?;
    arguments.get(flag + 1).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_watcher_that_runs_the_server_is_found() {
        let project = tempfile::tempdir().unwrap();
        let scripts = r#"{"scripts": {"dev": "npm run x", "x": "tsx watch s.ts", "both": "tsc --watch & node s.js"}}"#;
        std::fs::write(project.path().join("package.json"), scripts).unwrap();
        for (line, word) in [
            ("node --watch s.js", Some("--watch")),
            ("node --watch-path=src s.js", Some("--watch-path")),
            ("bun run --hot s.ts", Some("--hot")),
            ("npx nodemon s.js", Some("nodemon")),
            ("uv run fastmcp run s.py --reload", Some("--reload")),
            ("sh -c 'cd x && node --watch s.js'", Some("--watch")),
            ("npm run --silent dev", Some("watch")),
            ("npm run both", None),
            ("node s.js --watch docs", None),
            ("python s.py --reload", None),
        ] {
            let command: Vec<OsString> = shlex::split(line)
                .unwrap()
                .into_iter()
                .map(Into::into)
                .collect();
            assert_eq!(
                OwnWatcher::of(&command, project.path()).map(|it| it.word),
                word,
                "{line}"
            );
        }
    }
}
