package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

func TestFunctionResults(t *testing.T) {
	t.Parallel()
	repeated := func(value string) *kgo.Record {
		r := rig.Record("k", value, "b", "1", "a", "2", "b", "3")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "n"})
		return r
	}
	const kept = " b=<1> a=<2> b=<3> n=null"
	large := strings.Repeat("x", 300_000)
	cases := []struct {
		in   *kgo.Record
		want []string
	}{
		{repeated("same"), []string{"<k> <same>" + kept}},
		{rig.Record("k", "value new"), []string{"<k> <new>"}},
		{rig.Record("k", "drop"), nil},
		{rig.Record("k", "split x y z", "h", "1"), []string{"<x> <x> h=<1>", "<y> <y> h=<1>", "<z> <z> h=<1>"}},
		{rig.Record("k", "split"), nil},
		{rig.Record("\xff\x00", "value \x00\xfe"), []string{"<\xff\x00> <\x00\xfe>"}},
		{rig.Record("k", "value "+large), []string{"<k> <" + large + ">"}},
		{rig.Record("k", `next {"id":9007199254740993,"d":1.10}`), []string{`<k> <{"id":9007199254740993,"d":1.10,"next":9007199254740994}>`}},
		{rig.Record("k", "env INHERITED"), []string{"<k> <from the host>"}},

		{rig.Record("k", "key new"), []string{"<new> <key new>"}},
		{rig.Record("k", "key"), []string{"null <key>"}},
		{rig.Record("", "same"), []string{"null <same>"}},
		{&kgo.Record{Key: []byte{}, Value: []byte("same")}, []string{"null <same>"}},

		{repeated("show"), []string{"<k> <k map[a:2 b:3 n:]>" + kept}},
		{repeated("headers null"), []string{"<k> <headers null>" + kept}},
		{repeated("headers {}"), []string{"<k> <headers {}>"}},
		{repeated(`headers {"z":"","a":"9"}`), []string{`<k> <headers {"z":"","a":"9"}> a=<9> z=<>`}},
		{repeated("set c"), []string{"<k> <set c>" + kept + " c=<set>"}},
		{repeated("set b"), []string{"<k> <set b> a=<2> b=<set> n=null"}},
		{repeated("scribble a"), []string{"<k> <scribble a>" + kept}},
		{repeated("show"), []string{"<k> <k map[a:2 b:3 n:]>" + kept}},
		{rig.Record("k", "set c"), []string{"<k> <set c> c=<set>"}},

		{rig.Record("k", "value"), []string{"<k> null"}},
		{rig.Record("k", ""), []string{"<k> null"}},
		{&kgo.Record{Key: []byte("k"), Value: []byte{}}, []string{"<k> <>"}},
		{rig.Record("k", "drop"), nil},
	}
	b := fnNewBed(t)
	var records []*kgo.Record
	var want, got []string
	for _, c := range cases {
		records, want = append(records, c.in), append(want, c.want...)
	}
	b.Produce(b.in, records...)
	p := b.mirror("", "INHERITED=from the host")
	b.WaitCommitted(b.group, b.in)
	for _, r := range b.Read(b.out, 1) {
		got = append(got, fnShow(r))
	}
	fnEqual(t, "records", got, want)

	b.send("drop") // a batch that leaves nothing is acknowledged too
	b.WaitCommitted(b.group, b.in)
	fnSucceeds(t, p.Stop())
}

func TestFunctionTakesTopic(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("v")
	b.run(fnInput + fnOutput + `
pipeline:
  processors:
    - go_function:
        code: |
          package main

          import "go.uber.org/zap"

          func process(topic, value, key string, _ map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
            return []ProcessResult{{Value: topic + " " + value + " " + key}}, nil
          }
`)
	b.want(b.out, b.in+" v k")
}

func TestFunctionTakesBatchLargerThanAFrame(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	p := b.run(fnDead + `
input: { generate: { count: 5, batch_size: 5, interval: "", mapping: 'root = "value " + counter().string().repeat(3000000)' } }
pipeline:
  processors:
    - go_function: { file: '${PROBE}', dlq: dead }
    - mapping: 'root = "%s %d".format(content().string().slice(0, 1), content().length())'
output: { stdout: {} }
`)
	fnSucceeds(t, p.Wait())
	fnContains(t, p.Stdout(), "1 3000000\n2 3000000\n3 3000000\n4 3000000\n5 3000000\n")
}

func TestFunctionCallsNeverOverlap(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	p := b.run(fnOutput + `
input: { generate: { count: 200, interval: "", mapping: 'root = "alone"' } }
pipeline: { threads: 8, processors: [ go_function: { file: '${PROBE}' } ] }
`)
	fnSucceeds(t, p.Wait())
	fnEqual(t, "overlaps", b.notes("overlaps"), nil)
	seen := map[string]bool{}
	for _, r := range b.Read(b.out, 200) {
		seen[string(r.Value)] = true
	}
	for n := 1; n <= 200; n++ {
		if !seen[strconv.Itoa(n)] {
			t.Fatalf("no call saw the package's counter at %d", n)
		}
	}
	if inits := b.notes("inits"); len(inits) != 1 {
		t.Fatalf("initVars ran %d times", len(inits))
	}
}

func TestFunctionLog(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"INFO", "DEBUG"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			b := fnNewBed(t)
			b.send("log")
			p := b.run(fnInput + fnPipeline("") + fnOutput + "logger: { level: " + level + " }")
			p.WaitLog("level=info", "an info line, 100%d", "id=9007199254740993", " label=probe", "fields.label=mine")
			p.WaitLog("level=warning", "a warning", "table=orders", "label=probe")
			p.WaitLog("level=error", "an error line", `error="its cause"`, "label=probe")
			if shown := strings.Contains(p.Log(), `level=debug msg="a debug line"`); shown != (level == "DEBUG") {
				t.Fatalf("at level %s, the debug line is shown: %v", level, shown)
			}
		})
	}
}

func TestFunctionMayPrint(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("a", "print", "b")
	p := b.run(fnInput + fnPipeline("") + "output: { stdout: {} }")
	b.WaitCommitted(b.group, b.in)
	p.WaitLog("printed on stdout", "label=probe")
	p.WaitLog("printed on stderr", "label=probe")
	fnSucceeds(t, p.Stop())
	fnEqual(t, "standard output", []string{p.Stdout()}, []string{"a\nprint\nb\n"})
}

func TestFunctionClearsTheKeyForInterpolation(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.send("key")
	b.run(fnInput + fnPipeline("") + "output: { kafka_franz: { topic: '${OUT}', key: '${! @kafka_key }' } }")
	fnEqual(t, "the record", []string{fnShow(b.Read(b.out, 1)[0])}, []string{"null <key>"})
}
