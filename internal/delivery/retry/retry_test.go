package retry

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/health"
)

func TestWaitsDoubleUpToALimit(t *testing.T) {
	loop := NewLoop(service.MockResources())
	for range 2 {
		want := 25 * time.Millisecond
		for i := range 100 {
			if got := loop.Next(); (got-want).Abs() > want/4 || loop.Failures() != i+1 {
				t.Fatalf("wait %d is %v, want about %v", loop.Failures(), got, want)
			}
			want = min(2*want, 3*time.Second)
		}
		loop.Reset()
	}
}

func TestDo(t *testing.T) {
	for failures, wantErr := range map[int]error{0: nil, 5: nil, 1000: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			res := service.MockResources()
			board := health.RegistryOf(res)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			tries := 0
			err := Do(ctx, res, "offset 7", func(context.Context) error {
				if r := board.Records(); tries > 0 && (len(r) != 1 || r[0].Position != "offset 7" || r[0].Cause != "down") {
					t.Errorf("records %+v", r)
				}
				if tries++; tries <= failures {
					return errors.New("down")
				}
				return nil
			})
			if !errors.Is(err, wantErr) || err == nil && tries != failures+1 || board.Unfinished() != (err != nil) || len(board.Records()) > 0 {
				t.Errorf("%d failures: error %v after %d tries, unfinished %v", failures, err, tries, board.Unfinished())
			}
		})
	}
}

func TestWaitIsAtLeastWhatTheCauseAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := NewLoop(service.MockResources())
		waited := func(asked time.Duration) time.Duration {
			start := time.Now()
			_ = loop.Wait(t.Context(), "", fmt.Errorf("wrapped: %w", After(errors.New("busy"), asked)))
			return time.Since(start)
		}
		if got := waited(time.Minute); got != time.Minute {
			t.Errorf("waited %v for a minute", got)
		}
		if got := waited(0); got < 25*time.Millisecond || got > time.Second {
			t.Errorf("waited %v; want the back-off", got)
		}
	})
}
