package continuity

import (
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/model/message"
)

// ErrWentBack keeps an output from storing a later position, which would hide the gap for good.
var ErrWentBack = errors.New("the destination holds less than Foz had stored there, as after a restore or a failover: nothing is written until the input has compared them")

// Track keeps the receipts of one source up to date while it is read. It is safe for concurrent use.
type Track struct {
	Key dedup.Key
	// alarm asks the input to check again. It must not block.
	alarm func()

	mu       sync.Mutex
	receipts []Receipt
	index    map[Destination]int
	read     *message.Position
	closed   bool
}

// Track starts from the receipts of a verdict on what was found, and replaces the key's
// last track. The input must have withdrawn any messages that a gap makes void before it
// inspected the destinations.
func (o Outputs) Track(key dedup.Key, found Found, receipts []Receipt, alarm func()) *Track {
	t := &Track{Key: key, alarm: alarm, receipts: slices.Clone(receipts), index: map[Destination]int{}}
	for _, c := range found.Contents {
		if i := slices.IndexFunc(receipts, c.owns); i >= 0 && c.IsTable() {
			t.index[c.of] = i
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tracks[key] = t
	return t
}

// Receipts is for the next checkpoint. Take it after that checkpoint's offset.
func (t *Track) Receipts() []Receipt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.receipts)
}

// Acknowledge notes the last record with nothing open before it.
func (t *Track) Acknowledge(p message.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.read = &p
}

// Read is what was last given to Acknowledge.
func (t *Track) Read() (p message.Position, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.read == nil {
		return p, false
	}
	return *t.read, true
}

// Close says that the source is no longer read. Writes that are still on their way stay checked.
func (t *Track) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
}

// Observe takes what a destination holds now. Calls for one
// destination must be in the order of its reads and writes.
func (t *Track) Observe(d Destination, database string, held Held) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, ok := t.index[d]
	if !ok {
		return nil
	}
	r := &t.receipts[i]
	if r.Database != database || r.exceeds(held) {
		if !t.closed {
			t.alarm()
		}
		return ErrWentBack
	}
	r.Set(held)
	return nil
}

// Tracks is an output's view of the sources that are read.
type Tracks struct{ *registry }

// TracksOf is for the output that owns res.
func TracksOf(res *service.Resources) Tracks { return Tracks{registryOf(res)} }

// Of gives a key's track, or nil.
func (r Tracks) Of(key dedup.Key) *Track {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tracks[key]
}

// Open lists those of the sources that are being read into a destination.
func (r Tracks) Open(d Destination) (open []*Track) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tracks {
		t.mu.Lock()
		if _, ok := t.index[d]; ok && !t.closed {
			open = append(open, t)
		}
		t.mu.Unlock()
	}
	return open
}
