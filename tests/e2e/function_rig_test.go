package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

var (
	fnProbeFile = filepath.Join(rig.Root(), "tests", "e2e", "testdata", "cli", "probe.go")
	fnProbeOnce sync.Once
)

// fnProbe is the path of the shared function. It is built first, so that no
// test's patience is spent on a cold compiler.
func fnProbe(t *testing.T) string {
	t.Helper()
	fnProbeOnce.Do(func() {
		rig.Run(t, `
input: { generate: { count: 1, mapping: 'root = "a"' } }
pipeline: { processors: [ go_function: { file: '`+fnProbeFile+`', dlq: dead } ] }
output: { drop: {} }
output_resources: [ { label: dead, drop: {} } ]
`, "PROBE_DIR="+t.TempDir()).Wait()
	})
	return fnProbeFile
}

// Parts of configs for fnBed.run.
const (
	fnInput  = "input: { kafka_franz: { topics: [ '${IN}' ], consumer_group: '${GROUP}', commit_period: 100ms } }\n"
	fnOutput = "output: { kafka_franz: { topic: '${OUT}' } }\n"
	fnDead   = "output_resources: [ { label: dead, kafka_franz: { topic: '${DEAD}' } } ]\n"
)

// fnPipeline runs the probe, labelled probe, with more fields.
func fnPipeline(fields string) string {
	return "pipeline: { processors: [ { label: probe, go_function: { file: '${PROBE}', " + fields + " } } ] }\n"
}

// fnBed is a cluster with topics of one partition, and the folder through which
// a test and the probe talk.
type fnBed struct {
	*rig.Kafka
	t                         *testing.T
	in, out, dead, group, dir string
}

func fnNewBed(t *testing.T) *fnBed {
	t.Helper()
	k, dir := rig.NewKafka(t), t.TempDir()
	// A killed host's function may write one more note before it notices.
	t.Cleanup(func() { rig.Eventually(t, func() error { return os.RemoveAll(dir) }) })
	return &fnBed{Kafka: k, t: t, in: k.Topic(1), out: k.Topic(1), dead: k.Topic(1), group: rig.Name("group"), dir: dir}
}

func (b *fnBed) env() []string {
	return []string{"PROBE=" + fnProbe(b.t), "PROBE_DIR=" + b.dir, "IN=" + b.in, "OUT=" + b.out, "DEAD=" + b.dead, "GROUP=" + b.group}
}

func (b *fnBed) connection() string {
	return "kafka_connections: [ { label: default, seed_brokers: [ '" + b.Address + "' ] } ]\n"
}

func (b *fnBed) run(config string, env ...string) *rig.Process {
	b.t.Helper()
	return rig.Run(b.t, b.connection()+config, append(b.env(), env...)...)
}

// mirror runs the probe between two topics.
func (b *fnBed) mirror(fields string, env ...string) *rig.Process {
	b.t.Helper()
	return b.run(fnInput+fnPipeline(fields)+fnOutput+fnDead, env...)
}

func (b *fnBed) send(values ...string) {
	b.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = rig.Record("k", value)
	}
	b.Produce(b.in, records...)
}

// want waits for a topic to hold these values, and no others.
func (b *fnBed) want(topic string, values ...string) []*kgo.Record {
	b.t.Helper()
	records := b.Read(topic, len(values))
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	fnEqual(b.t, "the topic's values", got, values)
	return records
}

func (b *fnBed) wantCommitted(n int) {
	b.t.Helper()
	rig.Eventually(b.t, func() error {
		if got := b.Committed(b.group, b.in); got != n {
			return fmt.Errorf("%d records are committed; want %d", got, n)
		}
		return nil
	})
}

func (b *fnBed) raise(flag string) { rig.WriteFile(b.t, b.dir, flag, "") }
func (b *fnBed) lower(flag string) { rig.Check(b.t, os.Remove(filepath.Join(b.dir, flag))) }

// notes are the lines that the probe has added to a file.
func (b *fnBed) notes(file string) []string {
	text, _ := os.ReadFile(filepath.Join(b.dir, file)) // no file, no notes
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

func (b *fnBed) waitNotes(file string, n int) (notes []string) {
	b.t.Helper()
	rig.Eventually(b.t, func() error {
		if notes = b.notes(file); len(notes) < n {
			return fmt.Errorf("%s has %q; want %d lines", file, notes, n)
		}
		return nil
	})
	return notes
}

// fnWaitGone waits for processes to end. One that only waits to be reaped has.
func fnWaitGone(t *testing.T, pids ...string) {
	t.Helper()
	_, err := exec.LookPath("ps")
	rig.Check(t, err)
	rig.Eventually(t, func() error {
		for _, pid := range pids {
			state, _ := exec.Command("ps", "-o", "stat=", "-p", pid).Output() // ps fails if there is none
			if s := strings.TrimSpace(string(state)); s != "" && s[0] != 'Z' {
				return fmt.Errorf("process %s is still there, in state %s", pid, s)
			}
		}
		return nil
	})
}

// fnShow prints a record so that null and empty differ.
func fnShow(r *kgo.Record) string {
	text := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return "<" + string(b) + ">"
	}
	s := text(r.Key) + " " + text(r.Value)
	for _, h := range r.Headers {
		s += " " + h.Key + "=" + text(h.Value)
	}
	return s
}

func fnEqual(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %.200q\nwant %.200q", what, got, want)
	}
}

func fnContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.3000s", part, text)
		}
	}
}

// fnFails waits for foz to fail by itself, with all the texts in its log.
func fnFails(t *testing.T, p *rig.Process, texts ...string) {
	t.Helper()
	if status := p.Wait(); status != 1 {
		t.Fatalf("the exit status is %d; want 1", status)
	}
	fnContains(t, p.Log(), texts...)
}

func fnSucceeds(t *testing.T, status int) {
	t.Helper()
	if status != 0 {
		t.Fatalf("the exit status is %d; want 0", status)
	}
}
