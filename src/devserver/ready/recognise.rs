//! Works out which frameworks a command runs, from the steps that its launchers take.
//!
//! Only a word in a program's place counts, so `vitest` and `docker run app flask run` are none.

use std::iter;
use std::path::Path;
use std::sync::LazyLock;

use regex::RegexSet;

use super::presets::{PRESETS, Preset, Serves};
use crate::devserver::config::ProcessSpec;
use crate::devserver::pattern::Pattern;
use crate::files::text_file;

/// Programs that run several others side by side, by their bare name and arguments.
static RUNNER: Pattern = Pattern::new(
    r"^(turbo( |$)|(honcho|foreman|overmind|nf) (.* )?(start|s)\b|hivemind( |$)|nx run-many|lerna run)",
);

/// What a command turned out to run.
#[derive(Debug, Default)]
pub(super) struct Recognised {
    pub(super) presets: Vec<&'static Preset>,
    /// Several programs run side by side, so that a port need not be a framework's.
    pub(super) is_shared: bool,
    /// How many programs it runs, as far as the command tells.
    pub(super) programs: usize,
    /// The ports that its arguments and variables name.
    pub(super) ports: Vec<u16>,
}

pub(super) fn recognise(process: &ProcessSpec) -> Recognised {
    static COMMANDS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(PRESETS.iter().map(|it| it.command)).expect("built-in patterns are valid")
    });
    let launch = process.launch();
    let mut found = Recognised {
        is_shared: launch.has_runner || launch.extra_programs > 0,
        programs: launch.extra_programs + 1,
        ..Recognised::default()
    };
    let set = process.env.iter().filter(|(name, _)| name == "PORT");
    found.ports.extend(set.filter_map(|(_, value)| port(value)));
    for step in &launch.steps {
        let args = Vec::from_iter(step.args.iter().filter_map(|word| word.to_str()));
        let line = format!("{} {}", step.name(), args.join(" "));
        let known = COMMANDS.matches(line.trim_end()).iter().next();
        let preset = known.map(|index| &PRESETS[index]);
        let preset = preset.or_else(|| started_by_script(&step.path(&step.program)));
        // Any number that a framework is given may be its port. Another program's needs the flag.
        let is_framework = preset.is_some_and(|preset| preset.serves != Serves::Unknown);
        let before = iter::once(&"").chain(&args);
        let named = before.zip(&args).filter(|(flag, word)| {
            is_framework || **flag == "--port" || word.starts_with("--port=")
        });
        found.ports.extend(named.filter_map(|(_, word)| port(word)));
        let set = step.env.get("PORT").and_then(|it| port(it.to_str()?));
        found.ports.extend(set);
        found.presets.extend(preset);
        found.is_shared |= RUNNER.is_match(&line);
    }
    found
}

/// The number at the end of a word such as `--port=80` or `0.0.0.0:80`.
fn port(word: &str) -> Option<u16> {
    let number = word.rsplit(['=', ':']).next()?;
    number.parse().ok().filter(|port| *port >= 80)
}

/// The framework that `file` starts by itself, if it is a Python script.
fn started_by_script(file: &Path) -> Option<&'static Preset> {
    file.extension().filter(|extension| *extension == "py")?;
    let source = text_file::lossy(file);
    let starts = |pattern| Pattern::new(pattern).is_match(&source);
    PRESETS.iter().find(|it| it.script.is_some_and(starts))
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
            ("npx nodemon app.js", "nodemon"),
            ("node --env-file .env --watch app.js", "node --watch"),
            ("tsx watch app.ts", "tsx watch"),
            ("tsc -p . -w", "tsc"),
            ("uv run fastapi dev", "uvicorn"),
            ("/usr/bin/redis-server", "redis"),
            ("node app.js --watch", ""),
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
            let found = recognise(&ProcessSpec {
                command: words[0].clone(),
                args: words[1..].to_vec(),
                cwd: project.path().to_owned(),
                ..ProcessSpec::default()
            });
            let names: Vec<_> = found.presets.iter().map(|preset| preset.name).collect();
            assert_eq!(names.join(" "), expected, "{line}");
        }
    }
}
