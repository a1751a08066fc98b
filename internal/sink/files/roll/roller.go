// Package roll writes messages to files that close on a timer, at any [store.Store].
//
// Each batch is appended to a log under _foz/<writer>/, with the positions of
// its messages, before it is acknowledged. A closed log is published in steps
// that anyone can take up again from what they find in that folder (publish.go),
// and only if it has the checksum of what was acknowledged (damage.go).
// A lease (lease.go) says who does. Clocks only decide when a lease may be taken:
// nothing is lost if they are wrong, as a writer checks its lease after each append.
package roll

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/delivery/turn"
	"github.com/foz-stream/foz/internal/format/parquet"
	"github.com/foz-stream/foz/internal/sink/files/store"
)

// tick is how late a file may close.
const tick = 20 * time.Millisecond

// Config is a roller's settings.
type Config struct {
	Writer string
	Lease  time.Duration
	Names  *Names
	Format Format
	Limits Limits
	// Tracker is nil when messages have no positions of their own.
	Tracker *dedup.Tracker
	// SetAside makes a dead letter of a value that is no JSON object, in place of a line in _rejected.
	SetAside bool
}

// Format is how a log becomes a file. Its JSON is stored.
type Format struct {
	Gzip    bool             `json:"gzip,omitempty"`
	Parquet *parquet.Options `json:"parquet,omitempty"`
}

// Limits say when a file closes. A time of zero is no limit.
type Limits struct {
	Every, Idle time.Duration
	Bytes       int64
}

func (l Limits) due(f *file, now time.Time) bool {
	return f.full || f.sum.Size >= l.Bytes || l.Every > 0 && now.Sub(f.opened) >= l.Every || l.Idle > 0 && now.Sub(f.written) >= l.Idle
}

// site is what all of a roller's parts share.
type site struct {
	store     store.Store
	res       *service.Resources
	log       *service.Logger
	progress  *dedup.Progress
	published *service.MetricCounter
	// token tells this roller's leases from all others.
	token string
	lease time.Duration
	// removable is the Unix time, in nanoseconds, until which a missing lease may be a writer's doing.
	removable atomic.Int64
	// outage is the Unix time, in nanoseconds, at which the store was last out of reach.
	outage atomic.Int64
	recent recentFiles
}

// Roller is safe for concurrent use.
type Roller struct {
	*site
	config  Config
	dropped *service.MetricCounter

	life    context.Context
	end     context.CancelFunc
	ticking sync.Once
	ticker  sync.WaitGroup

	// turn guards what follows.
	turn turn.Lock
	term *term // nil without the lease
	// owed has the unpublished files of a term whose lease was deleted.
	owed []*file
	// marks cover what is staged or published.
	marks  dedup.StoredOffsets
	lastID time.Time
	// landed has the messages of an append that failed, and yet was made.
	landed service.MessageBatch
	data   []byte
}

// New returns a roller that owns st. It does nothing until Connect.
func New(res *service.Resources, st store.Store, c Config) *Roller {
	r := &Roller{
		site: &site{
			store: st, res: res, log: res.Logger(), progress: dedup.ProgressOf(res),
			published: res.Metrics().NewCounter("foz_files_published"), token: random(), lease: c.Lease,
			recent: recentFiles{suspects: map[string]store.Sum{}},
		},
		config: c, dropped: res.Metrics().NewCounter("foz_dropped", "reason"),
		turn: turn.New(), marks: dedup.StoredOffsets{},
	}
	r.progress.Want()
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Connect tries once to take the lease, and starts on what an earlier run left.
func (r *Roller) Connect(ctx context.Context) error {
	return r.turn.Do(ctx, func() error { return r.tend(ctx) })
}

// Inspect implements [continuity.Destination]. It takes the lease, as only then are the positions all there.
func (r *Roller) Inspect(ctx context.Context, reader string) (c continuity.Contents, err error) {
	stored := continuity.Stored{Held: map[dedup.Key]continuity.Held{}}
	err = r.turn.Do(ctx, func() error {
		if r.life.Err() != nil {
			return errors.New("the output has closed")
		} else if err := r.tend(ctx); err != nil {
			return err
		}
		for key, mark := range r.marks {
			if key.Group == reader {
				stored.Held[key] = continuity.Held{Offset: &mark}
			}
		}
		return nil
	})
	return continuity.Contents{Outputs: map[string]*continuity.Stored{"": &stored}}, err
}

// tend leaves the roller with a lease, and with an open file only if that takes more.
func (r *Roller) tend(ctx context.Context) error {
	if r.term != nil && r.term.lost() {
		r.term, r.owed = nil, r.term.stop()
	}
	if r.term == nil {
		term, marks, err := r.startTerm(ctx, r.config.Writer, &r.owed)
		if err != nil {
			return err
		}
		r.term = term
		r.addMarks(marks)
		r.ticking.Do(func() { r.ticker.Go(r.keepTime) })
	}
	if f := r.term.open; f != nil && (f.failed != nil || r.config.Limits.due(f, time.Now())) {
		return r.closeFile(ctx)
	}
	return nil
}

func (r *Roller) addMarks(marks dedup.StoredOffsets) { merge(r.marks, marks) }

// closeFile hands the open file over to be published.
func (r *Roller) closeFile(ctx context.Context) error {
	f := r.term.open
	if f.failed != nil { // only the store knows what became of the append
		before := f.sum.Size
		if err := r.term.readNotes(ctx, f); err != nil && !errors.Is(err, store.ErrDamaged) { // publishing judges that
			return fmt.Errorf("closing a file after a failed write: %w", err)
		}
		if r.addMarks(f.marks); f.sum.Size > before {
			r.landed = f.failed
		}
		if f.failed = nil; f.sum.Size == 0 {
			f.Name = ""
		}
	}
	r.term.open = nil
	r.term.closed <- f
	return nil
}

func (r *Roller) keepTime() {
	for retry.Sleep(r.life, tick) == nil {
		if r.Connect(r.life) != nil && r.life.Err() == nil {
			_ = retry.Do(r.life, r.res, "", r.Connect) // it fails only at the end
		}
	}
}

// Close publishes all that is staged, and waits out faults for that. What it
// leaves when ctx ends is safe. No other call may be under way.
func (r *Roller) Close(ctx context.Context) error {
	defer r.store.Close()
	r.end()
	r.ticker.Wait()
	return r.turn.Do(context.WithoutCancel(ctx), func() (err error) {
		for err == nil && (r.term != nil || len(r.owed) > 0) {
			if r.term == nil {
				err = retry.Do(ctx, r.res, "", r.tend)
			}
			if r.term != nil {
				err = r.finishTerm(ctx)
			}
		}
		return err
	})
}

func (r *Roller) finishTerm(ctx context.Context) error {
	t := r.term
	defer func() { r.term, r.owed = nil, t.stop() }()
	if t.open != nil {
		err := retry.Do(ctx, r.res, "", func(ctx context.Context) error {
			if err := r.closeFile(ctx); !t.lost() {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return t.finish(ctx)
}
