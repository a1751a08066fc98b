//go:build unix

package local

import (
	"cmp"
	"os"
)

func open(name string, flag int) (*os.File, error) { return os.OpenFile(name, flag, 0o666) }

func syncFolder(name string) error {
	folder, err := os.Open(name)
	if err != nil {
		return err
	}
	return cmp.Or(folder.Sync(), folder.Close())
}
