package health

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

func TestRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		res := service.MockResources()
		registry, a, b := RegistryOf(res), NewSlot(res), NewSlot(res)
		start := time.Now()
		a.Set("offset 1", errors.New("first"))
		time.Sleep(time.Second)
		b.Set("", errors.New("other"))
		a.Set("offset 1", errors.New("second"))
		if r := registry.Records(); len(r) != 2 || r[0].Cause != "second" || !r[0].Since.Equal(start) || !registry.Unfinished() {
			t.Fatalf("records %+v", r)
		}
		a.Clear()
		b.Clear()
		if a.Abandon(); registry.Unfinished() {
			t.Fatal("abandoning a clear slot left work unfinished")
		}
		b.Set("", errors.New("again"))
		if b.Abandon(); !registry.Unfinished() || len(registry.Records()) > 0 {
			t.Fatal("abandoned work must be off the registry, and unfinished")
		}
	})
}

func TestLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		slot := NewSlot(service.MockResources(service.MockResourcesOptUseLogger(service.NewLoggerFromSlog(slog.New(slog.NewTextHandler(&log, nil))))))
		for i, step := range []struct {
			after  time.Duration
			cause  string
			logged bool
		}{
			{0, "refused", true},
			{2 * time.Second, "refused", false},
			{repeatInterval, "refused", true},
			{time.Millisecond, "denied", false},
			{time.Second, "denied", true}, // it was held back, so it is still news
			{time.Second, "denied", false},
		} {
			time.Sleep(step.after)
			log.Reset()
			slot.Set("offset 7", errors.New(step.cause))
			if strings.Contains(log.String(), "Stuck at offset 7: "+step.cause) != step.logged {
				t.Errorf("step %d logged %q", i, log.String())
			}
		}
		if slot.Clear(); !strings.Contains(log.String(), "Moving again after 34.001s") {
			t.Errorf("logged %q", log.String())
		}
	})
}
