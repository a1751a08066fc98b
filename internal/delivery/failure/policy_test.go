package failure

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/message"
)

const always = math.MaxInt

var (
	errDown = errors.New("the server is down")
	errBad  = Bad(errors.New("not a row"))
)

// rig is a component, its input and its dead-letter topic. Messages are single
// letters, and a message's offset is its place in the alphabet.
type rig struct {
	*Policy
	message.Delivery                // nil: only the methods below are called
	faults, bad      map[string]int // how many more times a message fails in that way
	tries            map[string]int
	letterFails      int
	letters          service.MessageBatch
	events           []string
	cut              atomic.Int64
	onTry            func()
	rewind           bool
}

func newRig(mode Mode, maxRetries, maxDead int) *rig {
	res := service.MockResources()
	letters, _ := newDeadLetters(res, "", nil)
	r := &rig{
		Policy: &Policy{Mode: mode, maxRetries: maxRetries, maxDead: maxDead, res: res, DeadLetters: letters},
		faults: map[string]int{}, bad: map[string]int{}, tries: map[string]int{}, onTry: func() {},
	}
	r.cut.Store(math.MaxInt64)
	return r
}

func (r *rig) Revoked(offset int64) bool { return offset >= r.cut.Load() }

func (r *rig) Rewind(offset int64) bool {
	if offset > 0 {
		r.cut.Store(offset)
		r.events = append(r.events, "back "+string(rune('a'+offset)))
	}
	return offset > 0
}

func text(m *service.Message) string { return string(message.Value(m)) }

func (r *rig) deadLetter(_ context.Context, letter *service.Message) error {
	if r.letterFails > 0 {
		r.letterFails--
		return errDown
	}
	r.letters, r.events = append(r.letters, letter), append(r.events, "dead "+text(letter))
	return nil
}

// batch makes a message of each letter: from http_server if it is a capital,
// and flagged as failed if "!" follows.
func (r *rig) batch(letters string) (batch service.MessageBatch) {
	feed := &message.Input{DeadLetters: func(ctx context.Context, _ string, m *service.Message) error { return r.deadLetter(ctx, m) }}
	for _, c := range letters {
		m := service.NewMessage([]byte{byte(c)})
		switch {
		case c == '!':
			batch[len(batch)-1].SetError(errors.New("mapping failed"))
			continue
		case c < 'a':
			m.MetaSetMut("http_server_verb", "POST")
			r.res.SetGeneric(defaultKey{}, Sink(r.deadLetter))
		default:
			at := message.Position{Source: message.Source{Name: "in"}, Offset: int64(c - 'a')}
			m = message.WithOrigin(m, &message.Origin{Input: feed, Delivery: r, Position: at})
		}
		batch = append(batch, m)
	}
	return batch
}

func (r *rig) attempt(_ context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	defer r.onTry()
	for i, m := range msgs {
		name := text(m)
		r.tries[name]++
		if r.faults[name] > 0 {
			r.faults[name]--
			return msgs[i:], errDown
		}
		if r.bad[name] > 0 {
			r.bad[name]--
			return msgs[i:], errBad
		}
		r.events = append(r.events, "done "+name)
	}
	return nil, nil
}

// run gives up after an hour, and tells what became of the messages.
func (r *rig) run(letters string) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	r.events = nil
	err := r.Run(ctx, r.batch(letters), Work{Attempt: r.attempt, Rewind: r.rewind, Flagged: func(m *service.Message) {
		if m.GetError() != nil {
			r.events = append(r.events, "flagged "+text(m))
		}
	}})
	if err != nil {
		rejected, _ := errors.AsType[*service.BatchError](err)
		rejected.WalkMessages(func(_ int, m *service.Message, err error) bool { //nolint:staticcheck // there is one batch
			if err != nil {
				r.events = append(r.events, "rejected "+text(m))
			}
			return true
		})
	}
	return strings.Join(r.events, ", ")
}

