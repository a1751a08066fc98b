// Package lockout keeps retries with a wrong password from locking an account.
//
// Directories commonly lock one after 3 to 5 failures. Active Directory forgets
// them only once a whole window, often of 15 or 30 minutes, has had none.
package lockout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// soon is the wait for the one more try that a password gets if it may be right.
	soon = 30 * time.Second
	// later outlasts the window.
	later = 35 * time.Minute
)

// Failure is a sign-in that the server may have counted against the account.
type Failure struct {
	Err error
	// Unsure says that the password may be right all the same.
	Unsure bool
}

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

// Guard paces the sign-ins with one password.
type Guard struct {
	// turn guards what follows.
	turn   chan struct{}
	worked bool
	// failures counts all, and inARow those since the last success.
	failures, inARow int
	next             time.Time
	cause            error
}

var guards sync.Map

// For returns the guard that all outputs of the process share for that sign-in.
func For(server, user, password string) *Guard {
	guard, _ := guards.LoadOrStore(sha256.Sum256(fmt.Appendf(nil, "%q %q %q", server, user, password)), &Guard{turn: make(chan struct{}, 1)})
	return guard.(*Guard)
}

// Try calls signIn with the number of failures so far, unless the last
// [Failure] is too recent. Then it returns that again.
func (g *Guard) Try(ctx context.Context, signIn func(failures int) error) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if time.Now().Before(g.next) {
		return g.cause
	}
	err := signIn(g.failures)
	var failure Failure
	if err == nil {
		g.worked, g.inARow = true, 0
	}
	if !errors.As(err, &failure) {
		return err
	}
	wait := later
	if g.inARow == 0 && (g.worked || failure.Unsure) {
		wait = soon
	}
	g.failures, g.inARow, g.next = g.failures+1, g.inARow+1, time.Now().Add(wait)
	g.cause = fmt.Errorf("%w; so as not to lock the account, the next try is at %s: check user and password, and restart Foz to try now",
		err, g.next.UTC().Format(time.RFC3339))
	return g.cause
}
