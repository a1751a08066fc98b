package kafka

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/foz-stream/foz/internal/model/message"
)

// isOversize knows the client's error by its text, as it exports no value for it.
func isOversize(err error) bool {
	return err != nil && strings.Contains(err.Error(), "BrokerMaxReadBytes")
}

func (in *input) explainFetch(err error) error {
	if isOversize(err) {
		return fmt.Errorf("a record batch is larger than max_record_bytes, %d bytes: raise that (%w)", in.maxRecord, err)
	}
	return err
}

// findOversize names the position of a batch that is too large, or is "". The client
// can't, as it never reads the answer, so each partition's next batch is fetched alone.
func (in *input) findOversize() string {
	ctx, cancel := context.WithTimeout(in.life, auditWithin)
	defer cancel()
	in.mu.Lock()
	next := maps.Clone(in.next)
	in.mu.Unlock()
	topics, _ := in.client.Topics(ctx, in.topics, false) // without them we say less
	for _, topic := range topics {
		if !in.reads(topic.Name) {
			continue
		}
		logs, _ := in.inspector.Logs(ctx, topic.Name)
		for id, log := range logs {
			at := partition{topic.Name, id}
			if in.group != "" && in.owned.of(at) == nil || log.Locate(ctx) != nil {
				continue
			}
			offset := max(next[at], log.Start)
			if _, err := log.At(ctx, offset); isOversize(err) {
				return message.Position{Source: message.Source{Name: topic.Name, Partition: id}, Offset: offset}.String()
			}
		}
	}
	return ""
}
