//! What every part needs of the file system: paths, people's text files, and private files.

pub(crate) mod paths;
pub(crate) mod private;
pub(crate) mod text_file;
