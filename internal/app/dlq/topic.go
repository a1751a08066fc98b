package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/delivery/letter"
	"github.com/foz-stream/foz/internal/model/message"
)

// A topic's letters are settled by the commits of a consumer group that has no members. A commit is at the
// first letter that is left, and its metadata has a format's version and the ranges of later offsets that are settled.
const (
	groupPrefix   = "foz-dlq-"
	settledFormat = "foz1"
	// maxMetadata is within the brokers' default limit.
	maxMetadata = 4000
)

// span is the offsets from one up to, but not including, another.
type span struct{ from, to int64 }

// spans are in order, and apart.
type spans []span

func (all spans) with(added ...span) (merged spans) {
	for _, s := range slices.SortedFunc(slices.Values(slices.Concat(all, added)), func(a, b span) int { return cmp.Compare(a.from, b.from) }) {
		if last := len(merged) - 1; last >= 0 && s.from <= merged[last].to {
			merged[last].to = max(merged[last].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

func (all spans) has(offset int64) bool {
	i, _ := slices.BinarySearchFunc(all, offset, func(s span, offset int64) int { return cmp.Compare(s.to, offset+1) })
	return i < len(all) && all[i].from <= offset
}

// commit takes spans of which the first starts at 0. Each other is written as its distance from the one before, and its length.
// Those that there is no room for are left out.
func (all spans) commit() (offset int64, metadata string) {
	text := []byte(settledFormat)
	for i := 1; i < len(all); i++ {
		if next := fmt.Appendf(text, " %d %d", all[i].from-all[i-1].to, all[i].to-all[i].from); len(next) <= maxMetadata {
			text = next
		} else {
			break
		}
	}
	return all[0].to, string(text)
}

func parseCommit(offset int64, metadata string) spans {
	all, words := spans{{0, max(offset, 0)}}, strings.Fields(metadata)
	for i := 1; i+1 < len(words) && words[0] == settledFormat; i += 2 {
		gap, _ := strconv.ParseUint(words[i], 10, 40)
		size, _ := strconv.ParseUint(words[i+1], 10, 40)
		if from := all[len(all)-1].to + int64(gap); gap > 0 && size > 0 {
			all = append(all, span{from, from + int64(size)})
		} else {
			break
		}
	}
	return all
}

type topic struct {
	name    string
	conn    kafka.Connection
	log     *service.Logger
	client  *kafka.Client
	settled map[int32]spans
	// owner is the pipeline's consumer group, or "". Each has a record of its own, as several may share the topic.
	owner string
}

func (t *topic) group() string { return groupPrefix + cmp.Or(t.owner, t.name) }

// recordID has a letter's offset, and those before it that have no letter.
type recordID struct {
	partition int32
	span
}

func (t *topic) String() string { return "topic " + t.name }

func (t *topic) each(ctx context.Context, each func(*Letter) error) (err error) {
	if t.client, err = t.conn.Open(t.log); err != nil {
		return err
	}
	logs, err := t.client.Logs(ctx, t.name)
	if err != nil || len(logs) == 0 {
		return err
	}
	commits, err := kadm.NewClient(t.client.Client).FetchOffsets(ctx, t.group())
	if err = errors.Join(err, commits.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("reading the offsets of consumer group %s, which records what has been replayed: %w", t.group(), t.client.Explain(err))
	}
	for _, log := range logs {
		if err := log.LoadOffsets(ctx); err != nil {
			return err
		}
	}
	t.settled = map[int32]spans{}
	for _, partition := range slices.Sorted(maps.Keys(logs)) {
		log, commit := logs[partition], commits[t.name][partition]
		if commit.At > log.End { // of an earlier topic with that name
			commit = kadm.OffsetResponse{}
		}
		settled := parseCommit(commit.At, commit.Metadata).with(span{0, log.Start})
		t.settled[partition] = settled
		next := settled[0].to
		_, err := log.Each(ctx, next, func(records []*kgo.Record) (err error) {
			for _, r := range records {
				if err == nil && r.Offset < log.End && !settled.has(r.Offset) {
					place := fmt.Sprintf("%v partition %d offset %d", t, partition, r.Offset)
					l := newLetter(t, recordID{partition, span{next, r.Offset + 1}}, place, partsOf(r), r.Timestamp)
					if t.owner != "" && l.ref.Source != "" && l.ref.Group != t.owner { // or it would take a range for ever
						t.settled[partition] = t.settled[partition].with(span{next, r.Offset + 1})
					}
					err = each(l)
				}
				next = r.Offset + 1
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// partsOf copies a record, which would otherwise keep its whole batch in memory.
func partsOf(r *kgo.Record) letter.Parts {
	parts := letter.Parts{Key: slices.Clone(r.Key), Value: slices.Clone(r.Value)}
	for _, h := range r.Headers {
		parts.Headers = append(parts.Headers, message.Header{Name: h.Key, Value: string(h.Value), Null: h.Value == nil})
	}
	return parts
}

func (t *topic) settle(ctx context.Context, letters []*Letter) error {
	added := map[int32][]span{}
	for _, l := range letters {
		id := l.id.(recordID)
		added[id.partition] = append(added[id.partition], id.span)
	}
	var offsets kadm.Offsets
	var full error
	for partition, more := range added {
		t.settled[partition] = t.settled[partition].with(more...)
		at, metadata := t.settled[partition].commit()
		if len(parseCommit(at, metadata)) < len(t.settled[partition]) {
			full = fmt.Errorf("partition %d has too many letters left between those that are done with, so some of the latter will be listed again: first fix those that are left", partition)
		}
		offsets.Add(kadm.Offset{Topic: t.name, Partition: partition, At: at, LeaderEpoch: -1, Metadata: metadata})
	}
	if err := kadm.NewClient(t.client.Client).CommitAllOffsets(ctx, t.group(), offsets); err != nil {
		return fmt.Errorf("committing to consumer group %s: %w", t.group(), t.client.Explain(err))
	}
	return full
}

func (t *topic) close() {
	if t.client != nil {
		t.client.Abort()
	}
}
