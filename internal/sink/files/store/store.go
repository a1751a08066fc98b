// Package store is what the roller needs of a destination. Names use / and are
// relative to the store's root. A change is durable once its call returns nil;
// after an error it may still take effect, even later, unless that is [Refused].
package store

import (
	"context"
	"errors"
	"io"
	"time"
)

const (
	// Work is the folder of all that is not published.
	Work = "_foz"
	// ClaimExt ends the names that a Move may put in Work while it is under way.
	ClaimExt = ".claim"
	// TouchExt ends the names that a Touch may put in Work. They are listed only if a crash left them.
	TouchExt = ".renewed"
	// MaxNote is the size of the longest note.
	MaxNote = 7000
)

// Store is safe for concurrent use. It reports a missing name as fs.ErrNotExist.
type Store interface {
	// List gives what is directly in a folder, and nothing if that is missing.
	List(ctx context.Context, folder string) ([]Entry, error)
	// Stat reports whether a file exists.
	Stat(ctx context.Context, name string) error
	// Read gives a small file.
	Read(ctx context.Context, name string) ([]byte, error)
	// Sum gives a file's, as it is now.
	Sum(ctx context.Context, name string) (Sum, error)
	// Write makes or replaces a file, and its folders. A crash may leave a part of it.
	// Each write of content may be a request.
	Write(ctx context.Context, name string, content func(io.Writer) error) error
	// Touch renews the time of a file in Work that holds nothing. It never creates one.
	Touch(ctx context.Context, name string) error
	// Move gives a file a new name, or fails with fs.ErrExist. Calling it again
	// finishes one that was cut short, as does any Move of a source with the same stem:
	// its base name up to the first dot. No two sources may have one base name.
	Move(ctx context.Context, from, to string) error
	// Remove deletes a file, or a folder that is empty. A missing one is no error.
	Remove(ctx context.Context, name string) error

	// Append adds data and a note, which is one line, to a log of size at: both
	// or neither. At 0 it makes the log. After an error, the log takes no more.
	Append(ctx context.Context, log string, at int64, data, note []byte) error
	// Notes goes through the notes of a log, and gives its size: 0 if it is missing.
	// With ErrDamaged it has given all that comes before the damage.
	Notes(ctx context.Context, log string, each EachNote) (size int64, err error)
	// Open reads the start of a log.
	Open(ctx context.Context, log string, size int64) (io.ReadCloser, error)
	// Join makes a new file of the start of a log, all at once, if that has the sum.
	// It may use the log up, so no append to that may be under way anywhere. It fails
	// with errors.ErrUnsupported where the log would have to be copied.
	Join(ctx context.Context, log string, sum Sum, to string) error
	// RemoveLog deletes a log. A missing one is no error.
	RemoveLog(ctx context.Context, log string) error

	Close()
}

// EachNote takes the note of an append, and the size of the log after it.
type EachNote func(end int64, note []byte) error

// Entry is a file, a folder or a log.
type Entry struct {
	Name   string
	Folder bool
	// Modified is by the store's clock.
	Modified time.Time
}

// Refused is an error with which the store answered, so the call is over there too.
type Refused struct{ Err error }

func (r Refused) Error() string { return r.Err.Error() }
func (r Refused) Unwrap() error { return r.Err }

// IsRefused reports whether err holds a [Refused].
func IsRefused(err error) bool { return errors.As(err, new(Refused)) }

// Bytes is the content of a small file.
func Bytes(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}
