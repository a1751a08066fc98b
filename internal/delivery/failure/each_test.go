package failure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/model/message"
)

// item is a message, how its destination treats it, and what became of it.
type item struct {
	key    string
	takes  time.Duration
	faults int
	bad    bool
	end    string
}

// site is a destination of single messages. It fails the test if one is tried
// before all that should precede it have ended.
type site struct {
	*rig
	t       interface{ Errorf(string, ...any) }
	workers int
	items   []item
	caller  bool // the messages come from http_server

	mu                sync.Mutex
	busy, most, tried int
}

func (s *site) precedes(a, b int) bool {
	return a < b && (s.workers == 1 || s.items[a].key != "" && s.items[a].key == s.items[b].key)
}

func (s *site) ends(i int, end string) {
	if s.items[i].end != "" {
		s.t.Errorf("message %d is %s and %s", i, s.items[i].end, end)
	}
	s.items[i].end = end
}

func (s *site) try(_ context.Context, m *service.Message) error {
	i, _ := strconv.Atoi(text(m))
	s.mu.Lock()
	for before := range i {
		if s.precedes(before, i) && s.items[before].end == "" {
			s.t.Errorf("message %d overtook %d", i, before)
		}
	}
	s.busy, s.tried = s.busy+1, s.tried+1
	s.most = max(s.most, s.busy)
	s.mu.Unlock()

	time.Sleep(s.items[i].takes)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	if s.items[i].faults > 0 {
		s.items[i].faults--
		return errDown
	}
	if s.items[i].bad {
		return errBad
	}
	s.ends(i, "done")
	return nil
}

// write gives up after ten minutes, and tells how each message ended.
func (s *site) write() (ends []string) {
	s.res.SetGeneric(defaultKey{}, Sink(func(_ context.Context, letter *service.Message) error {
		i, _ := strconv.Atoi(text(letter))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ends(i, "dead")
		return nil
	}))
	var batch service.MessageBatch
	for i, it := range s.items {
		m := service.NewMessage([]byte(strconv.Itoa(i)))
		if m.MetaSetMut(message.MetaKey, it.key); s.caller {
			m.MetaSetMut("http_server_verb", "POST")
		}
		batch = append(batch, message.WithOrigin(m, &message.Origin{Delivery: s.rig, Position: message.Position{Offset: int64(i)}}))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	if rejected, ok := errors.AsType[*service.BatchError](s.RunEach(ctx, batch, s.workers, s.try)); ok {
		rejected.WalkMessages(func(i int, _ *service.Message, err error) bool { //nolint:staticcheck // there is one batch
			if err != nil {
				s.ends(i, "rejected")
			}
			return true
		})
	}
	for _, it := range s.items {
		ends = append(ends, it.end)
	}
	return ends
}

func TestWorkersKeepEachKeyInOrderAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mode := rapid.SampledFrom([]Mode{Retry, DLQ, Reject}).Draw(t, "mode")
		s := &site{rig: newRig(mode, 0, 1000), t: t, workers: rapid.IntRange(1, 5).Draw(t, "workers")}
		for range rapid.IntRange(1, 30).Draw(t, "messages") {
			it := item{
				key:   rapid.SampledFrom([]string{"a", "b", "c", "d", "e", ""}).Draw(t, "key"),
				takes: time.Duration(rapid.IntRange(0, 50).Draw(t, "ms")) * time.Millisecond,
			}
			if rapid.IntRange(0, 5).Draw(t, "trouble") == 3 {
				it.faults, it.bad = rapid.SampledFrom([]int{0, 1, 4, always}).Draw(t, "faults"), rapid.Bool().Draw(t, "bad")
			}
			s.items = append(s.items, it)
		}

		// The model: a message ends by its own lights, unless one before it never does.
		want, blockers := make([]string, len(s.items)), 0
		for i, it := range s.items {
			want[i] = map[bool]string{false: "done", true: "dead"}[it.bad]
			for before := range i {
				if s.precedes(before, i) && want[before] == "rejected" {
					want[i] = "rejected"
				}
			}
			if want[i] != "rejected" && (it.faults == always || it.bad && mode != DLQ || it.faults > 0 && mode == Reject) {
				want[i], blockers = "rejected", blockers+1
			}
		}
		// Other keys may go untried once a batch is refused, or every worker is stuck.
		exact := blockers == 0 || s.workers == 1 || mode != Reject && blockers < s.workers

		rapid.SyncTest(t, func(t *rapid.T) {
			s.t = t
			for i, got := range s.write() {
				if got != want[i] && (exact || got != "rejected") {
					t.Errorf("message %d is %q; want %s", i, got, want[i])
				}
			}
			if s.most > s.workers {
				t.Errorf("%d tries overlapped", s.most)
			}
			if got := health.RegistryOf(s.res).Unfinished(); got != (blockers > 0 && mode != Reject) {
				t.Errorf("unfinished is %v with %d stuck", got, blockers)
			}
		})
	})
}