func TestRun(t *testing.T) {
	type fails = map[string]int
	for _, c := range []struct {
		name, batch string
		mode        Mode
		maxRetries  int
		faults, bad fails
		setup       func(*rig)
		want        string
		triesOfB    int
		unfinished  bool
	}{
		{name: "retry in place", mode: Retry, batch: "abc", faults: fails{"b": 5}, bad: fails{"b": 5}, want: "done a, done b, done c", triesOfB: 11},
		{name: "retry blocks", mode: Retry, batch: "abc", bad: fails{"b": always}, want: "done a, rejected b, rejected c", unfinished: true},
		{name: "a fault is never dead-lettered", mode: DLQ, batch: "abc", faults: fails{"b": always}, want: "done a, rejected b, rejected c", unfinished: true},
		{name: "a fault is never flagged", mode: Flag, batch: "ab", faults: fails{"b": 50}, want: "done a, done b"},
		{name: "dlq", mode: DLQ, batch: "abc", bad: fails{"b": always}, want: "done a, dead b, done c", triesOfB: 1},
		{name: "max_retries", mode: DLQ, maxRetries: 3, batch: "abc", bad: fails{"a": 3, "b": 4}, want: "done a, dead b, done c", triesOfB: 4},
		{name: "faults don't use up max_retries", mode: DLQ, maxRetries: 1, batch: "b", faults: fails{"b": 5}, bad: fails{"b": 1}, want: "done b"},
		{name: "flag", mode: Flag, maxRetries: 2, batch: "abc", bad: fails{"b": always}, want: "done a, flagged b, done c", triesOfB: 3},
		{name: "max_dead_in_a_row", mode: DLQ, batch: "abcd", bad: fails{"a": 1, "b": 1, "c": always}, want: "dead a, dead b, rejected c, rejected d", unfinished: true},
		{name: "a success restarts the count", mode: DLQ, batch: "abcde", bad: fails{"a": 1, "b": 1, "c": 9, "d": 1, "e": 1}, want: "dead a, dead b, done c, dead d, dead e"},
		{name: "a dead letter is retried", mode: DLQ, batch: "bc", bad: fails{"b": 1}, setup: func(r *rig) { r.letterFails = 9 }, want: "dead b, done c", triesOfB: 1},
		{name: "an unwritten dead letter is not done", mode: DLQ, batch: "bc", bad: fails{"b": 1}, setup: func(r *rig) { r.letterFails = always }, want: "rejected b, rejected c", unfinished: true},
		{name: "reject a bad message", mode: Reject, batch: "abc", bad: fails{"b": 1}, want: "done a, rejected b, rejected c", triesOfB: 1},
		{name: "reject a fault", mode: Reject, batch: "abc", faults: fails{"b": 1}, want: "done a, rejected b, rejected c", triesOfB: 1},
		{name: "errored blocks", mode: Retry, batch: "ab!c", want: "done a, rejected b, rejected c", unfinished: true},
		{name: "errored is dead-lettered", mode: DLQ, batch: "ab!c", want: "done a, dead b, done c"},
		{name: "accept_errored", mode: Retry, batch: "ab!c", setup: func(r *rig) { r.acceptErrored = true }, want: "done a, done b, done c"},
		{name: "hand back", mode: Retry, batch: "abc", bad: fails{"b": always}, setup: func(r *rig) { r.rewind = true }, want: "done a, back b"},
		{name: "the first is not handed back", mode: Retry, batch: "ab", bad: fails{"a": 9}, setup: func(r *rig) { r.rewind = true }, want: "done a, done b"},
		{name: "a mixed batch is not handed back", mode: Retry, batch: "abC", bad: fails{"b": 9}, setup: func(r *rig) { r.rewind = true }, want: "done a, done b, done C"},
		{name: "withdrawn at the start", mode: Retry, batch: "abc", setup: func(r *rig) { r.cut.Store(1) }, want: "done a"},
		{name: "a bad request is rejected alone", mode: Retry, batch: "ABC", bad: fails{"B": 1}, want: "done A, done C, rejected B"},
		{name: "a fault rejects every request", mode: Retry, batch: "ABcD", faults: fails{"B": 1}, want: "done A, done c, rejected B, rejected D"},
		{name: "a bad request is dead-lettered", mode: DLQ, batch: "AB", bad: fails{"A": 1}, want: "dead A, done B"},
		{name: "a request doesn't wait for the dlq", mode: DLQ, batch: "AB", bad: fails{"A": 1}, setup: func(r *rig) { r.letterFails = 1 }, want: "done B, rejected A"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(c.mode, c.maxRetries, 2)
				r.faults, r.bad = c.faults, c.bad
				if c.setup != nil {
					c.setup(r)
				}
				if got := r.run(c.batch); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				if c.triesOfB > 0 && r.tries["b"] != c.triesOfB {
					t.Errorf("b was tried %d times, want %d", r.tries["b"], c.triesOfB)
				}
				if got := health.RegistryOf(r.res).Unfinished(); got != c.unfinished {
					t.Errorf("Unfinished = %v", got)
				}
			})
		})
	}
}

