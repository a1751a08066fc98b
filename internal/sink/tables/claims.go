package tables

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	// maxNotedName keeps a note within what an index takes.
	maxNotedName = 600
	// maxClaims bounds, for each source, the names that events may have us remember.
	maxClaims = 100_000
)

// claim says that a source has filled the table that a name leads to.
type claim struct {
	// exact is set if a database spelled the name, to which letter case may matter.
	exact bool
	// from is the table of a change input whose rows came first, as an origin has it.
	from  uint32
	table Located
	// noted is set once there is a note, and current while that is up to date.
	noted, current bool
	// first is the first message of this attempt that fills the table, while the note is not current.
	first *service.Message
}

// claims are by topic or log, whose partition is 0, and by the name that events have after routing.
type claims struct {
	bySource map[dedup.Key]map[Name]*claim
	waiting  []waitingClaim

	// The last event's, which the next mostly shares.
	delivery message.Delivery
	source   dedup.Key
	ofSource map[Name]*claim
	name     Name
	last     *claim
}

type waitingClaim struct {
	*claim
	source dedup.Key
	name   Name
}

func wholeSource(key dedup.Key) dedup.Key {
	key.Source.Partition = 0
	return key
}

func (c *claims) of(source dedup.Key) map[Name]*claim {
	if c.bySource[source] == nil {
		c.bySource[source] = map[Name]*claim{}
	}
	return c.bySource[source]
}

func (c *claims) startAttempt() {
	for _, w := range c.waiting {
		w.first = nil
	}
	c.waiting, c.delivery, c.ofSource = nil, nil, nil
}

func (c *claims) find(m *service.Message, name Name) *claim {
	if o := message.OriginOf(m); o.Delivery != c.delivery || c.ofSource == nil {
		key, _ := dedup.KeyOf(o)
		c.delivery, c.source, c.last = o.Delivery, wholeSource(key), nil
		c.ofSource = c.of(c.source)
	}
	if c.last == nil || name != c.name {
		c.name, c.last = name, c.ofSource[name]
	}
	return c.last
}

func (c *claims) stored(source dedup.Key, name Name) {
	if found := c.of(source)[name]; found != nil {
		found.noted, found.current = true, true
	}
}

// load makes the reader's notes these. One that someone has deleted is forgotten.
func (c *claims) load(f *Fence, reader string, rows Rows) {
	for source, names := range c.bySource {
		maps.DeleteFunc(names, func(name Name, old *claim) bool {
			_, kept := rows[RowKey{f.noteName(name), source}]
			return source.Group == reader && old.noted && !kept
		})
	}
	for key, n := range rows {
		name, ok := f.tableOf(key.Output)
		if !ok {
			continue
		}
		if old := c.of(key.Key)[name]; old == nil || !old.noted || old.current {
			found := cmp.Or(old, &claim{})
			found.exact, found.from = n[0]&1 == 1, uint32(n[0]>>1)
			found.table.Home, found.table.ID, found.noted, found.current = n[2], n[3], true, true
			c.of(key.Key)[name] = found
		}
	}
	c.last = nil
}

// Admitted reports whether an event may go to its table with no call of [Ledger.Admit].
func (l *Ledger) Admitted(m *service.Message, e *change.Event, table Located) bool {
	name := Name{e.Schema, e.Table}
	c := l.claims.find(m, name)
	if c == nil || c.table != table {
		return false
	}
	if !c.current && c.first == nil && (c.noted || e.Op.IsUpsert()) {
		c.first, l.claims.waiting = m, append(l.claims.waiting, waitingClaim{c, l.claims.source, name})
	}
	return true
}

// Admit refuses an event whose table has lost the rows that Foz put there, or
// has those of another source table. table is nil if there is none.
func (l *Ledger) Admit(ctx context.Context, m *service.Message, e *change.Event, table *Located) error {
	if table != nil && l.Admitted(m, e, *table) {
		return nil
	}
	name := Name{e.Schema, e.Table}
	if err := l.checkKept(ctx, name, table); err != nil || table == nil {
		return err
	}
	exact := message.FromDatabase(m)
	if exact || e.Op == change.Truncate {
		if err := l.checkAlone(ctx, name, *table); err != nil {
			return err
		}
	}
	c := l.claims.find(m, name)
	if c == nil {
		if len(l.claims.ofSource) >= maxClaims {
			clear(l.claims.ofSource)
		}
		c = &claim{exact: exact, from: message.OriginOf(m).Table}
		l.claims.ofSource[name] = c
	}
	c.current = c.current && c.table.Home == table.Home && c.table.ID == table.ID
	c.table = *table
	l.Admitted(m, e, *table)
	return nil
}

