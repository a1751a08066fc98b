// Package lockout keeps retries with a wrong password from locking an account.
//
// Directory services commonly lock an account after 3 to 5 failures. Active Directory resets
// the count only after a whole observation window, often of 15 or 30 minutes, with none.
package lockout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// shortWait comes before the one retry that a password gets if it may be right.
	shortWait = 30 * time.Second
	// longWait outlasts the observation window.
	longWait = 35 * time.Minute
)

// Failure is an authentication failure that the server may have counted against the account.
type Failure struct {
	Err error
	// Unsure says that the password may be right despite the failure.
	Unsure bool
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// Guard limits the rate of authentication attempts with one password.
type Guard struct {
	lock   *semaphore.Weighted // guards the fields below
	worked bool
	// failures counts all, and inARow those since the last success.
	failures, inARow int
	next             time.Time
	cause            error
}

var guards sync.Map

// For returns the guard that all outputs of the process share for these credentials.
func For(server, user, password string) *Guard {
	guard, _ := guards.LoadOrStore(sha256.Sum256(fmt.Appendf(nil, "%q %q %q", server, user, password)), &Guard{lock: semaphore.NewWeighted(1)})
	return guard.(*Guard)
}

// Try calls authenticate with the number of failures so far. If the last [Failure] is too recent, it returns that instead.
func (g *Guard) Try(ctx context.Context, authenticate func(failures int) error) error {
	if err := g.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.lock.Release(1)
	if time.Now().Before(g.next) {
		return g.cause
	}
	err := authenticate(g.failures)
	var failure Failure
	if err == nil {
		g.worked, g.inARow = true, 0
	}
	if !errors.As(err, &failure) {
		return err
	}
	wait := longWait
	if g.inARow == 0 && (g.worked || failure.Unsure) {
		wait = shortWait
	}
	g.failures, g.inARow, g.next = g.failures+1, g.inARow+1, time.Now().Add(wait)
	g.cause = fmt.Errorf("%w; so as not to lock the account, the next try is at %s: check user and password, and restart Foz to try now",
		err, g.next.UTC().Format(time.RFC3339))
	return g.cause
}
