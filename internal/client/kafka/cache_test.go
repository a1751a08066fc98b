package kafka

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const missing = "<missing>"

// cacheOn stands for a process of its own, as caches share nothing.
func cacheOn(t *testing.T, k *rig.Kafka, topic string) *Cache {
	c := NewCache(service.MockResources(), Connection{brokers: []string{k.Address}}, topic, rig.Patience)
	t.Cleanup(c.producer.Close)
	return c
}

func wantItem(t *testing.T, c *Cache, key, want string) {
	t.Helper()
	got, err := c.Get(t.Context(), key)
	if errors.Is(err, service.ErrKeyNotFound) {
		got, err = []byte(missing), nil
	}
	if err != nil || string(got) != want {
		t.Fatalf("%q is %.40q, %v; want %.40q", key, got, err, want)
	}
}

func wantFailure(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || errors.Is(err, service.ErrKeyNotFound) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want a failure with %q", err, text)
	}
}

// fill writes records of another key.
func fill(k *rig.Kafka, topic string, n int) {
	var records []*kgo.Record
	for range n {
		records = append(records, rig.Record("other", "x"))
	}
	k.Produce(topic, records...)
}

func TestCacheSeesWhatAnotherWrote(t *testing.T) {
	t.Parallel()
	k, topic, ctx := rig.NewKafka(t), rig.Name("cache"), t.Context()
	a, b := cacheOn(t, k, topic), cacheOn(t, k, topic)
	wantItem(t, b, "k", missing)
	for _, value := range [][]byte{[]byte("1"), nil, bytes.Repeat([]byte{0, 0xff}, 400_000)} {
		for _, key := range []string{"k", ""} {
			rig.Check(t, a.Set(ctx, key, value, nil))
			wantItem(t, b, key, string(value))
		}
	}
	wantFailure(t, a.Set(ctx, "k", make([]byte, 2<<20), nil), "MESSAGE_TOO_LARGE")
	rig.Check(t, b.Delete(ctx, "k"))
	wantItem(t, a, "k", missing)

	rig.Check(t, a.Set(ctx, "old", []byte("1"), new(time.Hour)))
	fill(k, topic, 300)
	_, err := k.Admin.UpdatePartitions(ctx, 5, topic)
	rig.Check(t, err)
	wantItem(t, cacheOn(t, k, topic), "old", "1")
	rig.Check(t, a.Set(ctx, "old", []byte("2"), new(-time.Second)))
	wantItem(t, b, "old", missing)
}

func TestCacheAddsAKeyOnce(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	c := cacheOn(t, k, rig.Name("cache"))
	errs := make([]error, 4)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = c.Add(t.Context(), "k", fmt.Append(nil, i), nil) })
	}
	all.Wait()
	for i, err := range errs {
		if !errors.Is(err, service.ErrKeyAlreadyExists) {
			wantItem(t, c, "k", fmt.Sprint(i))
		}
	}
	if n := k.Count(c.topic); n != 1 {
		t.Fatalf("%d records were written: %v", n, errs)
	}
}

func TestCacheRefusesATopicThatDeletes(t *testing.T) {
	t.Parallel()
	k := rig.NewKafka(t)
	for _, policy := range []string{"delete", "compact,delete"} {
		c := cacheOn(t, k, rig.Name("cache"))
		_, err := k.Admin.CreateTopic(t.Context(), 1, -1, map[string]*string{cleanupPolicy: &policy}, c.topic)
		rig.Check(t, err)
		command := "--entity-name " + c.topic + " --add-config cleanup.policy=compact"
		_, err = c.Get(t.Context(), "k")
		wantFailure(t, err, command)
		wantFailure(t, c.Set(t.Context(), "k", nil, nil), command)
	}
}

func TestCacheNeverTakesAFailureForAMissingKey(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	c := cacheOn(t, k, "cache")
	rig.Check(t, c.Set(t.Context(), "k", []byte("1"), nil))
	fill(k, c.topic, 40)
	fromStart := func(r kmsg.Request) bool { return r.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset == 0 }
	for _, f := range []struct {
		request kmsg.Key
		when    func(kmsg.Request) bool
		want    string
	}{
		{kmsg.Metadata, nil, "needs the Read, Write and DescribeConfigs permissions"},
		{kmsg.DescribeConfigs, nil, "needs the DescribeConfigs permission"},
		{kmsg.ListOffsets, nil, "TOPIC_AUTHORIZATION_FAILED"},
		{kmsg.Fetch, fromStart, "reading offset 0: this Kafka user needs the Read permission"},
	} {
		fault := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{f.request}, When: f.when, Err: kerr.TopicAuthorizationFailed, Count: -1})
		_, err := c.Get(t.Context(), "k")
		wantFailure(t, err, f.want)
		wantFailure(t, c.Add(t.Context(), "k", nil, nil), f.want)
		fault.Remove()
	}

	// What passes is waited out: an election, and an answer with nothing in it.
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition})
	k.Fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) { return r.ResponseKind(), nil, fromStart(r) })
	wantItem(t, c, "k", "1")

	k.Fake.Close()
	c.timeout = time.Second
	_, err := c.Get(t.Context(), "k")
	wantFailure(t, err, k.Address)
	wantFailure(t, c.Set(t.Context(), "k", nil, nil), k.Address)
}

func TestCacheFindsAKeyThatCompactionMovesDuringTheRead(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	for _, first := range []string{"stays", "k"} { // if the first record goes, so does the start of the log
		c := cacheOn(t, k, rig.Name("cache"))
		rig.Check(t, c.Set(t.Context(), first, nil, nil))
		rig.Check(t, c.Set(t.Context(), "k", []byte("old"), nil))
		fill(k, c.topic, 3)
		k.Fake.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			k.Fake.DropControl()
			k.Fake.SleepControl(func() {
				for _, key := range []string{"a", "b", "c"} { // more than one fetch brings
					noise := make([]byte, fetchBytes/2)
					_, _ = rand.Read(noise) // never fails
					k.Produce(c.topic, rig.Record(key, string(noise)))
				}
				k.Produce(c.topic, rig.Record("k", "new"))
				fill(k, c.topic, 1) // the last batch is never compacted
				k.Fake.Compact()
			})
			return nil, nil, false
		})
		wantItem(t, c, "k", "new")
		wantItem(t, c, "none", missing)
	}
}

func TestCacheWritesWaitForAllReplicas(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	c := cacheOn(t, k, "cache")
	var acks atomic.Int32
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: 2, When: func(r kmsg.Request) bool {
		acks.Store(int32(r.(*kmsg.ProduceRequest).Acks))
		return true
	}})
	wantFailure(t, c.Set(t.Context(), "k", []byte("1"), nil), "TOPIC_AUTHORIZATION_FAILED")
	wantFailure(t, c.Delete(t.Context(), "k"), "TOPIC_AUTHORIZATION_FAILED")
	if acks.Load() != -1 {
		t.Fatalf("acks is %d", acks.Load())
	}
	rig.Check(t, c.Set(t.Context(), "k", []byte("2"), nil))
	wantItem(t, c, "k", "2")

	rig.Check(t, k.Fake.DeleteTopic(c.topic))
	rig.Check(t, c.Set(t.Context(), "k", []byte("3"), nil))
	wantItem(t, c, "k", "3") // so the topic is compacted again
}
