//! The reasons for which a start is cold. `explain` has their words.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cold {
    // These hold for as long as the command is the same.
    NoPreload,
    OtherRuntime,
    CommandPrepares,
    OwnWatcher,

    // These hold for as long as the code is the same.
    /// The serving child did not reach a point at which a spare could wait.
    NowhereToWait,
    ProjectRunsEarly,
    ImportFailed,
    TakesPortOrLock,
    LittleGain,
    TooLarge,

    // These hold for one start.
    Asked,
    NoSpare,
    SpareEnded,
    SpareHung,
    SpareFailed,
    PackagesChanged,
    FilesChanged,
    ImportsChanged,
    EnvironmentChanged,
}

impl Cold {
    /// The reason that a script names with `word`.
    pub(super) fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "environment" => Self::EnvironmentChanged,
            "files" => Self::FilesChanged,
            "imports" => Self::ImportsChanged,
            "import" => Self::ImportFailed,
            "holding" => Self::TakesPortOrLock,
            "project" => Self::ProjectRunsEarly,
            _ => return None,
        })
    }
}
