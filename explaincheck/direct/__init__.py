"""Work that runs in the caller's process, with no workspace and no server."""
