package httppost

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/foz-stream/foz/internal/delivery/retry"
)

// retryAfter is the wait that a response asks for, up to limit, or 0 for none.
func retryAfter(reply http.Header, limit time.Duration) time.Duration {
	text := reply.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, limit)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(reply.Get("Date")) // the server's clock may differ from ours
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), limit)
}

// pause delays every request for as long as the server asked. Waiting in the retry loop alone would
// miss other workers, and messages that are rejected.
type pause struct{ latest atomic.Pointer[pauseRequest] }

type pauseRequest struct {
	cause error
	until time.Time
}

// begin returns cause, marked with the wait.
func (p *pause) begin(cause error, wait time.Duration) error {
	if wait == 0 {
		return cause
	}
	next := &pauseRequest{fmt.Errorf("%w; waiting %v, for its Retry-After", cause, wait.Round(time.Millisecond)), time.Now().Add(wait)}
	for {
		old := p.latest.Load()
		if old != nil && old.until.After(next.until) || p.latest.CompareAndSwap(old, next) {
			return retry.After(next.cause, wait)
		}
	}
}

// check fails while the pause lasts.
func (p *pause) check() error {
	if latest := p.latest.Load(); latest != nil {
		if left := time.Until(latest.until); left > 0 {
			return retry.After(latest.cause, left)
		}
	}
	return nil
}
