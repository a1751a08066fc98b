// Package local is the store of a folder on this machine.
package local

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"

	"github.com/foz-stream/foz/internal/store"
	"github.com/foz-stream/foz/internal/store/files"
)

// New returns the store of a folder. It has no timeout, as a call to the disk can't be given up.
func New(folder string) store.Store {
	return files.New(files.Config{Root: folder, Timeout: math.MaxInt64, Dial: func(context.Context) (files.Conn, error) { return Disk{}, nil }})
}

// Disk implements [files.Conn].
type Disk struct{}

var _ files.Conn = Disk{}

//revive:disable:exported // the interface has their comments

func (Disk) OpenFile(name string, flag int) (files.File, error) {
	return os.OpenFile(name, flag, 0o666)
}
func (Disk) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }
func (Disk) Mkdir(name string) error               { return os.Mkdir(name, 0o777) }
func (Disk) Rename(from, to string) error          { return rename(from, to) }
func (Disk) Remove(name string) error              { return os.Remove(name) }
func (Disk) Explain(err error) error               { return store.Refused{Err: err} }
func (Disk) Close()                                {}

func (Disk) ReadDir(name string) (infos []fs.FileInfo, err error) {
	entries, err := os.ReadDir(name)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, err
}

func (Disk) SyncFolder(name string) error {
	folder, err := os.Open(name)
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}
