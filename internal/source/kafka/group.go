package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

// maxConcurrentLookups is how many partitions are compared with their logs at a time.
const maxConcurrentLookups = 16

func (in *input) groupOpts() []kgo.Opt {
	return []kgo.Opt{
		// Otherwise a poll's records could enter the window after their partition was revoked.
		kgo.BlockRebalanceOnPoll(),
		// The group uses the first assignor that all members support. The last three are Java's and librdkafka's defaults.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer()),
		kgo.AdjustFetchOffsetsFn(in.adjustOffsets),
		kgo.OnPartitionsAssigned(in.onAssigned),
		kgo.OnPartitionsRevoked(in.onRevoked),
		kgo.OnPartitionsLost(in.onLost),
		kgo.DisableAutoCommit(),
		kgo.WithHooks(&in.connections),
	}
}

// connectionCounter counts the connections made to brokers. A new connection may lead to a restored cluster.
type connectionCounter struct{ atomic.Int64 }

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (c *connectionCounter) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		c.Add(1)
	}
}

type offsets = map[string]map[int32]kgo.Offset

// adjustOffsets checks that the destinations end where the newly assigned partitions resume, and rewinds a partition if not.
func (in *input) adjustOffsets(ctx context.Context, given offsets) (offsets, error) {
	select {
	case <-in.connected:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	partitions := map[string][]int32{}
	for topic, ids := range given {
		partitions[topic] = slices.Sorted(maps.Keys(ids))
	}
	in.onLost(ctx, in.client.Client, partitions) // after a restart, a poll may have left records

	var decided []*resumePlan
	var stop continuity.StopError
	connections, loop := in.connections.Load(), retry.NewLoop(in.res)
	var err error
	for len(given) > 0 {
		err = in.outputs.Check(ctx, in.group, func(destinations continuity.Destinations) (err error) {
			decided, err = in.planResumes(ctx, partitions, destinations)
			return err
		})
		if err == nil || errors.As(err, &stop) || ctx.Err() != nil || in.ctx.Err() != nil || loop.Wait(ctx, "", err) != nil {
			break
		}
	}
	if in.ctx.Err() != nil {
		loop.Close()
	} else {
		loop.Reset()
	}
	if stop.Err != nil {
		in.stop(stop)
	} else if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil { // the input has stopped, or is closing
		return offsets{}, nil //nolint:nilerr // with an error the client would join again
	}

	for _, r := range decided {
		if in.resume(r, connections); r.moved {
			given[r.source.Name][r.source.Partition] = kgo.NewOffset().At(r.offset).WithEpoch(-1)
		}
	}
	_ = in.commit(ctx) // without a commit, start_offset: latest would move at each restart; the next commit retries
	for topic, ids := range partitions {
		in.log.Infof("Reading topic %s, partitions %v", topic, ids)
	}
	return given, nil
}

func (in *input) planResumes(ctx context.Context, partitions map[string][]int32, destinations continuity.Destinations) (all []*resumePlan, err error) {
	commits, err := in.fetchCommits(ctx)
	if err != nil {
		return nil, err
	}
	for _, commit := range commits.Sorted() {
		meta, _ := parseMetadata(commit.Metadata) // its partition's owner reports an error
		destinations.Adopt(in.checkpointOf(commit, meta))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentLookups)
	for topic, ids := range partitions {
		logs, err := in.inspector.Logs(ctx, topic)
		for _, id := range ids {
			r := &resumePlan{input: in, log: logs[id], destinations: destinations, siblings: commits[topic], source: message.Source{Name: topic, Partition: id}}
			all = append(all, r)
			group.Go(func() error {
				commit := kadm.Offset{At: -1}
				if stored, ok := commits.Lookup(topic, id); ok && stored.Err == nil {
					commit = stored.Offset
				} else if ok {
					return fmt.Errorf("reading the offset of group %q in %v: %w", in.group, r.source, stored.Err)
				}
				failed := err
				if failed == nil && r.log == nil {
					failed = errors.New("the partition does not exist on the cluster")
				} else if failed == nil {
					failed = r.plan(ctx, commit)
				}
				if failed != nil && !errors.As(failed, new(continuity.StopError)) {
					return fmt.Errorf("finding where to resume %v: %w", r.source, in.explainFetch(failed))
				}
				return failed
			})
		}
	}
	return all, group.Wait()
}

func (in *input) fetchCommits(ctx context.Context) (kadm.OffsetResponses, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	commits, err := kadm.NewClient(in.client.Client).FetchOffsets(ctx, in.group)
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", in.group, kafka.Read.OnGroup(in.group, in.client.Explain(err)))
	}
	return commits, nil
}

