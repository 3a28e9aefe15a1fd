//! Works out which frameworks a command runs, through launchers, shells and package scripts.
//!
//! Only a word in a program's place counts, so `vitest` and `docker run app flask run` are none.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::presets::{PRESETS, Preset};
use crate::command_line::launchers::{self, Kind};
use crate::command_line::{Args, MOST_COMMANDS, program_name, shell, workspace};
use crate::devserver::config::Package;
use crate::devserver::pattern::built_in;
use crate::text_file;

/// What a command turned out to run.
#[derive(Debug, Default)]
pub(crate) struct Recognised {
    pub(crate) presets: Vec<&'static Preset>,
    /// Several programs run side by side, so a port need not be the framework's.
    pub(super) shared: bool,
    /// The numbers in the frameworks' arguments that could be their ports.
    pub(super) ports: Vec<u16>,
    commands_read: usize,
}

pub(crate) fn recognise(command: &str, args: &[String], cwd: &Path) -> Recognised {
    let mut found = Recognised::default();
    let mut words = vec![OsString::from(command)];
    words.extend(args.iter().map(OsString::from));
    found.command(&words, cwd);
    found
}

impl Recognised {
    fn command(&mut self, words: &[OsString], cwd: &Path) {
        let assignments = words
            .iter()
            .map_while(|word| shell::assignment(word))
            .count();
        let Some((program, rest)) = words[assignments..].split_first() else {
            return;
        };
        self.commands_read += 1;
        if self.commands_read > MOST_COMMANDS {
            return;
        }
        // `vite` and `webpack` are compilers, and servers too.
        if let Some(launcher) = launchers::find(program).filter(|it| it.kind != Kind::Compiler) {
            return self.launcher(launcher.kind, launcher.args(rest), cwd);
        }
        let args: Vec<_> = rest.iter().filter_map(|word| word.to_str()).collect();
        match &*bare_name(program) {
            "concurrently" | "conc" => self.concurrently(&args, cwd),
            "run-p" | "npm-run-all" => {
                self.shared = true;
                args.iter()
                    .for_each(|name| self.matching_scripts(name, cwd));
            }
            _ => self.program(program, &args, cwd),
        }
    }

    fn launcher(&mut self, kind: Kind, mut args: Args<'_>, cwd: &Path) {
        match kind {
            Kind::Shell if args.has(shell::LINE_FLAGS) => self.script(args.peek(), &[], cwd),
            Kind::Cmd => {
                while args.take_if(shell::CMD_SWITCHES) {}
                self.script(&args.rest.join(" ".as_ref()).to_string_lossy(), &[], cwd);
            }
            Kind::PackageManager | Kind::Bun => self.package_manager(args, cwd),
            Kind::Python if args.has("-c") => {}
            Kind::Node => match args.value("--run") {
                Some(name) => self.matching_scripts(&name.to_string_lossy(), cwd),
                None => self.command(args.rest, cwd),
            },
            Kind::Python | Kind::PackageRunner | Kind::Env | Kind::Wrapper => {
                self.command(args.rest, cwd);
            }
            Kind::Uv | Kind::PythonTool | Kind::PythonProject | Kind::Dotenv => {
                args.take_if("tool");
                args.take_if("run");
                let folder = args.value("--directory").unwrap_or_default();
                self.command(args.rest, &cwd.join(folder));
            }
            Kind::WrapperWithOperand => {
                args.take();
                self.command(args.rest, cwd);
            }
            _ => {}
        }
    }

    fn program(&mut self, program: &OsStr, args: &[&str], cwd: &Path) {
        let line = format!("{} {}", bare_name(program), args.join(" "));
        let by_command = |preset: &&Preset| built_in(preset.command).is_match(line.trim_end());
        let preset = PRESETS.iter().find(by_command);
        if let Some(preset) = preset.or_else(|| started_by_script(&cwd.join(program))) {
            self.presets.push(preset);
            let port = |word: &&str| word.rsplit(['=', ':']).next()?.parse::<u16>().ok();
            self.ports.extend(args.iter().filter_map(port));
        }
    }

    /// A shell command line, with `extra` arguments for its last command.
    fn script(&mut self, line: &str, extra: &[OsString], cwd: &Path) {
        let mut cwd = cwd.to_owned();
        let mut commands = shell::split(line).into_iter().peekable();
        while let Some(command) = commands.next() {
            self.shared |= command.in_background;
            let mut words: Vec<_> = command.words.into_iter().map(OsString::from).collect();
            if commands.peek().is_none() {
                words.extend(extra.iter().filter(|word| *word != "--").cloned());
            }
            match &words[..] {
                [cd, folder] if cd == "cd" => cwd.push(folder),
                _ => self.command(&words, &cwd),
            }
        }
    }

    fn package_manager(&mut self, mut args: Args<'_>, cwd: &Path) {
        let member = args.take_if("workspace").then(|| args.take()).flatten();
        let runs_program = args.take_if("exec dlx x");
        args.take_if("run run-script");
        let (name, words) = (args.peek(), args.rest);
        if runs_program {
            return self.command(words, cwd);
        }
        // npm reads its own flags after the script's name too.
        args.take();
        let mut cwd = cwd.join(args.value("--prefix -C --dir --cwd").unwrap_or_default());
        if let Some(member) = member.or(args.value(workspace::FLAGS)) {
            match workspace::member(&cwd, &member.to_string_lossy()) {
                Some(folder) => cwd = folder,
                None => return,
            }
        } else if args.has("--workspaces -r --recursive") {
            return;
        }
        if let Some(package) = Package::nearest(&cwd)
            && let Some(script) = package.scripts.get(name)
        {
            self.script(script, words.get(1..).unwrap_or_default(), &package.folder);
        } else {
            // As in `yarn vite`.
            self.command(words, &cwd);
        }
    }

