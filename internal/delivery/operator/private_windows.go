package operator

import "io/fs"

// isPrivate relies on each user having a temporary directory of their own.
func isPrivate(fs.FileInfo) bool { return true }
