// Package debezium registers the debezium processor, which turns Debezium's
// JSON envelopes into change events.
package debezium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/format/debezium"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	fieldPlaceholder  = "unavailable_value_placeholder"
	fieldTombstones   = "tombstones"
	fieldTruncates    = "truncates"
	fieldAcceptLosses = "accept_losses"
)

func spec() *service.ConfigSpec {
	var losses []string
	for _, loss := range slices.Sorted(maps.Keys(debezium.Losses)) {
		losses = append(losses, string(loss))
	}
	return service.NewConfigSpec().
		Stable().
		Categories("Parsing").
		Summary("Turns Debezium's JSON envelope, with or without its schema, into a change event.").
		Description("Heartbeats, transaction markers, schema changes and logical messages are dropped. "+
			"Any other message that is not an envelope is flagged as failed, and left as it came.").
		Fields(
			service.NewStringField(fieldPlaceholder).
				Description("The connector's `unavailable.value.placeholder`, `hex:` included. A column that holds it is left out of the row, so keep it long.").
				Default(debezium.DefaultPlaceholder).Advanced(),
			service.NewStringAnnotatedEnumField(fieldTombstones, map[string]string{
				"drop":   "The delete before it has done the work.",
				"delete": "A delete from the table in the topic's name, `prefix.schema.table`. On a compacted topic, a reader that is behind may find only the tombstone.",
			}).Description("What a tombstone becomes.").Default("drop"),
			service.NewStringEnumField(fieldTruncates, "emit", "skip").Description("Whether a truncate becomes an event. It is not ordered with a topic's other partitions. Debezium sends none until `skipped.operations=none`.").Default("emit"),
			service.NewStringListField(fieldAcceptLosses).
				Description("A row with a value that Debezium may have changed is a bad message. Name a loss here to store such values as they come: `"+
					strings.Join(losses, "`, `")+"`.").
				LintRule(fmt.Sprintf(`root = if this.type() == "string" && !%q.split(",").contains(this) { "%%q is not one of %s".format(this) }`,
					strings.Join(losses, ","), strings.Join(losses, ", "))).
				Default([]string{}),
		)
}

func init() {
	graph.Declare(graph.Processor, graph.Transform, "debezium")
	service.MustRegisterBatchProcessor("debezium", spec(), newProcessor)
}

type processor struct {
	decoders                       sync.Pool // a pipeline's threads share a processor
	tombstonesDelete, skipTruncate bool
	dropped                        *service.MetricCounter
}

func newProcessor(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
	f := fields.Read(conf)
	placeholder, err := debezium.NewPlaceholder(f.String(fieldPlaceholder))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", fieldPlaceholder, err)
	}
	var accepted []debezium.Loss
	for _, name := range f.Strings(fieldAcceptLosses) {
		if accepted = append(accepted, debezium.Loss(name)); debezium.Losses[debezium.Loss(name)] == "" {
			return nil, fmt.Errorf("%s: %q is not one of %q", fieldAcceptLosses, name, slices.Sorted(maps.Keys(debezium.Losses)))
		}
	}
	p := &processor{
		decoders:         sync.Pool{New: func() any { return debezium.NewDecoder(placeholder, accepted...) }},
		tombstonesDelete: f.Option(fieldTombstones, "drop", "delete") == "delete",
		skipTruncate:     f.Option(fieldTruncates, "emit", "skip") == "skip",
		dropped:          res.Metrics().NewCounter("foz_dropped", "reason"),
	}
	return p, f.Err()
}

func (p *processor) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	decoder := p.decoders.Get().(*debezium.Decoder)
	defer p.decoders.Put(decoder)
	out := make(service.MessageBatch, 0, len(batch))
	for _, m := range batch {
		if m.GetError() != nil { // dropping it would hide the failure
			out = append(out, m)
			continue
		}
		switch e, err := p.decode(decoder, m); {
		case err != nil:
			out = append(out, flagged(m, err))
		case e.Kind == debezium.Change:
			out = append(out, withEvent(m, e))
		case e.Kind == debezium.Truncate && !p.skipTruncate:
			out = append(out, truncate(ctx, m, e))
		default:
			p.dropped.Incr(1, string(e.Kind))
		}
	}
	if len(out) == 0 {
		return nil, nil
	}
	return []service.MessageBatch{out}, nil
}

func (p *processor) decode(decoder *debezium.Decoder, m *service.Message) (debezium.Event, error) {
	key := message.ViewOf(m).Key()
	e, err := decoder.Decode(key, message.Value(m))
	if e.Kind == debezium.Tombstone && p.tombstonesDelete {
		return decoder.Delete(key, message.Meta(m, message.MetaTopic))
	}
	return e, err
}

func truncate(ctx context.Context, m *service.Message, e debezium.Event) *service.Message {
	if o := message.OriginOf(m); o.Input != nil && o.Input.Partitions != nil {
		n, err := o.Input.Partitions(ctx, o.Position.Source.Name)
		if err != nil || n > 1 {
			return flagged(m, cmp.Or(err, errUnordered))
		}
	} else if partition := message.Meta(m, message.MetaPartition); partition != "" && partition != "0" {
		return flagged(m, errUnordered)
	}
	return withEvent(m, e)
}

var errUnordered = errors.New("a truncate has no order against its topic's other partitions: use a topic with one, or set truncates: skip and empty the table yourself")

func (p *processor) Close(context.Context) error { return nil }

func flagged(in *service.Message, cause error) *service.Message {
	if where := message.Where(in); where != "" {
		cause = fmt.Errorf("%s: %w", where, cause)
	}
	out := in.Copy()
	out.SetError(fmt.Errorf("debezium: %w", cause))
	return out
}

func withEvent(in *service.Message, e debezium.Event) *service.Message {
	out := in.Copy()
	out.SetBytes(e.Value)
	out.MetaSetMut(message.MetaKey, string(e.Key))
	out.MetaSet("op", e.Op)
	out.MetaSet("table", e.Table)
	out.MetaSet("schema", e.Schema) // "" removes a stale one
	out.MetaSet("types", e.Types)
	out.MetaSet("unchanged", e.Unchanged)
	if e.Value != nil && e.Types != "" {
		return out
	}
	origin := *message.OriginOf(in)
	if origin.Untyped = e.Value != nil; e.Value == nil {
		origin.Blank = message.Null // so a delete is a tombstone in a topic further on
	}
	return message.WithOrigin(out, &origin)
}
