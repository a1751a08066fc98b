package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/files/roll"
)

type output struct {
	*roll.Roller
	policy  *failure.Policy
	tracker *dedup.Tracker // may be nil
	leave   func()
}

func (k Kind) newOutput(conf *service.ParsedConfig, res *service.Resources) (_ service.BatchOutput, batching service.BatchPolicy, maxInFlight int, err error) {
	f := fields.Read(conf)
	s := k.read(f)
	st, where := k.Open(f, s.dir, res.Logger())
	policy, err := failure.ForOutput(conf, res)
	f.Check(err)
	if s.Writer == "" {
		// The component's name gives two outputs of one config different ids.
		s.Writer, err = defaultWriter(k.Name, where, f.String("prefix"), s.naming.Template, engine.Name(res))
		f.Check(err)
	}
	s.naming.Writer = s.Writer
	s.Names, err = s.naming.Names()
	f.Check(err)
	if batching = f.Batching(k.batching(), policy.Mode != failure.Reject); f.Err() != nil {
		return nil, batching, 0, f.Err()
	}
	if shape := graph.ShapeOf(res); !shape.Merges {
		s.Tracker = dedup.NewTracker(shape.Sequential)
	}
	s.DeadLetter = policy.DeadLetters.Named()
	o := &output{roll.New(res, st, s.Config), policy, s.Tracker, func() {}}
	if s.Tracker != nil && policy.Mode != failure.Reject { // an output that rejects messages must not block the input while it is down
		o.leave = continuity.Register(res, o.Roller)
	}
	return fields.Batched(o, batching, res)
}

func (o *output) Close(ctx context.Context) error {
	o.leave()
	return o.Roller.Close(ctx)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func defaultWriter(destination ...string) (string, error) {
	machine, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("set writer_id, as the host has no name: %w", err)
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q", machine, destination))
	return strings.TrimLeft(fmt.Sprintf("%.80s-%x", notInName.ReplaceAllString(strings.ToLower(machine), "-"), hash[:4]), "-"), nil
}

func (o *output) Connect(ctx context.Context) error { return o.policy.Connect(ctx, o.Roller.Connect) }

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	if o.tracker != nil {
		batch = o.tracker.Number(batch)
	}
	return o.policy.Run(ctx, batch, failure.Work{Attempt: o.Write})
}
