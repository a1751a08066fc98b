package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

// auditTimeout bounds one check of the destinations, or of the partitions' logs.
const auditTimeout = 30 * time.Second

// audit runs in the background. It detects what no write would reveal: a destination that is restored
// while the topic is idle, and another member of the group that writes to a different destination.
func (in *input) audit() {
	slot := health.NewSlot(in.res)
	defer slot.Abandon()
	for retry.Sleep(in.ctx, watchInterval) == nil {
		if len(in.owned.list()) == 0 {
			slot.Clear()
			continue
		}
		ctx, cancel := context.WithTimeout(in.ctx, auditTimeout)
		commits, err := in.fetchCommits(ctx) // first, so that the destinations are at least as new as these commits
		destinations, fresh := in.auditOutputs(ctx, false)
		cancel()
		if err != nil || in.skipGaps {
			continue // watch reports it
		}
		if err := in.checkOtherMembers(commits, destinations, fresh); err != nil {
			slot.Set("", err)
		} else {
			slot.Clear()
		}
	}
}

func (in *input) auditOutputs(ctx context.Context, last bool) (now continuity.Destinations, fresh bool) {
	in.mu.Lock()
	before := in.destinations
	in.mu.Unlock()
	return in.outputs.Audit(ctx, in.group, before, last)
}

// checkOtherMembers compares the destinations with the commits of the partitions that other members read.
func (in *input) checkOtherMembers(commits kadm.OffsetResponses, destinations continuity.Destinations, fresh bool) error {
	topics := map[string]string{}
	for _, a := range in.owned.list() {
		topics[a.source.Name] = a.meta.Topic
	}
	for _, commit := range commits.Sorted() {
		meta, err := parseMetadata(commit.Metadata)
		if id, ours := topics[commit.Topic]; err != nil || !ours || id != meta.Topic || in.owned.of(partition{commit.Topic, commit.Partition}) != nil {
			continue
		}
		checkpoint := in.checkpointOf(commit, meta)
		result := continuity.Reconcile(checkpoint, destinations)
		cause := result.Mismatch
		if cause == nil && fresh && len(result.Gaps) > 0 {
			cause = fmt.Errorf("%s lacks records that this member has committed", result.Gaps[0].Output)
		}
		if cause != nil {
			return fmt.Errorf("another member of consumer group %q reads %v, and %w: if that member is another pipeline, give each its own consumer_group", in.group, checkpoint.Key.Source, cause)
		}
	}
	return nil
}

// checkReconnected compares each partition with the last record fetched from it, if the client has reconnected
// since. A cluster that was restored in the meantime serves different records at the same offsets.
func (in *input) checkReconnected(fetches kgo.Fetches) {
	connections := in.connections.Load()
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		var due []*assignment
		for _, p := range topic.Partitions {
			a := in.owned.of(partition{topic.Topic, p.Partition})
			if a != nil && len(p.Records) > 0 && a.connections != connections {
				if a.connections = connections; a.fetched.Offset >= 0 {
					due = append(due, a)
				}
			}
		}
		if len(due) == 0 {
			return
		}
		ctx, cancel := context.WithTimeout(in.ctx, auditTimeout)
		defer cancel()
		var same bool
		_ = retry.Do(ctx, in.res, "", func(ctx context.Context) (err error) { // on failure, the restart does the comparison
			same, err = in.sameLogs(ctx, topic.Topic, due)
			return err
		})
		if !same {
			in.log.Warnf("Topic %s may have lost records that were already read; comparing it with the destinations", topic.Topic)
			in.restart(due[0], true)
		}
	})
}

func (in *input) sameLogs(ctx context.Context, topic string, due []*assignment) (bool, error) {
	logs, err := in.inspector.Logs(ctx, topic)
	if err != nil {
		return false, err
	}
	differences := make([]string, len(due))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentLookups)
	for i, a := range due {
		group.Go(func() (err error) {
			log := logs[a.source.Partition]
			if log == nil {
				differences[i] = "the partition no longer exists"
			} else if err = log.LoadOffsets(ctx); err == nil {
				differences[i], err = divergence(ctx, log, a.fetched)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return false, fmt.Errorf("comparing topic %s with what was read before: %w", topic, err)
	}
	for _, difference := range differences {
		if difference != "" {
			return false, nil
		}
	}
	return true, nil
}
