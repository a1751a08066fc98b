package dlq

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/graph"
	sinkkafka "github.com/foz-stream/foz/internal/sink/kafka"
	"github.com/foz-stream/foz/internal/source/cdc"
	sourcekafka "github.com/foz-stream/foz/internal/source/kafka"
)

// Queues are the places where a pipeline's dead letters are.
type Queues struct {
	*offline.Pipeline
	Filter
	queues []queue
	// At most one of these is set, by the input.
	topics *sourcekafka.Reader
	client *kafka.Client
	reader cdc.Reader
	// Others counts the letters that are from another pipeline's input.
	Others int
}

// Open finds a pipeline's queues, or takes the files at the paths in from.
func Open(ctx context.Context, p *offline.Pipeline, from []string, f Filter) (_ *Queues, err error) {
	q := &Queues{Pipeline: p, Filter: f}
	part, err := p.Part(ctx, p.Source)
	if q.reader, _ = part.(cdc.Reader); err != nil {
		return nil, err
	}
	if q.topics, _ = part.(*sourcekafka.Reader); q.topics != nil {
		if q.client, err = q.topics.Open(p.Log); err != nil {
			return nil, err
		}
	}
	for _, path := range from {
		q.add(&files{path: path, required: true})
	}
	if len(from) == 0 {
		err = q.find(ctx)
	}
	if err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

func (q *Queues) add(found queue) {
	if t, ok := found.(*topic); ok && q.topics != nil {
		t.owner = q.topics.Group()
	}
	if !slices.ContainsFunc(q.queues, func(other queue) bool { return other.String() == found.String() }) {
		q.queues = append(q.queues, found)
	}
}

func (q *Queues) find(ctx context.Context) error {
	usesDefault := false
	for _, c := range q.Graph.Stream().With(graph.FailurePolicy) {
		if c.DeadLetters == nil {
			usesDefault = true // foz skip may have used it, whatever on_error says
		} else if err := q.addOutput(ctx, c.DeadLetters); err != nil {
			return err
		}
	}
	if usesDefault {
		if err := q.addDefault(ctx); err != nil {
			return err
		}
	}
	if len(q.queues) == 0 && q.topics == nil {
		return fmt.Errorf("%s has no dead-letter queue: to read a file of dead letters, add --from FILE", q.Path)
	}
	return nil
}

var interpolation = regexp.MustCompile(`\$\{!.*\}`)

func (q *Queues) addOutput(ctx context.Context, c *graph.Component) error {
	part, err := q.Part(ctx, c)
	conf, isKafka := part.(sinkkafka.Config)
	switch {
	case err != nil:
		return err
	case isKafka && len(c.Children) == 0:
		name, fixed := conf.Topic.Static()
		if !fixed {
			return fmt.Errorf("the topic of output %s depends on the message, so Foz can't find its dead letters", c.Name())
		}
		q.add(&topic{name: name, conn: conf.Producer.Connection, log: q.Log})
	case c.WritesLines() && c.Kind == "file":
		q.add(&files{path: interpolation.ReplaceAllString(c.Settings.Get("path").Text(), "*")})
	case c.WritesLines() && c.Kind == "file_roll":
		dir, start := filepath.Split(c.Settings.Get("prefix").Text())
		q.add(&files{path: filepath.Join(c.Settings.Get("directory").Text(), dir), prefix: start})
	case c.WritesLines():
		return fmt.Errorf("the dead letters of output %s (%s) are on another host: download its files, and add --from DIRECTORY", c.Name(), c.Kind)
	default:
		return fmt.Errorf("output %s (%s) has dead letters that Foz can't read: they must go to a topic, or to NDJSON files whose path doesn't read the value, with no processors", c.Name(), c.Kind)
	}
	return nil
}

// addDefault adds the <topic>-dlq of the Kafka output, or else those of the input.
func (q *Queues) addDefault(ctx context.Context) error {
	if root := q.Graph.Output; len(q.Outputs) == 1 && (q.Outputs[0].Component == root || q.Outputs[0].Parent == root && root.Kind == "resource") && q.Outputs[0].Has(graph.DefaultDLQ) {
		part, err := q.Part(ctx, q.Outputs[0].Component)
		if conf, ok := part.(sinkkafka.Config); ok {
			name, _ := conf.Topic.Static()
			q.add(&topic{name: name + kafka.DLQSuffix, conn: conf.Producer.Connection, log: q.Log})
		}
		return err
	} else if q.topics == nil {
		return nil
	}
	names, err := q.topics.Topics(ctx, q.client)
	for _, name := range names {
		q.add(&topic{name: name + kafka.DLQSuffix, conn: q.topics.Connection(), log: q.Log})
	}
	return err
}

// Names says where the queues are.
func (q *Queues) Names() (names []string) {
	for _, found := range q.queues {
		names = append(names, found.String())
	}
	return names
}

// isOurs is false for a letter of another consumer group, or of another kind of input. Several pipelines may share a queue.
func (q *Queues) isOurs(l *Letter) bool {
	switch {
	case l.ref.Source == "" || q.topics == nil && q.reader == nil:
		return true
	case q.topics != nil:
		return !l.ref.FromLog() && q.topics.Reads(l.ref.Source) && l.ref.Group == q.topics.Group()
	}
	return l.ref.FromLog()
}

// each passes on the pipeline's own letters that the filter takes.
func (q *Queues) each(ctx context.Context, each func(*Letter) error) error {
	for _, from := range q.queues {
		var failed error
		err := from.each(ctx, func(l *Letter) error {
			if !q.isOurs(l) {
				q.Others++
			} else if q.takes(l) {
				failed = each(l)
			}
			return failed
		})
		if err != nil && !errors.Is(err, failed) {
			return fmt.Errorf("%v: %w", from, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Close closes all connections but the pipeline's own.
func (q *Queues) Close() {
	for _, found := range q.queues {
		found.close()
	}
	if q.client != nil {
		q.client.Abort()
	}
	if q.reader != nil {
		q.reader.Close()
	}
}
