//! What a line of output can mean.

/// What a line says. Where a line has several meanings, the first of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    /// A page did not compile, and the server goes on.
    PageError,
    /// The program has ended with an error, and whatever ran it is still there.
    Crashed,
    /// A build or a start has failed.
    Failed,
    /// Fails the build or the start that prints it. A server that is up may print it for a request.
    Broken,
    /// A build or a start has succeeded. Until this line comes, the program is not ready.
    Ready,
    /// The program has ended without an error.
    Done,
    /// A build or a restart begins.
    Building,
    /// A build has succeeded. The line is not always printed.
    Built,
    /// An error that the program may well survive.
    Error,
    /// The line gives the URL that the program serves.
    Banner,
    /// The line shows which preset applies or, as a common form, that files are watched.
    Signature,
    /// The line logs a request, which is no sign of a build.
    Request,
}

impl Meaning {
    pub(super) fn is_error(self) -> bool {
        self <= Self::Broken || self == Self::Error
    }
}
