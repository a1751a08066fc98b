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

// auditWithin bounds one look at the destinations, or at the logs.
const auditWithin = 30 * time.Second

// audit finds what no write would: a destination that goes back while the topic is
// idle, and a member of the group that feeds another destination.
func (in *input) audit() {
	slot := health.NewSlot(in.res)
	defer slot.Abandon()
	for retry.Sleep(in.life, watchEvery) == nil {
		if len(in.owned.list()) == 0 {
			slot.Clear()
			continue
		}
		ctx, cancel := context.WithTimeout(in.life, auditWithin)
		commits, err := in.commits(ctx) // first, so that the destinations have all that these tell of
		found, fresh := in.auditOutputs(ctx, false)
		cancel()
		if err != nil || in.skipGaps {
			continue // watch reports it
		}
		if err := in.checkOthers(commits, found, fresh); err != nil {
			slot.Set("", err)
		} else {
			slot.Clear()
		}
	}
}

func (in *input) auditOutputs(ctx context.Context, last bool) (now continuity.Found, fresh bool) {
	in.mu.Lock()
	before := in.found
	in.mu.Unlock()
	return in.outputs.Audit(ctx, in.group, before, last)
}

// checkOthers judges the partitions of our topics that other members read.
func (in *input) checkOthers(commits kadm.OffsetResponses, found continuity.Found, fresh bool) error {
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
		verdict := continuity.Reconcile(checkpoint, found)
		cause := verdict.Foreign
		if cause == nil && fresh && len(verdict.Gaps) > 0 {
			cause = fmt.Errorf("%s lacks records that it has committed", verdict.Gaps[0].Output)
		}
		if cause != nil {
			return fmt.Errorf("another member of consumer group %q reads %v, and %w: if that member is another pipeline, give each its own consumer_group", in.group, checkpoint.Key.Source, cause)
		}
	}
	return nil
}

// checkReconnected compares logs with what was last taken from them, if a connection has been
// made since. A cluster that was restored meanwhile answers for the same offsets, with other records.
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
		ctx, cancel := context.WithTimeout(in.life, auditWithin)
		defer cancel()
		var same bool
		_ = retry.Do(ctx, in.res, "", func(ctx context.Context) (err error) { // the restart finds out otherwise
			same, err = in.sameLogs(ctx, topic.Topic, due)
			return err
		})
		if !same {
			in.log.Warnf("Topic %s may have lost records that were read, so it is compared with the destinations", topic.Topic)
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
	group.SetLimit(lookupsAtOnce)
	for i, a := range due {
		group.Go(func() (err error) {
			log := logs[a.source.Partition]
			if log == nil {
				differences[i] = "it is gone"
			} else if err = log.Locate(ctx); err == nil {
				differences[i], err = forked(ctx, log, a.fetched)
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
