package failure

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/internal/delivery/letter"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/model/redact"
)

// Blocker is a bad message that blocks its component, as foz skip shows it.
type Blocker struct {
	// ID is this message's for as long as it blocks, so that no other is skipped in its place.
	ID string `json:"id"`
	health.Record
	// Line is its dead letter, as [letter.Line] has it. It is nil for a staged transaction, whose bad message is not known yet.
	Line []byte `json:"line,omitempty"`
	// Nowhere is set if the component has no place for a dead letter.
	Nowhere bool `json:"nowhere,omitempty"`
}

// Block is a [Blocker] as its component holds it. The nil Block is none.
type Block struct {
	policy *Policy
	id     string
	since  time.Time
	asked  atomic.Pointer[skipRequest]
	ended  chan struct{}
	// These are guarded by the board. dead is a copy, as the component may be using the message.
	dead  *service.Message
	where string
	cause error
}

type skipRequest struct {
	// saved is set if the command has stored the dead letter itself.
	saved bool
	done  chan error
}

// board has the blocks of one engine.
type board struct {
	mu     sync.Mutex
	blocks map[string]*Block
	dead   atomic.Int64
}

type boardKey struct{}

func boardOf(res *service.Resources) *board {
	found, _ := res.GetOrSetGeneric(boardKey{}, &board{blocks: map[string]*Block{}})
	return found.(*board)
}

// DeadCount is how many dead letters an engine has written.
func DeadCount(res *service.Resources) int64 { return boardOf(res).dead.Load() }

// Block lets an operator skip a bad message, which may be nil. old is what the last call for that message returned, or nil.
func (p *Policy) Block(old *Block, m *service.Message, cause error) *Block {
	b, all := old, boardOf(p.res)
	if b == nil {
		b = &Block{policy: p, id: rand.Text(), since: time.Now(), ended: make(chan struct{})}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.blocks[b.id], b.cause = b, cause; m != nil {
		b.dead, b.where = p.DeadLetters.letterOf(context.Background(), m, cause), message.Where(m)
	}
	return b
}

// Advise names the command that skips a bad message, for /ready and the log.
func (p *Policy) Advise(cause error) error {
	if config := host.ConfigOf(p.res, engine.Stream(p.res)); config != "" {
		return health.Advise(cause, "foz skip "+host.Argument(config))
	}
	return cause
}

// Asked reports whether an operator waits for the message to be skipped.
func (b *Block) Asked() bool { return b != nil && b.asked.Load() != nil }

// End says that the message blocks no more. It returns nil.
func (b *Block) End() *Block {
	if b != nil {
		all := boardOf(b.policy.res)
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.blocks, b.id)
		close(b.ended)
	}
	return nil
}

// Skip does what an operator has asked for, and reports whether m is done with.
func (b *Block) Skip(ctx context.Context, m *service.Message, cause error) bool {
	if !b.Asked() {
		return false
	}
	var err error
	request := b.asked.Swap(nil)
	switch {
	case request == nil: // the command has given up
		return false
	case m == nil:
	case request.saved:
		err = keep(ctx, m)
	default:
		err = b.policy.DeadLetters.Send(ctx, m, cause)
	}
	if request.done <- err; err == nil && m != nil {
		b.policy.res.Logger().Warnf("Dead-lettered the message%s, as an operator has asked: %v", at(m), cause)
	}
	return err == nil
}

// Blockers lists an engine's blockers, oldest first.
func Blockers(res *service.Resources) (found []Blocker) {
	all := boardOf(res)
	all.mu.Lock()
	defer all.mu.Unlock()
	for b := range maps.Values(all.blocks) {
		shown := Blocker{ID: b.id, Record: health.Record{Component: engine.Name(b.policy.res), Position: b.where, Cause: redact.Error(b.cause), Since: b.since}}
		if b.dead != nil {
			shown.Line, shown.Nowhere = letter.Line(b.dead, shown.Cause), b.policy.DeadLetters.sink(message.OriginOf(b.dead)) == nil
		}
		found = append(found, shown)
	}
	slices.SortFunc(found, func(a, b Blocker) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	return found
}

// ErrMovedOn is the error of a skip that has come too late.
var ErrMovedOn = errors.New("that message is no longer stuck here, and has not been skipped")

// Skip has a blocker's component send it to the dead letters, at its next try. With saved, the caller has stored its Line instead.
func Skip(ctx context.Context, res *service.Resources, id string, saved bool) error {
	all, request := boardOf(res), &skipRequest{saved, make(chan error, 1)}
	all.mu.Lock()
	b := all.blocks[id]
	all.mu.Unlock()
	if b == nil {
		return ErrMovedOn
	} else if !b.asked.CompareAndSwap(nil, request) {
		return errors.New("another command is skipping that message")
	}
	defer b.asked.CompareAndSwap(request, nil)
	select {
	case err := <-request.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("waiting for the component: %w", ctx.Err())
	case <-b.ended:
	}
	if len(request.done) > 0 {
		return <-request.done
	}
	return ErrMovedOn
}
