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

func kafkaInOrder(t *testing.T, values []string, n int) {
	t.Helper()
	rig.Series(kafkaKeys).InOrder(t, kafkaNumbers(t, values), n)
}

func kafkaOnceInOrder(t *testing.T, values []string, n int) {
	t.Helper()
	rig.Series(kafkaKeys).OnceInOrder(t, kafkaNumbers(t, values), n)
}

func kafkaNumbers(t *testing.T, values []string) (numbers []int) {
	t.Helper()
	for _, value := range values {
		n, err := strconv.Atoi(value)
		rig.Check(t, err)
		numbers = append(numbers, n)
	}
	return numbers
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

// batches is a built-in output that sends a batch as one request, and nacks a failure.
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
