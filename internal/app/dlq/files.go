package dlq

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/foz-stream/foz/internal/delivery/letter"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// Letters in files are settled by a file beside them, with a line for each: a format's version, and a digest of the letter.
const (
	ledgerName   = ".foz_replayed"
	ledgerFormat = "1 "
	// maxLine has room for the largest record, in base64.
	maxLine = 160 << 20
)

// files is a file, a pattern of files, or a directory.
type files struct {
	path string
	// prefix starts the names of a directory's files.
	prefix string
	// required is set if it must exist.
	required bool
	dir      string
}

func (f *files) String() string { return filepath.Join(f.path, f.prefix) }

// list finds the files. Those of a directory include the staging logs, whose letters have not been published yet.
func (f *files) list() (paths []string, err error) {
	info, err := os.Stat(f.path)
	if f.dir = filepath.Dir(f.path); err != nil && !f.required {
		for strings.Contains(f.dir, "*") {
			f.dir = filepath.Dir(f.dir)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return filepath.Glob(f.path)
	} else if err != nil || !info.IsDir() {
		return []string{f.path}, err
	}
	f.dir = f.path
	var staged []string
	err = filepath.WalkDir(f.path, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(f.path, path)
		switch {
		case errors.Is(err, fs.ErrNotExist): // it has been published meanwhile
		case err != nil || entry.IsDir():
			return err
		case isStaged(name):
			if filepath.Ext(filepath.Dir(name)) == ".log" {
				staged = append(staged, path)
			}
		case strings.HasPrefix(name, f.prefix):
			paths = append(paths, path)
		}
		return nil
	})
	return append(paths, staged...), err
}

func isStaged(path string) bool {
	return strings.Contains("/"+filepath.ToSlash(path), "/"+store.StagingDir+"/")
}

func (f *files) each(ctx context.Context, each func(*Letter) error) error {
	paths, err := f.list()
	if err != nil {
		return err
	}
	ledger, err := os.ReadFile(filepath.Join(f.dir, ledgerName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	seen := map[string]bool{}
	for line := range strings.Lines(string(ledger)) {
		seen[strings.TrimSpace(strings.TrimPrefix(line, ledgerFormat))] = true
	}
	for _, path := range paths {
		if filepath.Base(path) == ledgerName {
			continue
		} else if err := f.read(ctx, path, seen, each); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (f *files) read(ctx context.Context, path string, seen map[string]bool, each func(*Letter) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	text := io.LimitReader(file, info.Size())
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		if text, err = gzip.NewReader(text); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	n := 1
	for ; lines.Scan() && ctx.Err() == nil; n++ {
		line, place := lines.Bytes(), fmt.Sprintf("%s line %d", path, n)
		parts := letter.ParseLine(line)
		if parts.Header(letter.HeaderOrigin) == "" {
			if isStaged(path) || len(bytes.TrimSpace(line)) == 0 { // a staging log may be another output's, or end in half a line
				continue
			}
			line = fmt.Appendf(nil, "%s %d %s", filepath.Base(path), n, line) // equal values are separate letters
		}
		digest := sha256.Sum256(line)
		if id := hex.EncodeToString(digest[:16]); !seen[id] {
			seen[id] = true
			if err := each(newLetter(f, id, place, parts, time.Time{})); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s line %d: %w", path, n, err)
	}
	return ctx.Err()
}

func (f *files) settle(_ context.Context, letters []*Letter) error {
	text := []byte{'\n'} // a crash may have left half a line
	for _, l := range letters {
		text = fmt.Appendln(text, ledgerFormat+l.id.(string))
	}
	file, err := os.OpenFile(filepath.Join(f.dir, ledgerName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}

func (*files) close() {}
