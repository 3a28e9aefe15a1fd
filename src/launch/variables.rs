//! Whether a command has its own idea of a variable.

use super::{Kind, Launch, Script, Step};
use crate::files::text_file;

impl Launch {
    /// Whether the command sets `name` other than by adding to it. It would then overwrite a value
    /// that it is given, or take that value for the user's, as `--env-file` and `${NAME:-x}` do.
    pub(crate) fn sets(&self, name: &str) -> bool {
        let files = self.files_read.iter().map(|file| text_file::lossy(file));
        let mut texts = self.steps.iter().flat_map(Step::texts).chain(files);
        texts.any(|text| text.lines().any(|line| is_set_in(line, name)))
    }
}

impl Step {
    /// Its words, its package script, and the env files that it loads without naming them.
    fn texts(&self) -> Vec<String> {
        let words = self
            .args
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        let mut texts = Vec::from_iter(words);
        if let Some(Script::Package(script)) = &self.script {
            let manifest = text_file::json(&self.cwd.join("package.json"));
            texts.extend(manifest["scripts"][script].as_str().map(str::to_owned));
        }
        let file = match self.kind {
            Some(Kind::Uv) => self.variable("UV_ENV_FILE"),
            Some(Kind::Dotenv | Kind::PythonProject | Kind::Bun | Kind::BuildTool) => {
                Some(".env".into())
            }
            _ => None,
        };
        texts.extend(file.map(|file| text_file::lossy(&self.path(file))));
        texts
    }
}

fn is_set_in(line: &str, name: &str) -> bool {
    let old_values = [
        format!("${name}"),
        format!("${{{name}}}"),
        format!("${{{name}:+"),
        format!("${{{name}:-}}"),
        format!("%{name}%"),
    ];
    let adds = line
        .split_once(&format!("{name}="))
        .is_some_and(|(before, value)| {
            !before.contains(name) && old_values.iter().any(|old| value.contains(old))
        });
    let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.any(|word| word == name) && !adds && !line.trim_start().starts_with('#')
}
