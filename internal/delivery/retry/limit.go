package retry

import "math"

// BatchLimit is how many messages the next attempt takes. It shrinks after a failure, to
// isolate a bad message or to get under a server's limit, and grows back after each success.
// The zero value is no limit.
type BatchLimit struct{ n int }

// Of gives how many of n waiting messages to take.
func (l *BatchLimit) Of(n int) int {
	if l.n == 0 {
		return n
	}
	return min(l.n, n)
}

// Halve follows an attempt at that many messages that failed.
func (l *BatchLimit) Halve(failed int) { l.Set((failed + 1) / 2) }

// Double follows an attempt that succeeded.
func (l *BatchLimit) Double() { l.n = 2 * min(l.n, math.MaxInt/2) }

// Set is for a caller that knows where the failure was. The limit is at least 1.
func (l *BatchLimit) Set(n int) { l.n = max(n, 1) }
