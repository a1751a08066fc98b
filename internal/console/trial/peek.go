package trial

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
	"gopkg.in/yaml.v3"

	"github.com/foz-stream/foz/internal/configfile"
	"github.com/foz-stream/foz/internal/console/workspace"
	"github.com/foz-stream/foz/internal/fields"
	"github.com/foz-stream/foz/internal/kafka"
)

const (
	peekCount = 5
	// peekBytes leaves room in a request for the samples to come back, escaped.
	peekBytes  = 2 << 20
	peekWithin = 20 * time.Second
)

// Peeked is the newest messages of a topic.
type Peeked struct {
	// Topics are all that the config reads.
	Topics  []string  `json:"topics"`
	Topic   string    `json:"topic"`
	Samples []Message `json:"samples"`
	// Notes say how the samples differ from the topic's records, or from what the function would get.
	Notes []string `json:"notes"`
}

// CanPeek reports whether the function's config reads Kafka.
func CanPeek(s workspace.Setting) bool { return len(kafka.InputsOf(s.Root, s.Resources)) > 0 }

// Peek reads one of the config's topics, or the first if topic is "". It joins no group and commits nothing.
func Peek(ctx context.Context, s workspace.Setting, topic string) (*Peeked, error) {
	ctx, cancel := context.WithTimeout(ctx, peekWithin)
	defer cancel()
	p := &Peeked{Samples: []Message{}, Notes: []string{}}
	var records []*kgo.Record
	for _, input := range kafka.InputsOf(s.Root, s.Resources) {
		client, topics, err := connect(ctx, s.Root, input)
		if err != nil {
			return nil, err
		}
		defer client.Abort()
		if p.Topics = append(p.Topics, topics...); p.Topic == "" && len(topics) > 0 && (topic == "" || slices.Contains(topics, topic)) {
			p.Topic = topics[max(0, slices.Index(topics, topic))]
			if records, err = newest(ctx, client, p.Topic); err != nil {
				return nil, err
			}
		}
	}
	if p.Topic == "" && topic != "" {
		return nil, fmt.Errorf("the config doesn't read topic %q", topic)
	} else if p.Topic == "" {
		return nil, errors.New("the config reads no Kafka topic that exists")
	}
	samples, note, err := leadUp(ctx, s, messagesOf(records))
	if note != "" && len(records) > 0 {
		p.Notes = append(p.Notes, note)
	}
	p.take(samples)
	return p, err
}

// connect reads an input's fields as the input does, and lists its topics.
func connect(ctx context.Context, root, input configfile.Node) (*kafka.Client, []string, error) {
	sections := map[string]configfile.Node{"input": input.Copy()}
	if connections := root.Get("kafka_connections"); connections.Exists() {
		sections["kafka_connections"] = connections.Copy()
	}
	text, err := yaml.Marshal(sections)
	if err != nil {
		return nil, nil, err
	}
	own := append(kafka.Fields(), service.NewStringListField("topics"), service.NewBoolField("regexp_topics").Default(false))
	conf, err := service.NewConfigSpec().Fields(kafka.ConnectionsField(), service.NewObjectField("input", own...)).ParseYAML(string(text), nil)
	if err != nil {
		return nil, nil, err
	}
	if err := kafka.LoadConnections(conf); err != nil {
		return nil, nil, err
	}
	conn, err := kafka.ConnectionOf(conf.Namespace("input"))
	if err != nil {
		return nil, nil, err
	}
	client, err := conn.Open(service.MockResources().Logger())
	if err != nil {
		return nil, nil, err
	}
	f := fields.Read(conf.Namespace("input"))
	topics := f.List("topics")
	if f.Bool("regexp_topics") {
		if topics, err = matching(ctx, client, f.Strings("topics")); err != nil {
			client.Abort()
		}
	}
	return client, topics, err
}

func matching(ctx context.Context, client *kafka.Client, patterns []string) (names []string, err error) {
	pattern, err := regexp.Compile("(?:" + strings.Join(patterns, ")|(?:") + ")")
	if err != nil {
		return nil, fmt.Errorf("topics: %w", err)
	}
	all, err := client.Topics(ctx, nil, false)
	for _, topic := range all {
		if pattern.MatchString(topic.Name) && !strings.HasPrefix(topic.Name, "__") { // those are Kafka's own
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	return names, err
}

func newest(ctx context.Context, client *kafka.Client, topic string) ([]*kgo.Record, error) {
	found, err := client.Topics(ctx, []string{topic}, false)
	if err != nil {
		return nil, err
	} else if len(found) > 0 && found[0].Err != nil {
		return nil, found[0].Err
	}
	return client.Newest(ctx, topic, peekCount)
}

func messagesOf(records []*kgo.Record) (messages []Message) {
	for _, r := range records {
		m := Message{Value: Text(r.Value), Key: Text(r.Key), Topic: r.Topic, Headers: map[string]Text{}}
		for _, h := range r.Headers {
			m.Headers[h.Key] = Text(h.Value)
		}
		messages = append(messages, m)
	}
	return messages
}

// take keeps the samples that fit.
func (p *Peeked) take(samples []Message) {
	room := peekBytes
	for _, m := range samples {
		if m.size() <= room && len(p.Samples) < MaxSamples {
			p.Samples, room = append(p.Samples, m), room-m.size()
		}
	}
	if left := len(samples) - len(p.Samples); left > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("%d left out, as a peek keeps %d messages and %d MiB.", left, MaxSamples, peekBytes>>20))
	}
}
