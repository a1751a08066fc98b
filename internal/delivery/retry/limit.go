package retry

import "math"

// BatchLimit is how many messages the next attempt takes. It shrinks after a failure, to
// isolate a bad message or to get under a server's limit, and grows back after each success.
// The zero value is no limit.
type BatchLimit struct{ n int }

// Of returns how many of n waiting messages to take.
func (l *BatchLimit) Of(n int) int {
	if l.n == 0 {
		return n
	}
	return min(l.n, n)
}

// Halve is called after an attempt with that many messages has failed.
func (l *BatchLimit) Halve(failed int) { l.Set((failed + 1) / 2) }

// Double is called after an attempt has succeeded.
func (l *BatchLimit) Double() { l.n = 2 * min(l.n, math.MaxInt/2) }

// Set is for a caller that knows where the failure was. The limit is at least 1.
func (l *BatchLimit) Set(n int) { l.n = max(n, 1) }
