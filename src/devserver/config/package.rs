//! Reads the scripts in a `package.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::project::Entries;
use super::{Process, cannot_read};
use crate::launch::workspace::package_manager;
use crate::paths::find_upward;
use crate::text_file;

pub(super) const FILE_NAME: &str = "package.json";

pub(crate) struct Package {
    pub(crate) folder: PathBuf,
    pub(crate) scripts: BTreeMap<String, String>,
}

impl Package {
    /// The package whose scripts a package manager would run in `folder`.
    pub(crate) fn nearest(folder: &Path) -> Option<Self> {
        Self::read(&find_upward(folder, FILE_NAME)?).ok()
    }

    pub(super) fn read(path: &Path) -> Result<Self, String> {
        let json: Value = text_file::read(path)
            .and_then(|text| Ok(serde_json::from_str(&text)?))
            .map_err(|error| cannot_read(path, &error))?;
        let scripts = json["scripts"].as_object().into_iter().flatten();
        Ok(Self {
            folder: path.parent().unwrap_or(path).to_owned(),
            scripts: scripts
                .filter_map(|(name, script)| Some((name.clone(), script.as_str()?.to_owned())))
                .collect(),
        })
    }

    /// The `dev*` and `start:dev` scripts, run by the package manager that the project uses.
    pub(super) fn dev_processes(&self) -> Entries {
        let manager = package_manager(&self.folder);
        let process = |name: &String| Process {
            command: manager.to_owned(),
            args: vec!["run".to_owned(), name.clone()],
            cwd: self.folder.clone(),
            ..Process::default()
        };
        let names = self
            .scripts
            .keys()
            .filter(|name| name.starts_with("dev") || *name == "start:dev");
        names
            .map(|name| (name.clone(), Ok(process(name))))
            .collect()
    }
}
