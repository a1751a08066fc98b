package host

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type startKey struct{}

// HoldStart keeps [Started] open until start is called.
func HoldStart(res *service.Resources) (start func()) {
	started := make(chan struct{})
	res.SetGeneric(startKey{}, started)
	return sync.OnceFunc(func() { close(started) })
}

// Started closes once every component is built. Benthos connects an input before that.
func Started(res *service.Resources) <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	started, _ := res.GetOrSetGeneric(startKey{}, closed)
	return started.(chan struct{})
}
