// Package operator lets a command, such as foz resync, talk to the pipeline that runs with the same config file.
//
// They meet at a Unix socket, in a directory that only their user can enter. So no network port is opened, and nobody else can
// give commands. A connection has one request and then its replies, each a line of JSON.
package operator

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// protocol is the version of the requests and replies.
const protocol = 1

// Progress is how much of a re-read the outputs have acknowledged.
type Progress struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// Estimate is from the source's statistics, and may be 0.
	Estimate int64 `json:"estimated_rows,omitempty"`
	Done     bool  `json:"done"`
}

// Resyncer is an input that can read a table again.
type Resyncer interface {
	// Captures returns [ErrNoSuchTable] or [ErrNotReading] if Resync would not work.
	Captures(table string) error
	// Resync reports progress until the re-read is done. If ctx ends first, the re-read goes on.
	Resync(ctx context.Context, table string, report func(Progress)) error
}

// Why an input can't re-read a table.
var (
	ErrNoSuchTable = errors.New("the pipeline doesn't capture that table")
	ErrNotReading  = errors.New("the pipeline is not reading its source: it is a standby, or its /ready says why")
)

type request struct {
	Protocol int    `json:"protocol"`
	Table    string `json:"table"`
	// Check only asks whether the input captures the table.
	Check bool `json:"check,omitempty"`
}

type reply struct {
	Progress
	Error string `json:"error,omitempty"`
}

// socketPrefix starts the paths of a config file's sockets. It creates their directory.
func socketPrefix(config string) (string, error) {
	config, err := filepath.Abs(config)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(os.TempDir(), fmt.Sprint("foz-", os.Getuid()))
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if info, err := os.Lstat(dir); err != nil {
		return "", err
	} else if !info.IsDir() || !isPrivate(info) {
		return "", fmt.Errorf("%s is not a directory that only this user can enter: remove it, or set TMPDIR", dir)
	}
	digest := sha256.Sum256([]byte(config))
	return filepath.Join(dir, fmt.Sprintf("%x-", digest[:6])), nil
}
