package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/foz-stream/foz/tests/rig"
)

func TestFunctionDeadLetterDestinations(t *testing.T) {
	t.Parallel()
	named := func(b *fnBed) string { return b.dead }
	output := func(b *fnBed) string { return b.out + "-dlq" }
	input := func(b *fnBed) string { return b.in + "-dlq" }
	for name, c := range map[string]struct {
		config string
		topic  func(*fnBed) string
	}{
		"dlq":    {fnPipeline("dlq: dead") + fnOutput + fnDead, named},
		"output": {fnPipeline("") + fnOutput, output},
		"output resource": {fnPipeline("") +
			"output: { resource: main }\noutput_resources: [ { label: main, kafka_franz: { topic: '${OUT}' } } ]", output},
		"processor resource": {fnOutput +
			"pipeline: { processors: [ resource: f ] }\nprocessor_resources: [ { label: f, go_function: { file: '${PROBE}' } } ]", output},
		"input":              {fnPipeline("") + "output: { drop: {} }", input},
		"interpolated topic": {fnPipeline("") + `output: { kafka_franz: { topic: '${! env("OUT") + @x.or("") }' } }`, input},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := fnNewBed(t)
			b.Produce(b.in, rig.Record("k", "a"), rig.Record("k", "dlq late", "h", "1"), rig.Record("k", "b"))
			b.run(fnInput + c.config)
			b.WaitCommitted(b.group, b.in)
			letter := b.want(c.topic(b), "dead late")[0]
			own, _, _ := strings.Cut(fnShow(letter), " foz_component=")
			fnEqual(t, "the letter", []string{own}, []string{"<k> <dead late> why=<late>"})
			if n := b.Count(named(b)) + b.Count(output(b)) + b.Count(input(b)); n != 1 {
				t.Fatalf("there are %d dead letters in all", n)
			}
		})
	}
}

func TestFunctionDeadLetterIsDurable(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.dead = rig.Name("missing")
	b.send("dlq late", "b")
	p := b.run(fnInput + fnPipeline("dlq: dead, timeout: 500ms") + fnOutput +
		"output_resources: [ { label: dead, kafka_franz: { topic: '${DEAD}', allow_auto_topic_creation: false } } ]")
	b.waitNotes("calls", 1)
	p.WaitReady(http.StatusServiceUnavailable, b.dead)
	fnEqual(t, "what sendDlq returned", b.notes("sent"), nil)
	b.wantCommitted(0)
	time.Sleep(time.Second) // the outage outlasts the timeout, which must not count it

	b.CreateTopic(b.dead, 1)
	fnEqual(t, "what sendDlq returned", b.waitNotes("sent", 1), []string{"<nil>"})
	if n := b.Count(b.dead); n != 1 {
		t.Fatalf("sendDlq returned with %d letters written", n)
	}
	b.want(b.out, "b")
	fnEqual(t, "calls", b.notes("calls"), []string{"dlq late", "b"})
}

func TestFunctionDeadLetterIsNotRepeatedByALaterCrash(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("dlq once", "a", "exit", "b")
	b.mirror("dlq: dead, on_error: dlq, max_retries: 0")
	b.WaitCommitted(b.group, b.in)
	b.want(b.dead, "dead once", "exit")
}

func TestFunctionDeadLetterFromInitVars(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.raise("init-sends")
	b.mirror("dlq: dead")
	b.want(b.dead, "from initVars")
	fnFails(t, b.mirror(""), "outside process, sendDlq needs dlq")
}

func TestFunctionStoppedWhileADeadLetterIsStuck(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("dlq late")
	p := b.run(fnInput + fnPipeline("dlq: dead") + fnOutput + "shutdown_timeout: 8s\n" +
		"output_resources: [ { label: dead, kafka_franz: { topic: '${! \"missing\" + @x.or(\"\") }', allow_auto_topic_creation: false } } ]")
	p.WaitReady(http.StatusServiceUnavailable, "missing")
	p.Signal(syscall.SIGTERM)
	fnFails(t, p, "stopped while something was stuck")
	if strings.Contains(p.Log(), "goroutine ") {
		t.Error("the exit was forced")
	}
	b.wantCommitted(0)
}

func TestFunctionDeadLettersAreNotReadBack(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.CreateTopic(b.in+"-dlq", 1)
	b.Produce(b.in+"-dlq", rig.Record("k", "an old letter"))
	b.send("error", "a")
	p := b.run("input: { kafka_franz: { topics: [ '^${IN}' ], regexp_topics: true, consumer_group: '${GROUP}' } }\n" +
		fnPipeline("on_error: dlq, max_retries: 0") + "output: { drop: {} }")
	p.WaitLog("Topics that end in -dlq are not read")
	b.WaitCommitted(b.group, b.in)
	fnEqual(t, "calls", b.notes("calls"), []string{"error", "a"})
	b.want(b.in+"-dlq", "an old letter", "error")
}

func TestFunctionDeadLetterWithNowhereToGo(t *testing.T) {
	t.Parallel()
	const stream = "input: { generate: { mapping: 'root = 1' } }\noutput: { drop: {} }\n"
	b := fnNewBed(t)
	fnFails(t, b.run(stream+fnPipeline("")), "probe.go:", "calls sendDlq", "nowhere to go")
	fnFails(t, b.run(stream+fnPipeline("dlq: typo")), `dlq is "typo"`)
}
