package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/delivery/inflight"
	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

func (in *input) reportAge() {
	age := in.res.Metrics().NewGauge(inflight.AgeMetric)
	for ok := true; ok; ok = retry.Sleep(in.ctx, time.Second) == nil {
		age.Set(in.window.Age(time.Now().UnixMilli()))
	}
}

// reportLag asks the brokers for end offsets, as a partition that is stuck isn't fetched.
func (in *input) reportLag() {
	gauge, reported := in.res.Metrics().NewGauge("foz_kafka_lag", "topic", "partition"), map[partition]int64{}
	for retry.Sleep(in.ctx, watchInterval) == nil {
		lags, err := in.lags()
		if err != nil {
			continue // watch reports it
		}
		for p := range reported {
			reported[p] = 0 // unless it is still ours; Benthos can't remove a series
		}
		maps.Copy(reported, lags)
		for p, lag := range reported {
			gauge.Set(lag, p.topic, strconv.Itoa(int(p.id)))
		}
	}
}

// Status implements [operator.Input].
func (in *input) Status() operator.InputStatus {
	status := operator.InputStatus{
		Component: engine.Name(in.res), Source: "Kafka", Messages: in.window.Acknowledged(), LagSeconds: float64(in.window.Age(time.Now().UnixMilli())) / 1000,
	}
	if in.group != "" {
		status.Source = "consumer group " + in.group
	}
	select {
	case <-in.connected:
	default:
		return status
	}
	lags, _ := in.lags() // what is stuck says why
	for p, lag := range lags {
		status.Partitions = append(status.Partitions, operator.PartitionLag{Topic: p.topic, Partition: p.id, Lag: lag})
	}
	slices.SortFunc(status.Partitions, func(a, b operator.PartitionLag) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	status.Reading = len(lags) > 0 && !in.hasStopped()
	return status
}

// lags returns the number of offsets from each assigned partition's first unacknowledged record to its end.
func (in *input) lags() (map[partition]int64, error) {
	done, ours := map[partition]int64{}, kadm.TopicsSet{}
	in.mu.Lock()
	for p, next := range in.next {
		if in.group == "" || in.owned.of(p) != nil {
			done[p] = next
			ours.Add(p.topic, p.id)
		}
	}
	in.mu.Unlock()
	for _, a := range in.owned.list() {
		ours.Add(a.source.Name, a.source.Partition)
	}
	for source, e := range in.window.Oldest() {
		done[partition{source.Name, source.Partition}] = e.Offset
	}
	if len(ours) == 0 {
		return nil, nil
	}

	ctx, cancel := context.WithTimeout(in.ctx, watchInterval)
	defer cancel()
	admin := kadm.NewClient(in.client.Client)
	starts, err := admin.ListStartOffsets(ctx, ours.Topics()...)
	if err != nil {
		return nil, err
	}
	ends, err := admin.ListEndOffsets(ctx, ours.Topics()...)
	lags := map[partition]int64{}
	ours.Each(func(topic string, id int32) {
		if end, ok := ends.Lookup(topic, id); ok && end.Err == nil {
			lags[partition{topic, id}] = max(end.Offset-max(done[partition{topic, id}], starts[topic][id].Offset), 0)
		}
	})
	return lags, err
}
