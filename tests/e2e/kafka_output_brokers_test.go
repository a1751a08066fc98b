package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

// eventHubsLimit is the largest request that Event Hubs takes.
const eventHubsLimit = 1_046_528

// kafkaLimitRequests has the broker hang up on a larger write from now on, and counts those.
func kafkaLimitRequests(k *rig.Kafka, limit int) *atomic.Int64 {
	var cuts atomic.Int64
	k.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		if len(kmsg.NewRequestFormatter(kmsg.FormatterClientID("foz")).AppendRequest(nil, request, 0)) <= limit {
			return nil, nil, false
		}
		cuts.Add(1)
		return nil, errors.New("hang up"), true
	})
	return &cuts
}

func TestKafkaRequestsFitEventHubsByDefault(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	from, to := k.Topic(1), k.Topic(4)
	const n = 400
	records, noise := kafkaNumbered(0, n), kafkaNoise(10_000)
	for _, r := range records {
		r.Headers = rig.Record("", "", "noise", noise).Headers
	}
	k.Produce(from, records...)
	cuts := kafkaLimitRequests(k, eventHubsLimit)
	kafkaRun(t, k, kafkaInput(from), kafkaOutput(to, "compression: none", "batching: {count: 400, period: 2s}"))
	kafkaOnceInOrder(t, kafkaValues(k.Read(to, n)), n)
	if cuts.Load() > 0 {
		t.Errorf("%d requests were too large", cuts.Load())
	}
}

func TestKafkaBrokerThatHangsUpOnALargeRecord(t *testing.T) {
	t.Parallel()
	const limit = 20_000
	small, large := kafkaNoise(6000), kafkaNoise(30_000)
	setUp := func(t *testing.T) (k *rig.Kafka, from, to, connection string, cuts *atomic.Int64) {
		t.Parallel()
		k = rig.FakeKafka(t)
		from, to = k.Topic(1), k.Topic(1)
		k.Produce(from, kafkaTexts(small, small, small, small, large, "last")...)
		connection = fmt.Sprintf("kafka_connections: [{label: default, seed_brokers: [%q], max_request_bytes: %q}]\n", k.Address, strconv.Itoa(limit))
		return k, from, to, connection, kafkaLimitRequests(k, limit)
	}
	t.Run("the setting is named", func(t *testing.T) {
		k, from, to, _, _ := setUp(t)
		kafkaRun(t, k, kafkaInput(from), kafkaOutput(to, "timeout: 1s")).WaitReady(http.StatusServiceUnavailable, "closes the connection on a produce request", "set max_request_bytes")
	})
	t.Run("the output", func(t *testing.T) {
		k, from, to, connection, cuts := setUp(t)
		foz := rig.Run(t, connection+kafkaInput(from)+kafkaOutput(to, "on_error: dlq", "dlq: dead")+"output_resources: [{label: dead, drop: {}}]")
		kafkaEqual(t, kafkaValues(k.Read(to, 5)), small, small, small, small, "last")
		if foz.WaitLog("Dead-lettered", "offset 4", "max_request_bytes"); cuts.Load() > 0 {
			t.Errorf("%d requests were too large", cuts.Load())
		}
	})
	t.Run("dead letters", func(t *testing.T) {
		k, from, _, connection, cuts := setUp(t)
		refuse := rig.WriteFile(t, t.TempDir(), "refuse.go", `package main

import (
	"errors"

	"go.uber.org/zap"
)

func process(value, key string, headers map[string]string, log *zap.Logger) ([]ProcessResult, error) {
	return nil, errors.New("no good")
}
`)
		foz := rig.Run(t, connection+kafkaInput(from)+fmt.Sprintf("pipeline: {processors: [{go_function: {file: %q, on_error: dlq, max_retries: 0}}]}\noutput: {drop: {}}", refuse))
		foz.WaitReady(http.StatusServiceUnavailable, "offset 4", "a dead letter of", "max_request_bytes")
		if kafkaEqual(t, kafkaValues(k.Read(from+"-dlq", 4)), small, small, small, small); cuts.Load() > 0 {
			t.Errorf("%d requests were too large", cuts.Load())
		}
	})
	t.Run("the cache", func(t *testing.T) {
		_, from, _, connection, cuts := setUp(t)
		foz := rig.Run(t, connection+kafkaInput(from)+`cache_resources: [{label: kept, kafka_franz: {topic: items}}]
pipeline: {processors: [cache: {resource: kept, key: k, operator: set, value: '${! content() }'}, mapping: 'root = "%d: %s".format(@kafka_offset, error().or("stored"))']}
output: {stdout: {}}`)
		foz.WaitLog("4: ", "MESSAGE_TOO_LARGE")
		if foz.WaitLog("5: stored"); cuts.Load() > 0 {
			t.Errorf("%d requests were too large", cuts.Load())
		}
	})
}

// A broker that creates a topic answers before it has: under KRaft, and under ZooKeeper.
func TestKafkaFirstCallerOfANewTopicIsServed(t *testing.T) {
	t.Parallel()
	for _, notYet := range []*kerr.Error{kerr.UnknownTopicOrPartition, kerr.LeaderNotAvailable} {
		t.Run(notYet.Message, func(t *testing.T) {
			t.Parallel()
			k := rig.FakeKafka(t, kfake.AllowAutoTopicCreation())
			var asked atomic.Int64
			k.Fake.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				k.Fake.KeepControl()
				request := r.(*kmsg.MetadataRequest)
				if !request.AllowAutoTopicCreation || len(request.Topics) != 1 || asked.Add(1) > 2 {
					return nil, nil, false
				}
				response := request.ResponseKind().(*kmsg.MetadataResponse)
				response.Topics = []kmsg.MetadataResponseTopic{{Topic: request.Topics[0].Topic, ErrorCode: notYet.Code}}
				return response, nil, true
			})
			foz := kafkaRun(t, k, "input: {http_server: {path: /in, timeout: 60s}}", kafkaOutput(`'${! content() }'`))
			foz.WaitReady(http.StatusOK)
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+foz.Address+"/in", strings.NewReader("fresh"))
			rig.Check(t, err)
			response, err := http.DefaultClient.Do(request)
			rig.Check(t, err)
			if rig.Check(t, response.Body.Close()); response.StatusCode != http.StatusOK {
				t.Fatalf("the answer is %s", response.Status)
			}
			kafkaEqual(t, kafkaValues(k.Read("fresh", 1)), "fresh")
		})
	}
}
