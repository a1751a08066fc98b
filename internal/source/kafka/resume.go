package kafka

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// resumePlan decides where one partition of the group resumes. It has no side effects.
type resumePlan struct {
	*input
	log          *kafka.Log
	destinations continuity.Destinations
	source       message.Source
	meta         metadata

	// siblings are the group's commits in all of the topic's partitions.
	siblings map[int32]kadm.OffsetResponse

	// offset is where to start.
	offset int64
	// moved is set if that differs from the group's committed offset.
	moved bool
	// before is the record before offset, as far as it is known.
	before       message.Position
	outputStates []continuity.OutputState
	warnings     []string
}

func (r *resumePlan) key() dedup.Key { return dedup.Key{Group: r.group, Source: r.source} }

func (r *resumePlan) warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// stopOrSkip returns the error that stops the input at a gap, or only warns under on_gap: skip.
func (r *resumePlan) stopOrSkip(cause, remedy string) error {
	if r.skipGaps {
		r.warnf("Skipped a gap in %v: %s", r.source, cause)
		return nil
	}
	return gapError(r.source, cause, remedy)
}

func gapError(source message.Source, cause, remedy string) error {
	return continuity.StopAtGap(source, cause+"; "+remedy)
}

const (
	remedyRemoved  = "to continue without those records, set on_gap: skip or reset the group's offset"
	remedyDiverged = "to continue although the destination has records that the topic lacks, start once with on_gap: skip"
	// Resetting the offsets clears their metadata.
	remedyMismatch = "give each pipeline its own consumer_group, or rewind this group to fill the new destination; to continue from here, start once with on_gap: skip"
)

// plan takes the group's committed offset, which is negative if there is none.
func (r *resumePlan) plan(ctx context.Context, commit kadm.Offset) (err error) {
	if err := r.log.LoadOffsets(ctx); err != nil {
		return err
	}
	if r.meta, err = parseMetadata(commit.Metadata); err != nil {
		return fmt.Errorf("reading the committed offset of group %q: %w", r.group, err)
	}
	r.offset = max(commit.At, -1)
	r.before = message.Position{Epoch: int64(commit.LeaderEpoch), Offset: r.offset - 1, Checksum: r.meta.Checksum}
	r.checkTopicID()
	if err := r.checkDivergence(ctx); err != nil {
		return err
	}
	if r.offset < 0 {
		if err := r.startWithoutCommit(ctx); err != nil {
			return err
		}
	}
	if err := r.checkDestinations(); err != nil {
		return err
	}
	if r.moved || r.before.Checksum == 0 {
		r.before = message.Position{Epoch: -1, Offset: r.offset - 1}
		record, err := r.log.At(ctx, r.before.Offset)
		if err != nil {
			return err
		} else if record != nil {
			r.before = positionOf(r.source, record)
		}
	}
	r.before.Source = r.source
	return nil
}

// checkTopicID discards a commit that was made for an earlier topic of the same name. Brokers before Kafka 4.2 keep such commits.
func (r *resumePlan) checkTopicID() {
	id := sourceOf(r.source.Name, r.log.TopicID).ID
	if r.meta.Topic != "" && id != "" && r.meta.Topic != id {
		r.warnf("Topic %s was re-created since the group committed offset %d of partition %d; reading the new one from its start", r.source.Name, r.offset, r.source.Partition)
		r.meta = metadata{}
		r.moveTo(r.log.Start)
	}
	if r.meta.Format == 0 {
		r.meta.Topic, r.meta.Generation, r.meta.Latest = id, r.lastGeneration(id), r.partitionsStartedAtEnd(id)
	}
	if r.source.ID = r.meta.sourceID(); r.source.ID == "" {
		r.newGeneration()
	}
}

// lastGeneration finds the partition's latest generation in the destinations, for when no commit records it.
func (r *resumePlan) lastGeneration(topicID string) (last string) {
	for _, c := range r.destinations.States {
		for _, key := range c.Keys() {
			log, ours := strings.CutPrefix(key.Source.ID, topicID)
			if ours && topicID != "" && key.Source.Partition == r.source.Partition {
				last = max(last, log)
			}
		}
	}
	return last
}

// partitionsStartedAtEnd returns how many of the topic's partitions start_offset: latest applies to. That
// setting is only for a group's first start: partitions and topics created later are read from their beginning.
func (r *resumePlan) partitionsStartedAtEnd(topicID string) int {
	for _, commit := range r.siblings {
		if meta, _ := parseMetadata(commit.Metadata); meta.Format > 0 { // its own partition reports an error
			if meta.Topic != topicID {
				return 0
			}
			return meta.Latest
		}
	}
	readBefore := slices.ContainsFunc(r.destinations.States, func(c continuity.Contents) bool {
		return slices.ContainsFunc(c.Keys(), func(key dedup.Key) bool { return key.Source.Name == r.source.Name })
	})
	if before := r.atStart[r.source.Name]; r.latest && !readBefore && before.ID == r.log.TopicID {
		return before.Partitions
	}
	return 0
}

// newGeneration gives the partition a new source id, for which no output has a stored offset. The id sorts after the earlier ones.
func (r *resumePlan) newGeneration() {
	r.meta.Generation = "~" + strconv.FormatInt(time.Now().UnixMilli(), 36) + strings.ToLower(rand.Text()[:6])
	r.source.ID = r.meta.sourceID()
	r.meta.Outputs = slices.Clone(r.meta.Outputs)
	for i := range r.meta.Outputs {
		r.meta.Outputs[i].Set(continuity.Held{})
	}
}

