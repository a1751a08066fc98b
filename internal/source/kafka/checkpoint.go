package kafka

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	// metadataFormat is the version of what a commit's metadata means.
	metadataFormat = 1
	// maxMetadata is the default of the brokers' offset.metadata.max.bytes.
	maxMetadata = 4096
)

// metadata is what Foz commits beside an offset. A tool that moves the group
// clears it, which is how a deliberate rewind or skip is told from a gap.
type metadata struct {
	Format int `json:"foz"`
	// Topic is the topic's id, if the cluster has ids.
	Topic string `json:"topic,omitempty"`
	// Log is set where that doesn't identify the records: with no id, or after a fork was accepted.
	Log string `json:"log,omitempty"`
	// Latest is the number of partitions that the group began at their end. Others were added since.
	Latest int `json:"latest,omitempty"`
	// Checksum is of the record before the offset.
	Checksum uint32               `json:"sum,omitempty"`
	Outputs  []continuity.Receipt `json:"outputs,omitempty"`
}

// parseMetadata gives the zero value for what any other client has committed.
func parseMetadata(text string) (m metadata, err error) {
	if err := json.Unmarshal([]byte(text), &m); m.Format > metadataFormat {
		return m, fmt.Errorf("a later release of Foz committed format %d there; this one reads up to %d", m.Format, metadataFormat)
	} else if err != nil || m.Format < 1 {
		return metadata{}, nil //nolint:nilerr // it may be any text
	}
	return m, nil
}

// sourceID is what positions are stored under.
func (m metadata) sourceID() string { return m.Topic + m.Log }

func (in *input) checkpointOf(commit kadm.OffsetResponse, m metadata) continuity.Checkpoint {
	source := message.Source{Name: commit.Topic, ID: m.sourceID(), Partition: commit.Partition}
	return continuity.Checkpoint{Key: dedup.Key{Group: in.group, Source: source}, Offset: commit.At, Receipts: m.Outputs}
}

// text leaves out the last outputs of a pipeline that has too many, and says how many.
func (m metadata) text() (text string, omitted int) {
	for m.Format = metadataFormat; ; omitted++ {
		data, _ := json.Marshal(m) // it holds only strings and numbers
		if len(data) <= maxMetadata {
			return string(data), omitted
		}
		m.Outputs = m.Outputs[:len(m.Outputs)-1]
	}
}
