package lockout

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestHowOftenAPasswordIsSent(t *testing.T) {
	wrong, unsure, down := Failure{Err: errors.New("wrong")}, Failure{Err: errors.New("cut off"), Unsure: true}, errors.New("down")
	for name, c := range map[string]struct {
		answers []error
		waits   []time.Duration
	}{
		"a wrong one":               {[]error{wrong, wrong, wrong}, []time.Duration{longWait, longWait}},
		"one that worked":           {[]error{nil, wrong, wrong, wrong, nil, wrong, nil}, []time.Duration{time.Second, shortWait, longWait, longWait, time.Second, shortWait}},
		"one that may be right":     {[]error{unsure, unsure, unsure}, []time.Duration{shortWait, longWait}},
		"a server that is down":     {[]error{down, down, nil}, []time.Duration{time.Second, time.Second}},
		"an outage resets no count": {[]error{unsure, down, unsure, nil}, []time.Duration{shortWait, time.Second, longWait}},
	} {
		synctest.Test(t, func(t *testing.T) {
			guard := &Guard{lock: semaphore.NewWeighted(1)}
			var waits []time.Duration
			for last := time.Now(); len(waits) < len(c.answers); time.Sleep(time.Second) {
				err := guard.Try(t.Context(), func(int) error {
					waits, last = append(waits, time.Since(last)), time.Now()
					return c.answers[len(waits)-1]
				})
				if want := c.answers[len(waits)-1]; !errors.Is(err, want) {
					t.Fatalf("%s: got %v; want %v", name, err, want)
				}
			}
			if !slices.Equal(waits[1:], c.waits) {
				t.Errorf("%s: waited %v; want %v", name, waits[1:], c.waits)
			}
		})
	}
}

func TestOnlyTheSameCredentialsShareAGuard(t *testing.T) {
	guard := For("server", "ana", "old")
	if guard != For("server", "ana", "old") || guard == For("server", "ana", "new") {
		t.Fatal("a guard goes by server, user and password")
	}
}