// resume starts to own a partition, as planned.
func (in *input) resume(r *resumePlan, connections int64) {
	for _, warning := range r.warnings {
		in.log.Warn(warning)
	}
	if r.log.TopicID == (kafka.Topic{}).ID {
		in.noTopicIDs.Do(func() {
			in.log.Warn("The cluster has no topic ids, so deduplication relies on the group's committed offsets, and starts over if they are reset or expire")
		})
	}
	a := &assignment{source: r.source, meta: r.meta, resumed: r.before.Offset, fetched: r.before, connections: connections}
	a.monitor = in.outputs.Monitor(r.key(), r.destinations, r.outputStates, sync.OnceFunc(func() { go in.restart(a, false) }))
	in.mu.Lock()
	defer in.mu.Unlock()
	a.monitor.Acknowledge(r.before)
	in.next[a.partition()], in.destinations = r.offset, r.destinations
	in.owned.Store(a.partition(), a)
}

// restart checks and reads the partitions of a's topic again, as after a rebalance, unless
// that has happened since a was assigned. With drain, messages in flight may finish first.
func (in *input) restart(a *assignment, drain bool) {
	in.restartMu.Lock()
	defer in.restartMu.Unlock()
	if in.owned.of(a.partition()) == a && in.ctx.Err() == nil {
		in.restartTopic(a.source.Name, drain)
	}
}

func (in *input) restartTopic(topic string, drain bool) {
	ours := map[string][]int32{}
	for _, a := range in.owned.list() {
		if a.source.Name == topic {
			ours[topic] = append(ours[topic], a.source.Partition)
		}
	}
	if drain {
		in.drain(ours)
	}
	in.release(in.ctx, ours)
	in.client.PurgeTopicsFromConsuming(topic)
	in.client.AddConsumeTopics(topic)
	in.client.ForceMetadataRefresh() // a pattern finds the topic again only after a refresh
}

func matching(partitions map[string][]int32) func(message.Source) bool {
	return func(s message.Source) bool { return slices.Contains(partitions[s.Name], s.Partition) }
}

// onRevoked lets messages in flight finish and commits them, so that the partitions' next owner neither duplicates nor overtakes them.
func (in *input) onRevoked(ctx context.Context, _ *kgo.Client, partitions map[string][]int32) {
	<-in.opened
	in.joining.Store(true)
	if len(partitions) == 0 { // a cooperative member is about to join again
		in.drainForOtherClients(ctx)
	}
	in.drain(partitions)
	in.release(ctx, partitions)
}

func (in *input) drain(partitions map[string][]int32) {
	if in.drained(partitions) {
		return
	}
	for topic, ids := range partitions {
		in.log.Warnf("Giving up topic %s, partitions %v, with messages in flight; the next owner will read those again", topic, ids)
	}
}

// drained stops partitions from sending, and reports whether what they had in flight finished in time.
func (in *input) drained(partitions map[string][]int32) bool {
	for timeUp := time.After(in.drainTimeout); ; {
		changed := in.window.Changed()
		if in.window.Drain(matching(partitions)) {
			return true
		}
		select {
		case <-changed:
		case <-timeUp:
			return false
		}
	}
}

// release commits the partitions' offsets and gives them up.
func (in *input) release(ctx context.Context, partitions map[string][]int32) {
	in.window.Drop(matching(partitions))
	if in.ctx.Err() == nil { // otherwise leave has committed them
		if err := in.commit(ctx); err != nil {
			in.log.Warnf("Some messages will be read again, because a commit failed during a rebalance: %v", err)
		}
	}
	in.onLost(ctx, in.client.Client, partitions)
}

func (in *input) onLost(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
	in.commitMu.Lock() // a commit in flight must not outlive this assignment
	for _, a := range in.owned.list() {
		if matching(partitions)(a.source) {
			in.owned.Delete(a.partition())
			a.monitor.Close()
		}
	}
	in.commitMu.Unlock()
	in.pauseMu.Lock()
	in.window.Drop(matching(partitions))
	client.ResumeFetchPartitions(partitions)
	in.pauseMu.Unlock()
	in.endRetries(matching(partitions), (*retry.Loop).Reset)
}

// leave commits, leaves the group and closes the client.
func (in *input) leave() {
	if in.group != "" {
		in.restartMu.Lock()
		defer in.restartMu.Unlock()
		if err := in.commit(context.Background()); err != nil {
			in.commitHealth.Set("", fmt.Errorf("the last commit failed, so some messages will be read again: %w", in.client.Explain(err)))
		}
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		in.saveProgress(ctx)
		in.auditOutputs(ctx, true)
		ctx, cancel = context.WithTimeout(context.Background(), commitTimeout)
		defer cancel()
		_ = in.client.LeaveGroupContext(ctx) // on failure the group waits for session_timeout
	}
	in.client.Abort()
}
