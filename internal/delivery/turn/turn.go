// Package turn has a lock for which one can stop waiting, as its holder may be stuck.
package turn

import "context"

// Lock is made by [New].
type Lock chan struct{}

// New returns a lock that is free.
func New() Lock { return make(Lock, 1) }

// Do runs work with the lock held, unless ctx ends first.
func (l Lock) Do(ctx context.Context, work func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
