// Package operator lets a command, such as foz resync, talk to the pipeline that runs with the same config file.
//
// They meet at a Unix socket, in a directory that only their user can enter. So no network port is opened, and nobody else can
// give commands. A connection has one request and then its replies, each a line of JSON.
package operator

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// protocol is the version of the requests and replies.
const protocol = 1

type request struct {
	Protocol int             `json:"protocol"`
	Command  string          `json:"command"`
	Input    json.RawMessage `json:"input"`
}

// reply has a report, or else is the last.
type reply struct {
	Report json.RawMessage `json:"report,omitempty"`
	Error  string          `json:"error,omitempty"`
}

// Lock keeps a second command from working on a config file on this host, until unlock is called.
func Lock(config, command string) (unlock func() error, err error) {
	prefix, err := socketPrefix(config)
	if err != nil {
		return nil, err
	}
	lock := flock.New(strings.TrimSuffix(prefix, "-") + ".lock")
	if locked, err := lock.TryLock(); err != nil || !locked {
		return nil, cmp.Or(err, fmt.Errorf("another %s is working on %s", command, config))
	}
	return lock.Unlock, nil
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
