package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// kafkaRun runs a config in which k is the default connection.
func kafkaRun(t *testing.T, k *rig.Kafka, config ...string) *rig.Process {
	t.Helper()
	return rig.Run(t, fmt.Sprintf("kafka_connections: [{label: default, seed_brokers: [%q]}]\n%s\n", k.Address, strings.Join(config, "\n")))
}

// kafkaInput reads a topic in a group of the same name.
func kafkaInput(topic string, fields ...string) string {
	return fmt.Sprintf("input: {kafka_franz: {topics: [%s], consumer_group: %[1]s, commit_period: 100ms, %s}}\n", topic, strings.Join(fields, ", "))
}

func kafkaOutput(topic string, fields ...string) string {
	return fmt.Sprintf("output: {kafka_franz: {topic: %s, %s}}\n", topic, strings.Join(fields, ", "))
}

func kafkaCat(t *testing.T, address, stdin string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "kcat", append([]string{"-b", address}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kcat %q: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

func kafkaTexts(values ...string) (records []*kgo.Record) {
	for _, value := range values {
		records = append(records, rig.Record("", value))
	}
	return records
}

func kafkaValues(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

// kafkaHeaders gives a record's headers as name=value.
func kafkaHeaders(r *kgo.Record) (headers []string) {
	for _, h := range r.Headers {
		headers = append(headers, h.Key+"="+string(h.Value))
	}
	return headers
}

func kafkaEqual(t *testing.T, got []string, want ...string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("got %d items, want %d; from item %d\n got %.200q\nwant %.200q",
				len(got), len(want), i, got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
		}
	}
}

func kafkaWaitCommit(t *testing.T, k *rig.Kafka, topic string, n int) {
	t.Helper()
	rig.Eventually(t, func() error {
		if got := k.Committed(topic, topic); got != n {
			return fmt.Errorf("%d records are committed; want %d", got, n)
		}
		return nil
	})
}

const kafkaKeys = 20

// kafkaNumbered makes records from to to-1 of a series. Each value is its number,
// and the numbers of one key are kafkaKeys apart.
func kafkaNumbered(from, to int) (records []*kgo.Record) {
	for i := from; i < to; i++ {
		records = append(records, rig.Record("key-"+strconv.Itoa(i%kafkaKeys), strconv.Itoa(i)))
	}
	return records
}

// kafkaInOrder checks that all n of a series arrived, and each straight after the
// one before it of its key. A key may go back and replay, but never jump ahead.
func kafkaInOrder(t *testing.T, values []string, n int) {
	t.Helper()
	var next [kafkaKeys]int
	for at, value := range values {
		i, err := strconv.Atoi(value)
		rig.Check(t, err)
		key, turn := i%kafkaKeys, i/kafkaKeys
		if turn > next[key] {
			t.Fatalf("arrival %d is record %d, which overtook record %d", at, i, next[key]*kafkaKeys+key)
		}
		next[key] = turn + 1
	}
	for key, turn := range next {
		if i := turn*kafkaKeys + key; i < n {
			t.Fatalf("the last arrivals of key %d stop short of record %d", key, i)
		}
	}
}

func kafkaOnceInOrder(t *testing.T, values []string, n int) {
	t.Helper()
	if kafkaInOrder(t, values, n); len(values) != n {
		t.Fatalf("%d records arrived; want %d", len(values), n)
	}
}

// kafkaSink is a web server that keeps the lines of the requests that it accepts.
type kafkaSink struct {
	url      string
	mu       sync.Mutex
	accepted []string
	refused  int
}

// kafkaNewSink calls accept for one request at a time.
func kafkaNewSink(t *testing.T, accept func(lines []string) bool) *kafkaSink {
	s := &kafkaSink{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the sender was killed
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if lines := strings.Fields(string(body)); accept(lines) {
			s.accepted = append(s.accepted, lines...)
		} else {
			s.refused++
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// batches is a stock output that sends a batch as one request, and nacks a failure.
func (s *kafkaSink) batches() string {
	return fmt.Sprintf("output: {http_client: {url: %q, retries: 0}, processors: [{archive: {format: lines}}]}", s.url)
}

// singles is like batches, with one request a message.
func (s *kafkaSink) singles() string {
	return fmt.Sprintf("output: {http_client: {url: %q, retries: 0, max_in_flight: 1}}", s.url)
}

func (s *kafkaSink) state() (accepted []string, refused int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted), s.refused
}

func (s *kafkaSink) wait(t *testing.T, accepted, refused int) []string {
	t.Helper()
	rig.Eventually(t, func() error {
		if lines, n := s.state(); len(lines) < accepted || n < refused {
			return fmt.Errorf("the server took %d lines and refused %d requests; want %d and %d", len(lines), n, accepted, refused)
		}
		return nil
	})
	lines, _ := s.state()
	return lines
}
