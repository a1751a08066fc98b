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

// metadata is what Foz stores in the metadata field of an offset commit. A tool that resets the
// group's offsets clears it, which is how Foz tells a deliberate rewind or skip from a gap.
type metadata struct {
	Format int `json:"foz"`
	// Topic is the topic's id, if the cluster has ids.
	Topic string `json:"topic,omitempty"`
	// Generation is set where the topic id doesn't identify the records: there is no id, or the log diverged and on_gap skipped that.
	Generation string `json:"log,omitempty"`
	// Latest is the number of partitions that the group started at their end offset. Any others were added later.
	Latest int `json:"latest,omitempty"`
	// Checksum is that of the record before the committed offset.
	Checksum uint32                   `json:"sum,omitempty"`
	Outputs  []continuity.OutputState `json:"outputs,omitempty"`
}

// parseMetadata returns the zero value for metadata that another client committed.
func parseMetadata(text string) (m metadata, err error) {
	if err := json.Unmarshal([]byte(text), &m); m.Format > metadataFormat {
		return m, fmt.Errorf("a later release of Foz committed metadata in format %d, and this release reads formats up to %d: upgrade Foz", m.Format, metadataFormat)
	} else if err != nil || m.Format < 1 {
		return metadata{}, nil //nolint:nilerr // it may be any text
	}
	return m, nil
}

// sourceID is the id under which outputs store their positions.
func (m metadata) sourceID() string { return m.Topic + m.Generation }

func (in *input) checkpointOf(commit kadm.OffsetResponse, m metadata) continuity.Checkpoint {
	source := message.Source{Name: commit.Topic, ID: m.sourceID(), Partition: commit.Partition}
	return continuity.Checkpoint{Key: dedup.Key{Group: in.group, Source: source}, Offset: commit.At, Outputs: m.Outputs}
}

// text encodes the metadata. If it is too large, it leaves out the last outputs and returns how many.
func (m metadata) text() (text string, omitted int) {
	for m.Format = metadataFormat; ; omitted++ {
		data, _ := json.Marshal(m) // it holds only strings and numbers
		if len(data) <= maxMetadata {
			return string(data), omitted
		}
		m.Outputs = m.Outputs[:len(m.Outputs)-1]
	}
}