    fn concurrently(&mut self, args: &[&str], cwd: &Path) {
        self.shared = true;
        let mut args = args.iter().copied();
        while let Some(word) = args.next() {
            match word.split_once(':') {
                // Labels and colours, which may well be a framework's name.
                _ if matches!(word, "-n" | "--names" | "-c") => drop(args.next()),
                Some(("npm" | "pnpm" | "yarn" | "bun", name)) => self.matching_scripts(name, cwd),
                _ => self.script(word, &[], cwd),
            }
        }
    }

    /// The package's scripts with this name, which may end in `*`.
    fn matching_scripts(&mut self, wanted: &str, cwd: &Path) {
        let Some(package) = Package::nearest(cwd) else {
            return;
        };
        let prefix = wanted.ends_with('*').then(|| wanted.trim_end_matches('*'));
        for (name, script) in &package.scripts {
            if name == wanted || prefix.is_some_and(|prefix| name.starts_with(prefix)) {
                self.script(script, &[], &package.folder);
            }
        }
    }
}

/// The framework that `file` starts by itself, if it is a Python script.
fn started_by_script(file: &Path) -> Option<&'static Preset> {
    file.extension().filter(|extension| *extension == "py")?;
    let source = text_file::lossy(file);
    let starts = |pattern| built_in(pattern).is_match(&source);
    PRESETS
        .iter()
        .find(|preset| preset.script.is_some_and(starts))
}

/// `vite` for `node_modules/vite/bin/vite.js` or `vite@latest`.
fn bare_name(program: &OsStr) -> String {
    let name = program_name(program);
    let name = name.split('@').next().unwrap_or(&name);
    match name.rsplit_once('.') {
        Some((stem, "js" | "mjs" | "cjs" | "py")) => stem.to_owned(),
        _ => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frameworks_are_found_only_where_they_run() {
        let project = tempfile::tempdir().unwrap();
        let write =
            |path: &str, text: &str| std::fs::write(project.path().join(path), text).unwrap();
        std::fs::create_dir(project.path().join("web")).unwrap();
        write(
            "web/package.json",
            r#"{"name": "site", "scripts": {"dev": "astro dev"}}"#,
        );
        write("app.py", "app = Flask(__name__)\nif main:\n    app.run()\n");
        write("worker.py", "app = Flask(__name__)\n# app.run()\n");
        write(
            "package.json",
            r#"{"workspaces": ["web"], "scripts": {
                "dev": "NODE_ENV=dev next dev --turbo", "start": "npm run dev", "test": "vitest",
                "build": "tsc && vite build", "bare": "webpack", "loop": "npm run loop",
                "all": "npm-run-all --parallel part:*", "part:a": "vite", "part:b": "convex dev",
                "both": "concurrently -n vite,api \"npm:dev\" \"node api.js\""
            }}"#,
        );
        let cases = [
            ("npm run dev", "next"),
            ("npm start", "next"),
            ("pnpm dev", "next"),
            ("yarn --silent run dev", "next"),
            ("bun run vite", "vite"),
            ("npm --prefix web run dev", "astro"),
            ("npm run bare -- serve", "webpack"),
            ("npm run all", "vite convex"),
            ("npm run both", "next"),
            ("npx -y vite@latest --port 80", "vite"),
            ("node node_modules/vite/bin/vite.js", "vite"),
            ("sh -c 'cd web; npm run dev 2>&1'", "astro"),
            ("cross-env A=1 webpack --watch", "webpack"),
            ("uv run --with flask flask --app x run", "flask"),
            (".venv/bin/python3.12 -u -m uvicorn main:app", "uvicorn"),
            ("poetry run python manage.py runserver", "django"),
            ("python -m http.server", "http.server"),
            ("python app.py", "flask"),
            ("python -W ignore -X dev -m http.server", "http.server"),
            ("conda run -n api timeout 60 flask run", "flask"),
            ("node -r dotenv/config node_modules/.bin/next dev", "next"),
            ("node --run dev", "next"),
            ("npm run dev -w web", "astro"),
            ("pnpm --filter site dev", "astro"),
            ("yarn workspace site dev", "astro"),
            ("npm exec -- vite", "vite"),
            ("cmd /c npm run dev", "next"),
            ("sh -c 'cd web&&npm run dev'", "astro"),
            ("python worker.py", ""),
            ("npm", ""),
            ("npm install vite", ""),
            ("npm test", ""),
            ("npm run build", ""),
            ("npm run bare", ""),
            ("npm run loop", ""),
            ("npm run dev -w other", ""),
            ("npx next build", ""),
            ("uv run --with uvicorn other.py", ""),
            ("docker run app flask run", ""),
            ("node invite.js vite", ""),
        ];
        for (line, expected) in cases {
            let words = shlex::split(line).unwrap();
            let found = recognise(&words[0], &words[1..], project.path());
            let names: Vec<_> = found.presets.iter().map(|preset| preset.name).collect();
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }
}
