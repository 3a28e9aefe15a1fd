//! Recognises a command that restarts the server by itself, such as `node --watch`.
//!
//! Such a watcher stays alive when the server behind it ends, so the proxy sees no exit.

use super::{Launch, Step};
use crate::text::Words;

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

/// The flags that mean something only to a watcher: those with a value, and those without.
const WATCHER_OPTIONS: Words = Words(
    "--watch-path --watch-kill-signal --include --exclude --ignore --reload-dir --reload-include \
     --reload-exclude --reload-delay",
);
const WATCHER_SWITCHES: Words =
    Words("--watch-preserve-output --watch-exclude --clear-screen --no-clear-screen");

static WATCHERS: [OwnWatcher; 8] = [
    watcher("nodemon", "", NODEMON_ENDINGS),
    watcher("watch", "tsx dotnet cargo", TSX_ENDINGS),
    watcher("--watch", "node bun deno tsx", NODE_ENDINGS),
    watcher("--watch-path", "node", NODE_ENDINGS),
    watcher("--watch-hmr", "deno", &[]),
    watcher("--hot", "bun", &[]),
    watcher("--reload", "fastmcp uvicorn hypercorn flask", &[]),
    watcher("--respawn", "ts-node-dev tsnd", &[]),
];

const fn watcher(
    word: &'static str,
    programs: &'static str,
    endings: &'static [&'static str],
) -> OwnWatcher {
    OwnWatcher {
        word,
        programs: Words(programs),
        endings,
    }
}

impl OwnWatcher {
    pub(crate) fn of(launch: &Launch) -> Option<&'static Self> {
        // A watcher in the background, such as a compiler's, does not run the server.
        let mut steps = launch.steps.iter().filter(|step| !step.is_background);
        steps.find_map(|step| WATCHERS.iter().find(|watcher| watcher.is_in(step)))
    }

    /// The indexes of the words that turn on a watcher in the given command itself, if it can run
    /// without them.
    pub(crate) fn flags_in(launch: &Launch) -> Vec<usize> {
        let mut indexes = Vec::new();
        for step in &launch.steps {
            let watchers = Vec::from_iter(WATCHERS.iter().filter(|it| it.is_in(step)));
            let flags = Vec::from_iter(own_flags(step));
            let is_whole_without = match step.name().as_str() {
                "cargo" | "ts-node-dev" | "tsnd" | "nodemon" => false,
                "dotnet" => flags.starts_with(&["watch", "run"]),
                _ => !watchers.is_empty(),
            };
            let is_for_watcher = |&index: &usize| {
                watchers.iter().any(|it| it.word == flags[index])
                    || WATCHER_SWITCHES.has(flags[index])
                    || WATCHER_OPTIONS.has(flags[index])
                    || (index > 0 && WATCHER_OPTIONS.iter().any(|it| step.args[index - 1] == it))
            };
            if let Some(position) = step.position.filter(|_| is_whole_without) {
                let removable = (0..flags.len()).filter(is_for_watcher);
                indexes.extend(removable.map(|index| position + 1 + index));
            }
        }
        indexes
    }

    pub(crate) fn says_server_ended(&self, output: &[u8]) -> bool {
        self.endings
            .iter()
            .any(|ending| memchr::memmem::find(output, ending.as_bytes()).is_some())
    }

    fn is_in(&self, step: &Step) -> bool {
        let name = step.name();
        let is_itself = self.programs.0.is_empty() && name == self.word;
        is_itself || (self.programs.has(&name) && own_flags(step).any(|it| it == self.word))
    }
}

/// The words that a step's program reads and does not pass to the server, less any `=VALUE`.
fn own_flags(step: &Step) -> impl Iterator<Item = &str> {
    let words = step.args[..step.own_args].iter();
    let words = words.take_while(|word| *word != "--");
    words.map(|word| {
        word.to_str()
            .and_then(|it| it.split('=').next())
            .unwrap_or("")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::read;

    #[test]
    fn a_watch_flag_is_dropped_with_its_options_if_the_rest_still_runs() {
        for (line, rest) in [
            ("node --watch s.js --watch docs", "node s.js --watch docs"),
            (
                "node --import ./a.mjs --watch s.js",
                "node --import ./a.mjs s.js",
            ),
            (
                "node --watch-path lib/a.js --watch-preserve-output s.js",
                "node s.js",
            ),
            (
                "npx tsx watch --clear-screen=false --exclude a.txt s.ts",
                "npx tsx s.ts",
            ),
            ("bun run --hot s.ts", "bun run s.ts"),
            ("node --watch server --watch", "node server --watch"),
            (
                "deno run -c deno.json --watch-hmr s.ts",
                "deno run -c deno.json s.ts",
            ),
            ("deno run -A --watch=src s.ts", "deno run -A s.ts"),
            (
                "uv run fastmcp run s.py --reload --reload-dir src",
                "uv run fastmcp run s.py",
            ),
            ("dotnet watch run", "dotnet run"),
            ("dotnet watch --project app", "dotnet watch --project app"),
            ("cargo watch -x run", "cargo watch -x run"),
            (
                "npx nodemon --watch src s.js",
                "npx nodemon --watch src s.js",
            ),
            (
                "python s.py --reload --ignore x",
                "python s.py --reload --ignore x",
            ),
        ] {
            let mut words = shlex::split(line).unwrap();
            for index in OwnWatcher::flags_in(&read(&words, "/nowhere".as_ref()))
                .into_iter()
                .rev()
            {
                words.remove(index);
            }
            assert_eq!(words.join(" "), rest);
        }
    }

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
            ("env X=1 npm run dev", Some("watch")),
            (
                "uv run python -m uvicorn app:app --reload",
                Some("--reload"),
            ),
            ("npm run both", None),
            ("node . --watch", None),
            ("cargo run -- watch", None),
            ("node s.js --watch docs", None),
            ("python s.py --reload", None),
        ] {
            let launch = read(&shlex::split(line).unwrap(), project.path());
            assert_eq!(OwnWatcher::of(&launch).map(|it| it.word), word, "{line}");
        }
    }
}
