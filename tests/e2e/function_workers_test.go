package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// sendKeyed sends values under a few keys in turn.
func (b *fnBed) sendKeyed(values ...string) {
	b.t.Helper()
	var records []*kgo.Record
	for i, value := range values {
		records = append(records, rig.Record(fmt.Sprint("key ", i%12), value))
	}
	b.Produce(b.in, records...)
}

func TestFunctionWorkersShareByKey(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.sendKeyed(slices.Repeat([]string{"pid"}, 120)...)
	p := b.mirror("workers: 3")
	byKey, used := map[string]string{}, map[string]bool{}
	for _, r := range b.Read(b.out, 120) {
		key, pid := string(r.Key), string(r.Value)
		if earlier, seen := byKey[key]; seen && earlier != pid {
			t.Fatalf("%s went to processes %s and %s", key, earlier, pid)
		}
		byKey[key], used[pid] = pid, true
	}
	if inits := b.notes("inits"); len(used) != 3 || len(inits) != 3 {
		t.Fatalf("%d processes got messages, and initVars ran in %q; want 3", len(used), inits)
	}
	fnSucceeds(t, p.Stop())
	fnWaitGone(t, b.notes("inits")...)
}

// Neither call returns until the other has started.
func TestFunctionWorkersRunTogether(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	p := b.run("input: { generate: { count: 2, batch_size: 2, interval: '', mapping: 'root = \"meet\"' } }\n" +
		fnPipeline("workers: 2, dlq: dead") + "output: { stdout: {} }\n" + fnDead)
	fnPrints(t, p, "meet\nmeet\n")
}

func TestFunctionWorkersGiveWhatOneWould(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	random := rig.Random(1)
	var sent, want, dead []string
	for i := range 600 {
		switch dice := random.IntN(100); {
		case dice < 4:
			fault := fmt.Sprint([]string{"error", "panic", "exit", "stray"}[dice], " ", i)
			sent, dead = append(sent, fault), append(dead, fault)
		case dice < 20:
			sent = append(sent, "drop")
		case dice < 40:
			sent, want = append(sent, fmt.Sprintf("split a%d b%d", i, i)), append(want, fmt.Sprint("a", i), fmt.Sprint("b", i))
		default:
			sent, want = append(sent, fmt.Sprint(i)), append(want, fmt.Sprint(i))
		}
	}
	b.sendKeyed(sent...)
	b.mirror("workers: 3, on_error: dlq, dlq: dead, max_retries: 0")
	b.WaitCommitted(b.group, b.in)
	b.want(b.out, want...)
	b.want(b.dead, dead...)
}

func TestFunctionWorkersBlock(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	values := []string{"error"}
	for i := range 24 {
		values = append(values, fmt.Sprint("after ", i+1))
	}
	b.sendKeyed(values...)
	p := b.mirror("workers: 3")
	p.WaitReady(http.StatusServiceUnavailable, "offset 0", "no such customer")
	calls := b.waitNotes("calls", len(b.notes("calls"))+2)
	if n := b.Count(b.out); n > 0 || slices.Contains(calls, "after 12") {
		t.Fatalf("%d messages were written, and the calls were %q: the failed message was overtaken", n, calls)
	}
	b.raise("fixed")
	b.want(b.out, values...)
	calls = slices.DeleteFunc(b.notes("calls"), func(call string) bool { return !strings.HasPrefix(call, "after") })
	if len(calls) != 24 {
		t.Fatalf("the other workers' calls were repeated: %q", calls)
	}
}

func TestFunctionWorkersStopAtAFailedStart(t *testing.T) {
	t.Parallel()
	b := fnNewBed(t)
	b.raise("init-fails")
	fnFails(t, b.mirror("workers: 3"), "initVars: no licence key")
	fnWaitGone(t, b.notes("inits")...)
}