func keyed(n int, it item) (items []item) {
	for i := range n {
		it.key = fmt.Sprint("key", i)
		items = append(items, it)
	}
	return items
}

func count(ends []string, end string) int {
	return len(slices.DeleteFunc(slices.Clone(ends), func(e string) bool { return e != end }))
}

func TestWorkersShareKeysAndMessagesWithNone(t *testing.T) {
	for _, items := range [][]item{keyed(8, item{takes: time.Second}), slices.Repeat([]item{{takes: time.Second}}, 8)} {
		synctest.Test(t, func(t *testing.T) {
			s := &site{rig: newRig(Retry, 0, 1), t: t, workers: 4, items: items}
			if ends := s.write(); count(ends, "done") != 8 || s.most != 4 {
				t.Errorf("%d at once, and %q", s.most, ends)
			}
		})
	}
}

func TestWorkersCountDeadLettersTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{rig: newRig(DLQ, 0, 3), t: t, workers: 8, items: keyed(20, item{bad: true, takes: time.Second})}
		if ends := s.write(); count(ends, "dead") != 3 || count(ends, "rejected") != 17 {
			t.Errorf("got %q", ends)
		}
	})
}

func TestOneFaultRefusesAllThatMustNotWait(t *testing.T) {
	for _, mode := range []Mode{Reject, Retry} {
		synctest.Test(t, func(t *testing.T) {
			s := &site{rig: newRig(mode, 0, 1), t: t, workers: 2, items: keyed(20, item{faults: always, takes: time.Second}), caller: mode == Retry}
			if ends := s.write(); count(ends, "rejected") != 20 || s.tried != 2 {
				t.Errorf("%s: %d tries, and %q", mode, s.tried, ends)
			}
		})
	}
}

func TestEachMessageIsLookedAtAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Retry, 0, 1)
		var tried string
		var stuckAtB bool
		err := r.RunEach(t.Context(), r.batch("abcd"), 1, func(_ context.Context, m *service.Message) error {
			switch tried += text(m); tried {
			case "a":
				return errDown
			case "aab":
				stuckAtB = len(health.RegistryOf(r.res).Records()) > 0
				r.cut.Store(2) // a rebalance takes the rest away
			}
			return nil
		})
		if err != nil || tried != "aab" || stuckAtB {
			t.Errorf("tried %q, error %v, still stuck %v", tried, err, stuckAtB)
		}
	})
}

func TestAStopHandsBackWhatWouldTakeTooLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(Retry, 0, 1)
		stop, cancel := context.WithTimeout(t.Context(), 7*time.Second)
		defer cancel()
		lifecycle.StopsWith(stop, r.res)
		err := r.RunEach(t.Context(), r.batch("abcdefghij"), 1, func(_ context.Context, m *service.Message) error {
			time.Sleep(2 * time.Second)
			r.events = append(r.events, text(m))
			return nil
		})
		if want := []string{"a", "b", "c", "d", "e", "f", "g", "back h"}; err != nil || !slices.Equal(r.events, want) {
			t.Errorf("got %q, error %v", r.events, err)
		}
	})
}
