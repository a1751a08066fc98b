package kafka

import (
	"context"

	"github.com/foz-stream/foz/internal/delivery/dedup"
)

// progress returns the group's committed offsets, including other members', or nil.
func (in *input) progress(ctx context.Context) map[dedup.Key]int64 {
	in.progressMu.Lock()
	defer in.progressMu.Unlock()
	if in.closed {
		return in.finalOffsets
	}
	return in.fetchProgress(ctx)
}

// saveProgress keeps the final offsets for the outputs, which close after the input.
func (in *input) saveProgress(ctx context.Context) {
	in.progressMu.Lock()
	defer in.progressMu.Unlock()
	in.closed = true
	select {
	case <-in.stopped: // the outputs must keep their positions, so that the next start finds the gap
	default:
		if dedup.ProgressOf(in.res).Wanted() {
			in.finalOffsets = in.fetchProgress(ctx)
		}
	}
}

func (in *input) fetchProgress(ctx context.Context) map[dedup.Key]int64 {
	select {
	case <-in.connected:
	default:
		return nil
	}
	offsets, err := in.fetchCommits(ctx)
	if err != nil {
		return nil
	}
	topics, err := in.client.Topics(ctx, in.topics, false)
	if err != nil {
		return nil
	}
	committed := map[dedup.Key]int64{}
	for _, topic := range topics {
		for _, o := range offsets[topic.Name] {
			source := sourceOf(topic.Name, topic.ID)
			if meta, _ := parseMetadata(o.Metadata); meta.Format > 0 {
				source.ID = meta.sourceID()
			}
			if source.Partition = o.Partition; o.Err == nil {
				committed[dedup.Key{Group: in.group, Source: source}] = o.At
			}
		}
	}
	return committed
}
