//go:build !windows

package parquet

import (
	"errors"
	"os"
)

// tempFile has no name, so that a crash leaves nothing.
func tempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "foz-sort-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