func TestARevokedMessageIsLeftAlone(t *testing.T) {
	for _, mode := range []Mode{Retry, DLQ, Flag, Reject} {
		for _, maxRetries := range []int{0, 3} {
			for _, after := range []time.Duration{0, time.Millisecond} { // during the attempt, or the wait
				if after > 0 && (mode == Reject || mode != Retry && maxRetries == 0) {
					continue
				}
				synctest.Test(t, func(t *testing.T) {
					r := newRig(mode, maxRetries, 9)
					r.bad["b"] = 1
					r.onTry = func() { r.cut.Store(1) }
					if after > 0 {
						r.onTry = func() { time.AfterFunc(after, func() { r.cut.Store(1) }) }
					}
					if got := r.run("abc"); got != "done a" || health.RegistryOf(r.res).Unfinished() {
						t.Errorf("%s, max_retries %d, withdrawn after %v: %s", mode, maxRetries, after, got)
					}
				})
			}
		}
	}
}

func TestAnErrorWithNothingLeftAcknowledgesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Retry, 0, 1)
		var offered []int
		err := r.Run(t.Context(), r.batch("ab"), Work{Attempt: func(_ context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
			if offered = append(offered, len(msgs)); len(offered) == 1 {
				return nil, errDown
			}
			return nil, nil
		}})
		if err != nil || !slices.Equal(offered, []int{2, 2}) {
			t.Errorf("offered %v messages; error %v", offered, err)
		}
	})
}

func TestDeadInARowSpansBatchesAndIsOnTheRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(DLQ, 0, 1)
		r.bad = map[string]int{"a": 1, "b": 5}
		r.run("a")
		var seen []health.Record
		r.onTry = func() { seen = health.RegistryOf(r.res).Records() }
		if got := r.run("b"); got != "done b" {
			t.Errorf("got %q", got)
		}
		if len(seen) != 1 || seen[0].Position != "topic in partition 0 offset 1" || !strings.Contains(seen[0].Cause, "max_dead_in_a_row") {
			t.Errorf("on the board: %+v", seen)
		}
	})
}

func TestEveryMessageEndsOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mode := rapid.SampledFrom([]Mode{Retry, DLQ, Flag, Reject}).Draw(t, "mode")
		r := newRig(mode, rapid.IntRange(0, 2).Draw(t, "max_retries"), rapid.IntRange(1, 4).Draw(t, "max_dead"))
		r.letterFails = rapid.IntRange(0, 2).Draw(t, "letter faults")
		letters := "abcdefgh"[:rapid.IntRange(1, 8).Draw(t, "messages")]
		times := rapid.SampledFrom([]int{0, 0, 0, 1, 2, 3, 5})
		var want []string
		inARow, rejecting := 0, false
		for name := range strings.SplitSeq(letters, "") {
			r.faults[name], r.bad[name] = times.Draw(t, "faults"), times.Draw(t, "bad")
			rejecting = rejecting || mode == Reject && r.faults[name]+r.bad[name] > 0
			end := "done"
			switch hopeless := r.bad[name] > r.maxRetries; {
			case rejecting:
				end = "rejected"
			case hopeless && mode == Flag:
				end = "flagged"
			case hopeless && mode == DLQ && inARow < r.maxDead:
				end = "dead"
				inARow++
			default:
				inARow = 0
			}
			want = append(want, end+" "+name)
		}
		rapid.SyncTest(t, func(t *rapid.T) {
			if got := r.run(letters); got != strings.Join(want, ", ") || health.RegistryOf(r.res).Unfinished() {
				t.Fatalf("got %q, want %q", got, want)
			}
		})
	})
}

func TestConnect(t *testing.T) {
	for mode, want := range map[Mode]int{Retry: 4, DLQ: 4, Reject: 1} {
		synctest.Test(t, func(t *testing.T) {
			probes := 0
			err := newRig(mode, 0, 1).Connect(t.Context(), func(context.Context) error {
				if probes++; probes < 4 {
					return errDown
				}
				return nil
			})
			if err != nil || probes != want {
				t.Errorf("%s: %d probes, error %v", mode, probes, err)
			}
		})
	}
}

func TestBad(t *testing.T) {
	if wrapped := fmt.Errorf("row 1: %w", Bad(errDown)); !IsBad(wrapped) || !errors.Is(wrapped, errDown) || IsBad(errDown) {
		t.Error("the mark must survive wrapping, and be on nothing else")
	}
	if Bad(nil) != nil {
		t.Error("Bad(nil) is an error")
	}
}
