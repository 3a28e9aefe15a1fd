//! What a program is called, and whose it is.

use std::ffi::OsStr;
use std::path::Path;

use crate::files::paths;

/// `npx` for `C:\bin\NPX.cmd`, on any system: a shared config may have been written on another.
pub(crate) fn program_name(program: impl AsRef<OsStr>) -> String {
    let program = program.as_ref().to_string_lossy().to_ascii_lowercase();
    let file = program.rsplit(['/', '\\']).next().unwrap_or(&program);
    match file.rsplit_once('.') {
        Some((stem, "exe" | "cmd" | "bat")) => stem.to_owned(),
        _ => file.to_owned(),
    }
}

pub(super) fn bare_name(program: &OsStr) -> String {
    let name = program_name(program);
    let name = name.split('@').next().unwrap_or(&name);
    let stem = match name.rsplit_once('.') {
        Some((stem, "js" | "mjs" | "cjs" | "py")) => stem,
        _ => name,
    };
    // As in `node_modules/tsx/dist/cli.mjs`, where only the package has a telling name.
    let mut folders = Path::new(program).ancestors();
    let package = folders.find(|it| it.parent().is_some_and(|it| it.ends_with("node_modules")));
    let package = package.filter(|_| matches!(stem, "cli" | "bin" | "index"));
    package.map_or(stem, paths::name).to_owned()
}

/// Whether `program` belongs to the system, a package or a version manager, and so to no project.
pub(crate) fn is_foreign(program: &Path) -> bool {
    let target = paths::real(program);
    let system = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
    system.iter().any(|folder| target.starts_with(folder))
        || paths::is_installed(&target)
        || program.parent().is_some_and(|it| it.ends_with("shims"))
        || environment_of(&target).is_some()
}

/// The virtual environment that `program` is in.
pub(crate) fn environment_of(program: &Path) -> Option<&Path> {
    let folder = program.ancestors().nth(2);
    folder.filter(|folder| folder.join("pyvenv.cfg").is_file())
}
