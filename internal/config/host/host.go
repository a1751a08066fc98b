// Package host tells components what the foz command knows and Benthos doesn't
// pass on: which command runs, on which files, and the shape of the stream.
//
// In another distribution nothing is set, and components take the careful path.
package host

import (
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/function/wire"
)

// Invocation is what the process was started to do.
type Invocation struct {
	// Testing is set under foz test, which waits for nothing and has no outputs.
	Testing bool
	// Capture takes the dead letters of a test.
	Capture func(letter *service.Message)
	// Hold takes the error of a message that a test lets out flagged, and that a run would retry for ever.
	Hold func(cause error)
	// Engine, if set, is the one that every function runs on.
	Engine string
	// Files are the config files in use, the main one first.
	Files []File
	// Draft is set under foz console.
	Draft *Draft
}

// Draft is a function that is being tried out.
type Draft struct {
	// Code stands in for the text of its file.
	Code string
	// Log takes what it logs or prints, at every level, in place of Foz's log.
	Log func(level wire.Level, text string, fields []wire.Pair)
}

// File is a config file.
type File struct {
	Path string
	// Stream is the id of the stream that it defines in streams mode.
	Stream string
}

var current atomic.Pointer[Invocation]

// Set records the invocation.
func Set(inv Invocation) { current.Store(&inv) }

// Current returns what was last given to Set.
func Current() Invocation {
	if inv := current.Load(); inv != nil {
		return *inv
	}
	return Invocation{}
}