func (r *resumePlan) moveTo(offset int64) { r.offset, r.moved = offset, true }

// checkDivergence detects a log that no longer has the records that were read from it.
func (r *resumePlan) checkDivergence(ctx context.Context) error {
	type witness struct {
		who string
		message.Position
	}
	short, err := r.log.EndsBefore(ctx, r.offset)
	if err != nil {
		return err
	}
	if r.meta.Format == 0 && short {
		if err := r.stopOrSkip(fmt.Sprintf("the next offset is %d, but the log ends at %d", r.offset, r.log.End), remedyRemoved); err != nil {
			return err
		}
		r.moveTo(r.log.Start)
	}
	var witnesses []witness
	if r.meta.Format > 0 && r.offset > 0 {
		witnesses = append(witnesses, witness{"the group has read", r.before})
	}
	for _, c := range r.destinations.States {
		if last, ok := c.Last(r.key()); ok && !slices.ContainsFunc(witnesses, func(w witness) bool { return w.Offset == last.Offset && w.Checksum == last.Checksum }) {
			witnesses = append(witnesses, witness{c.Name + " has", last})
		}
	}
	for _, w := range witnesses {
		difference, err := divergence(ctx, r.log, w.Position)
		if err != nil {
			return err
		} else if difference == "" {
			continue
		}
		cause := fmt.Sprintf("%s up to offset %d, but %s, as when a cluster is restored, or loses records in an unclean leader election", w.who, w.Offset, difference)
		if err := r.stopOrSkip(cause, remedyDiverged); err != nil {
			return err
		}
		if r.newGeneration(); w.Offset < r.offset { // the offset at which they diverge is not known
			r.moveTo(r.log.Start)
		}
		r.warnf("All of %v from offset %d is read as new, so an append-only output may get duplicates", r.source, max(r.offset, r.log.Start))
		break
	}
	return nil
}

// divergence describes how a log differs from one that had this record, or returns "". The log's offsets must be loaded.
func divergence(ctx context.Context, log *kafka.Log, had message.Position) (string, error) {
	if short, err := log.EndsBefore(ctx, had.Offset+1); err != nil {
		return "", err
	} else if short {
		return fmt.Sprintf("the log ends at %d", log.End), nil
	}
	record, err := log.At(ctx, had.Offset)
	if record == nil {
		return "", err
	}
	now := positionOf(had.Source, record)
	if had.Checksum != 0 && had.Checksum != now.Checksum || had.Checksum == 0 && had.Epoch >= 0 && now.Epoch > had.Epoch {
		return "the log now has another record there", nil
	}
	return "", nil
}

// startWithoutCommit handles a new group, and one whose offsets have expired. Even the start of an empty
// partition is committed, so that Foz notices records that are produced and removed during an outage.
func (r *resumePlan) startWithoutCommit(ctx context.Context) error {
	known := false
	for _, c := range r.destinations.States {
		end, ok := c.End(r.key())
		if known = known || ok; !ok || !c.IsTable() {
			continue
		}
		if end.Next() < r.log.Start {
			cause := fmt.Sprintf("the group has no offset, as when it has expired, and offsets %d to %d were removed before %s received them", end.Next(), r.log.Start-1, c.Name)
			if err := r.stopOrSkip(cause, remedyRemoved); err != nil {
				return err
			}
		} else if c.Sole { // another output might not have got as far
			r.warnf("The group has no offset in %v, so it resumes at %d, where %s ends", r.source, end.Next(), c.Name)
			r.moveTo(max(end.Offset, r.log.Start))
			return nil
		}
	}
	if r.latest && !known && int(r.source.Partition) < r.meta.Latest {
		end, err := r.log.StableEnd(ctx)
		r.moveTo(end)
		return err
	}
	r.moveTo(r.log.Start)
	return nil
}

// checkDestinations rewinds for a destination that lacks records that were acknowledged.
func (r *resumePlan) checkDestinations() error {
	start := r.offset
	result := continuity.Reconcile(continuity.Checkpoint{Key: r.key(), Offset: start, Outputs: r.meta.Outputs}, r.destinations)
	if result.Mismatch != nil {
		if err := r.stopOrSkip(fmt.Sprintf("consumer group %q %v", r.group, result.Mismatch), remedyMismatch); err != nil {
			return err
		}
	}
	for _, name := range result.Added {
		r.warnf("In %v, %s is new, and gets no records from before offset %d", r.source, name, start)
	}
	for _, gap := range result.Gaps {
		if gap.From.Offset >= start {
			continue // those records will be read anyway
		}
		if gone := min(r.log.Start, start); gap.From.Next() < gone {
			cause := fmt.Sprintf("%s %s, and offsets %d to %d, which it needs, have been removed", gap.Output, gap.Cause, gap.From.Next(), gone-1)
			if err := r.stopOrSkip(cause, remedyRemoved); err != nil {
				return err
			}
		}
		if back := max(gap.From.Offset, r.log.Start); back < r.offset {
			r.warnf("Going back in %v from offset %d to %d: %s %s. Outputs other than tables will get duplicates of these records", r.source, start, back, gap.Output, gap.Cause)
			r.moveTo(back)
		}
	}
	r.outputStates = result.Outputs
	for i := range r.outputStates {
		r.outputStates[i].From = min(r.outputStates[i].From, r.offset)
	}
	return nil
}