// Claims gives the notes that a transaction with these messages adds.
func (l *Ledger) Claims(msgs service.MessageBatch) Rows {
	rows := Rows{}
	for _, w := range l.claims.waiting {
		if w.current || l.conf.Fence == nil || w.source.Group == "" || len(w.name.Schema)+len(w.name.Table) > maxNotedName || !slices.Contains(msgs, w.first) {
			continue
		}
		numbers := Numbers{int64(w.from) << 1, noteOffset, w.table.Home, w.table.ID}
		if w.exact {
			numbers[0]++
		}
		rows[RowKey{l.conf.Fence.noteName(w.name), w.source}] = numbers
	}
	return rows
}

// checkAlone keeps tables whose names differ only by letter case from being merged.
func (l *Ledger) checkAlone(ctx context.Context, name Name, table Located) error {
	var alike []Name
	for _, names := range l.claims.bySource {
		for other, c := range names {
			if c.exact && other != name && strings.EqualFold(other.Schema, name.Schema) && strings.EqualFold(other.Table, name.Table) {
				alike = append(alike, other)
			}
		}
	}
	if len(alike) == 0 {
		return nil
	}
	found, err := l.store.Locate(ctx, alike)
	for other, at := range found {
		if at != table {
			continue
		}
		err = fmt.Errorf("its target is also that of source table %.200s, whose name differs only by letter case: "+
			"give each a target that is spelled exactly as it is, or have the output's table setting tell them apart", other)
		if l.Identified() {
			return l.afterReload(ctx, other, fmt.Errorf("%w. If the two are one table, run: %s", err, l.store.DeleteSQL(l.conf.Fence.noteName(other))))
		}
	}
	return err
}

// filled gives the noted claims of the sources that are being read.
func (l *Ledger) filled() (sources []dedup.Key) {
	for _, t := range l.tracks.Open(l) {
		if source := wholeSource(t.Key); !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	return sources
}

func (l *Ledger) checkKept(ctx context.Context, name Name, table *Located) error {
	for _, source := range l.filled() {
		if err := l.whyGone(ctx, name, l.claims.of(source)[name], table); err != nil {
			return l.afterReload(ctx, name, err)
		}
	}
	return nil
}

// afterReload returns cause, and has the next try see whether the note on name has been deleted.
func (l *Ledger) afterReload(ctx context.Context, name Name, cause error) error {
	for source, names := range maps.Clone(l.claims.bySource) {
		if c := names[name]; c != nil && c.noted {
			if _, err := l.load(ctx, source.Group); err != nil {
				return err
			}
		}
	}
	if l.goneSince.IsZero() {
		l.goneSince = time.Now()
	}
	return retry.After(cause, l.patience(l.goneSince))
}

func (l *Ledger) whyGone(ctx context.Context, name Name, c *claim, now *Located) error {
	if c == nil || !c.noted || now != nil && (now.Home != c.table.Home || now.ID == c.table.ID) {
		return nil
	}
	what := "has gone"
	if now != nil { // one that has rows was swapped in on purpose
		if full, err := l.store.HasRows(ctx, name); err != nil || full {
			return err
		}
		what = "has been replaced by an empty one"
	}
	return fmt.Errorf("the table that Foz had filled %s, so it would lack its earlier rows: put it back, or have the source send them again. "+
		"Then, or to go on without them, run: %s", what, l.store.DeleteSQL(l.conf.Fence.noteName(name)))
}

// lookForTables reports a table that has gone though no event has come for it.
func (l *Ledger) lookForTables(ctx context.Context) error {
	watched := map[Name]*claim{}
	for _, source := range l.filled() {
		for name, c := range l.claims.of(source) {
			if c.noted && (c.exact || !l.conf.Route.Varies()) { // tables by day, say, are dropped in their turn
				watched[name] = c
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(watched), func(a, b Name) int { return strings.Compare(a.String(), b.String()) })
	found, err := l.store.Locate(ctx, names)
	if err != nil {
		return err
	}
	l.unchecked = false
	for _, name := range names {
		var now *Located
		if at, ok := found[name]; ok {
			now = &at
		}
		if err := l.whyGone(ctx, name, watched[name], now); err != nil {
			l.gone.Set("", fmt.Errorf("table %.200s: %w", name, err))
			l.goneSince = cmp.Or(l.goneSince, time.Now())
			return nil
		}
	}
	l.gone.Clear()
	l.goneSince = time.Time{}
	return nil
}

// Leftovers implements [continuity.Table].
func (l *Ledger) Leftovers(ctx context.Context, key dedup.Key, from []uint32) (table string, err error) {
	err = l.Do(ctx, func() error {
		var names []Name
		for source, claims := range l.claims.bySource {
			earlier := source.Group == key.Group && source.Source.Name == key.Source.Name && source.Source.ID != key.Source.ID
			for name, c := range claims {
				if earlier && slices.Contains(from, c.from) {
					names = append(names, name)
				}
			}
		}
		found, err := l.store.Locate(ctx, names)
		for name := range found {
			if full, err := l.store.HasRows(ctx, name); err != nil || full {
				table = name.String()
				return err
			}
		}
		return err
	})
	return table, err
}
