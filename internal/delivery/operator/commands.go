package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/delivery/registry"
)

// pipeline is the stream that a config file defines.
type pipeline struct {
	res    *service.Resources
	stream string
}

// owns reports whether a component, as [health.Record] names it, is the stream's or a resource.
func (p pipeline) owns(component string) bool {
	return p.stream == "" || strings.HasPrefix(component, p.stream+"/") || !strings.Contains(component, "/")
}

// Input is an input that can say how it is doing.
type Input interface {
	Status() InputStatus
}

// Register lets commands reach the input that owns res, until leave is called. It may be a [Rereader] too.
func Register(res *service.Resources, in Input) (leave func()) { return registry.Add(res, in) }

// InputStatus is an input's part of a [ProcessStatus].
type InputStatus struct {
	Component string `json:"component"`
	// Source is what it reads, and Position how far that is acknowledged.
	Source   string `json:"source"`
	Position string `json:"position,omitempty"`
	// Reading is false while it connects, stands by or has no partitions.
	Reading bool `json:"reading"`
	// Messages counts those that are acknowledged. The command sets Rate from two counts.
	Messages int64   `json:"messages"`
	Rate     float64 `json:"messages_per_second"`
	// LagSeconds is how far it is behind the source, or for Kafka how long ago it read its oldest message in flight.
	LagSeconds float64        `json:"lag_seconds"`
	Partitions []PartitionLag `json:"partitions,omitempty"`
	Snapshots  []Progress     `json:"snapshots,omitempty"`
}

// PartitionLag is the number of offsets from a partition's first unacknowledged record to its end.
type PartitionLag struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Lag       int64  `json:"lag"`
}

// ProcessStatus is how a pipeline is doing.
type ProcessStatus struct {
	PID         int             `json:"pid"`
	Time        time.Time       `json:"time"`
	Inputs      []InputStatus   `json:"inputs"`
	Stuck       []health.Record `json:"stuck"`
	DeadLetters int64           `json:"dead_letters"`
}

// Status reports once.
var Status = define("status", func(_ context.Context, p pipeline, _ struct{}, report func(ProcessStatus)) error {
	status := ProcessStatus{PID: os.Getpid(), Inputs: []InputStatus{}, DeadLetters: failure.DeadCount(p.res)}
	for _, in := range registry.In[Input](p.res, p.stream) {
		status.Inputs = append(status.Inputs, in.Status())
	}
	status.Time = time.Now()
	status.Stuck = slices.DeleteFunc(health.RegistryOf(p.res).Records(), func(r health.Record) bool { return !p.owns(r.Component) })
	report(status)
	return nil
})

// Blockers reports each bad message that blocks the pipeline, oldest first.
var Blockers = define("blockers", func(_ context.Context, p pipeline, _ struct{}, report func(failure.Blocker)) error {
	for _, b := range failure.Blockers(p.res) {
		if p.owns(b.Component) {
			report(b)
		}
	}
	return nil
})

// SkipRequest has the arguments of [failure.Skip].
type SkipRequest struct {
	ID    string
	Saved bool
}

// Skip sends a blocker to the dead letters.
var Skip = define("skip", func(ctx context.Context, p pipeline, r SkipRequest, _ func(struct{})) error {
	return failure.Skip(ctx, p.res, r.ID, r.Saved)
})

// Progress is how much of a snapshot or a re-read the outputs have acknowledged.
type Progress struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// Estimate is from the source's statistics, and may be 0.
	Estimate int64 `json:"estimated_rows,omitempty"`
	Done     bool  `json:"done"`
}

// RowKey is a source row to send again.
type RowKey struct {
	// Values are those of the key's columns, as text.
	Values []string
	// Version, unless it is 0, is the one version of the row that may be sent.
	Version uint32
}

// Rereader is an input that can read rows again.
type Rereader interface {
	// Captures returns [ErrNoSuchTable] or [ErrNotReading] if the other methods would not work.
	Captures(table string) error
	// Resync reports progress until the re-read is done. If ctx ends first, the re-read goes on.
	Resync(ctx context.Context, table string, report func(Progress)) error
	// Resend sends the rows with these keys, or a delete where the table has none, and waits until they are acknowledged.
	Resend(ctx context.Context, table string, keys []RowKey) error
}

// Why an input can't re-read a table.
var (
	ErrNoSuchTable = errors.New("the pipeline doesn't capture that table")
	ErrNotReading  = errors.New("the pipeline is not reading its source: it is a standby, or `foz status` says why")
)

// eachRereader fails if no input captures the table.
func (p pipeline) eachRereader(table string, do func(Rereader) error) error {
	refusal, found := errors.New("the pipeline has no CDC input: use the config of the one that reads the database"), false
	for _, in := range registry.In[Input](p.res, p.stream) {
		if r, ok := in.(Rereader); !ok {
			continue
		} else if refusal = r.Captures(table); refusal == nil {
			if err := do(r); err != nil {
				return err
			}
			found = true
		}
	}
	if found {
		return nil
	}
	return refusal
}

var captures = define("captures", func(_ context.Context, p pipeline, table string, _ func(struct{})) error {
	return p.eachRereader(table, func(Rereader) error { return nil })
})

// Resync re-reads the table that it is given.
var Resync = define("resync", func(ctx context.Context, p pipeline, table string, report func(Progress)) error {
	return p.eachRereader(table, func(r Rereader) error { return r.Resync(ctx, table, report) })
})

// ResendRequest has the arguments of [Rereader.Resend].
type ResendRequest struct {
	Table string
	Keys  []RowKey
}

// Resend sends some rows of a table again.
var Resend = define("resend", func(ctx context.Context, p pipeline, request ResendRequest, _ func(struct{})) error {
	return p.eachRereader(request.Table, func(r Rereader) error { return r.Resend(ctx, request.Table, request.Keys) })
})

// Capturing is [Find] for the one process that captures a table.
func Capturing(ctx context.Context, config, table string, pid int) (Process, error) {
	all, refusal := Find(ctx, config, pid)
	var able []Process
	var pids []string
	for _, p := range all {
		if err := captures.Call(ctx, p, table, nil); err != nil {
			refusal = err
		} else {
			able, pids = append(able, p), append(pids, fmt.Sprint(p.PID))
		}
	}
	switch len(able) {
	case 0:
		return Process{}, refusal
	case 1:
		return able[0], nil
	}
	return Process{}, fmt.Errorf("several processes capture %s with that config: choose one of %s with --pid", table, strings.Join(pids, ", "))
}
