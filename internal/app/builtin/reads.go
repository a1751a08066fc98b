package builtin

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/delivery/health"
)

// reads records the read errors that made an input lose data, and so fails
// /ready and the exit status. Others, such as a poll that failed, are retried.
type reads struct {
	res  *service.Resources
	slot *health.Slot
	// readsOnce is set for an input that never comes back to what it skipped.
	readsOnce bool
	// last is the error of the last read.
	last error
	lost bool
}

func watchReads(kind string, res *service.Resources) engine.Reads {
	return &reads{res: res, slot: health.NewSlot(res), readsOnce: kind == "file" || kind == "csv" || kind == "stdin"}
}

func (r *reads) Succeeded() {
	if r.last != nil && !r.lost {
		r.slot.Clear()
	}
	r.last = nil
}

func (r *reads) Failed(err error) {
	r.last = err
	var path *fs.PathError
	switch {
	case r.lost: // the first cause stays, and Benthos logs the others
	case r.readsOnce && errors.As(err, &path) && path.Op == "open":
		r.slot.Set("", err) // it is tried until it opens
	case r.readsOnce, errors.Is(err, bufio.ErrTooLong):
		r.lose(err)
	}
}

func (r *reads) Ended() {
	if r.last != nil && !r.lost && !lifecycle.Stopping(r.res) {
		r.lose(r.last)
	}
}

func (r *reads) lose(err error) {
	r.lost = true
	r.slot.Set("", fmt.Errorf("a part of the input was not read; fix the cause and run Foz again: %w", err))
}
