//! What the user must know of an entry, and `init` cannot mend.

use super::entry::ServerEntry;
use crate::files::paths::{is_installed, real};
use crate::launch::{Kind, Launch, OwnWatcher, Script, Step};
use crate::project::Scope;

/// `launch` and `scope` are those of the server's own command. `is_arranged` says that the proxy has
/// been told what to watch or build.
pub(super) fn of(
    server: &ServerEntry,
    launch: &Launch,
    scope: &Scope,
    is_arranged: bool,
) -> Vec<String> {
    let (name, mut warnings) = (&server.name, Vec::new());
    if let Some(watcher) = OwnWatcher::of(launch) {
        warnings.push(format!(
            "{name:?} restarts itself, by `{}` in its command or in a script that it runs. Take that out: \
             mcp-reload does the watching, and keeps the old server when an edit is broken.",
            watcher.word
        ));
    }
    let dev = server.table.get("dev");
    let has_dev = |key| dev.is_some_and(|dev| dev.get(key).is_some());
    if has_dev("watch") {
        warnings.push(format!(
            "VS Code restarts {name:?} by its \"dev\": {{\"watch\"}} setting. Take that out: mcp-reload does the watching."
        ));
    }
    if has_dev("debug") {
        warnings.push(format!(
            "VS Code debugs {name:?} by its \"dev\": {{\"debug\"}} setting, which needs \"command\" to be node or \
             python. Take that out, and attach the debugger to the server instead."
        ));
    }
    if is_arranged {
        return warnings;
    }
    if scope.start.runs_cached_copy {
        warnings.push(format!(
            "{name:?} runs a cached copy of the project, which no edit will reach. Run it with `uv run`."
        ));
    } else if !scope.has_local_code() || wraps_a_copy(launch, scope) {
        warnings.push(format!(
            "{name:?} runs an installed copy or a container, which no edit will reach. Point its command at your \
             checkout, or give the proxy \"--watch\" and a \"--build\" that installs it."
        ));
    }
    warnings
}

/// Whether the only local code is a wrapper script, which ends in a package or a container.
fn wraps_a_copy(launch: &Launch, scope: &Scope) -> bool {
    let is_the_script = |step: &Step| matches!(&step.script, Some(Script::File(file)) if Some(real(file)) == scope.script);
    launch.leaves().last().is_some_and(|last| {
        let is_fetched = launch
            .above(last)
            .any(|it| it.kind == Some(Kind::PythonTool));
        let is_copy = is_fetched
            || matches!(last.kind, Some(Kind::Package | Kind::Remote))
            || last.locate().is_some_and(|it| is_installed(&real(&it)));
        let is_given_a_file = last.args.iter().any(|word| last.path(word).is_file());
        is_copy && !is_given_a_file && launch.above(last).any(is_the_script)
    })
}
