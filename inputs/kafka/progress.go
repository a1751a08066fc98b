package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/internal/fence"
)

// progress gives the group's committed offsets, those of other members too, or nil.
func (in *input) progress(ctx context.Context) map[fence.Key]int64 {
	in.progressMu.Lock()
	defer in.progressMu.Unlock()
	if in.left {
		return in.last
	}
	return in.askProgress(ctx)
}

// keepProgress is for outputs, which close after the input.
func (in *input) keepProgress(ctx context.Context) {
	in.progressMu.Lock()
	defer in.progressMu.Unlock()
	if in.left = true; fence.ProgressOf(in.res).Wanted() {
		in.last = in.askProgress(ctx)
	}
}

func (in *input) askProgress(ctx context.Context) map[fence.Key]int64 {
	select {
	case <-in.connected:
	default:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitWithin)
	defer cancel()
	offsets, err := kadm.NewClient(in.client.Client).FetchOffsets(ctx, in.group)
	if err != nil {
		return nil
	}
	topics, err := in.client.Topics(ctx, in.topics, false)
	if err != nil {
		return nil
	}
	committed := map[fence.Key]int64{}
	for _, topic := range topics {
		source := sourceOf(topic.Name, topic.ID)
		for _, o := range offsets[topic.Name] {
			if source.Partition = o.Partition; o.Err == nil {
				committed[fence.Key{Reader: in.group, Source: source}] = o.At
			}
		}
	}
	return committed
}
