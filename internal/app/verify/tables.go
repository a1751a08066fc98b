package verify

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/delivery/operator"
	"github.com/foz-stream/foz/internal/sink/tables"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// source is a table that is being read.
type source struct {
	*cdc.ReadTable
	index int
	state cdc.ReadState
	// targets are those that it is known to fill. lost stands in for the target of its rows that the output would refuse outright.
	targets []*target
	lost    *target
	// rows counts those that were read, and dead those that a processor has made dead letters of.
	rows, dead int64
	// doubt says why no difference is certain. With skipped or failed, not all of its rows were read.
	doubt                  string
	skipped, failed, again bool
	// resend are the rows that a repair would send.
	resend []resend
}

type resend struct {
	operator.RowKey
	deletes bool
}

// target is a table of the copy.
type target struct {
	output *output
	// view is nil for a [source.lost].
	view    *tables.View
	index   int
	sources []*source
	// ignored are the columns that are not compared.
	ignored []bool
	// key indexes the columns that tell rows apart. If there are none, rows are told apart by all of counted, and equal ones are counted.
	key, counted []int
	keyed        bool
	// keeps says why it may rightly have rows that the source lacks, or is "".
	keeps string

	// These are from the first pass: the rows that it should have, those that were paired, and how many of those differ in each column.
	rows, paired int64
	mismatches   []int64
	lacks        []string
	kept         int64

	missing, extra, different, undecided int64
	// byColumn counts the rows that differ in each column. Those in summed differ nearly everywhere, and are compared no more.
	byColumn []int64
	summed   []bool
	listed   []*suspect
	// doubt says why no difference is certain, and unsure why some rows are undecided.
	doubt, unsure string
	// unread is set if reading it has failed.
	again, unread bool
	// reread is set if sending rows again would not repair it, and refusal if nothing would.
	reread  bool
	refusal string
}

func (t *target) keyless() bool { return t.view != nil && len(t.key) == 0 }

func (t *target) differs() bool {
	return t.missing+t.extra+t.different > 0 || len(t.lacks) > 0 || t.view != nil && !t.view.Exists()
}

func (c *Check) newTarget(out *output, view *tables.View) *target {
	t := &target{output: out, view: view, index: len(c.targets)}
	if c.targets = append(c.targets, t); view == nil {
		return t
	}
	c.byView[view] = t
	t.mismatches, t.byColumn, t.summed = make([]int64, len(view.Columns)), make([]int64, len(view.Columns)), make([]bool, len(view.Columns))
	for i, column := range view.Columns {
		t.ignored = append(t.ignored, c.ignores(view, column.Name) || view.Hidden[i] != "")
	}
	if !c.db.RemovesRows() {
		t.keeps = "the input doesn't send all deletes and truncates"
	}
	for _, f := range out.records.Feeds {
		captured := func(from *cdc.ReadTable) bool { return from.Checksum() == f.Table }
		switch {
		case !f.Fills(view):
		case !c.isOurs(f):
			t.keeps = f.Source.Source.Name + " has filled it too"
		case f.Table != 0 && !slices.ContainsFunc(c.db.Tables, captured):
			t.keeps = "a table that this input doesn't capture has filled it too"
		}
	}
	return t
}

// targetOf returns the target that a source fills.
func (c *Check) targetOf(s *source, out *output, view *tables.View) *target {
	t := c.byView[view]
	if view == nil {
		t = s.lost
	}
	if t == nil {
		t = c.newTarget(out, view)
	}
	if view == nil {
		s.lost = t
	}
	if !slices.Contains(t.sources, s) {
		t.sources, s.targets = append(t.sources, s), append(s.targets, t)
	}
	return t
}

// ignores reports whether --ignore names a column: alone, or after its table, with or without the schema.
func (c *Check) ignores(view *tables.View, column string) (ignored bool) {
	full := strings.ToLower("." + view.Label + "." + column)
	for _, item := range c.Ignore {
		if strings.HasSuffix(full, "."+strings.ToLower(item)) {
			c.usedIgnores[item], ignored = true, true
		}
	}
	return ignored
}

// setKey takes the columns that the first of its events writes, which start with its key.
func (t *target) setKey(columns []int, keys int) {
	if t.keyed, t.key = true, columns[:keys]; keys == 0 {
		t.counted = slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return t.ignored[i] })
	}
}

func (c *Check) lack(t *target, column string) {
	if !slices.Contains(t.lacks, column) && !c.ignores(t.view, column) {
		t.lacks = append(t.lacks, column)
	}
}

// A row's hashes have eight bytes for each column of its table. Those of a column that is not to be compared are zero.
const hashSize = 8

// The seed is new for each run, so two values whose hashes collide in one would not in the next.
var seed, otherSeed = maphash.MakeSeed(), maphash.MakeSeed()

// appendRow appends the hashes of a row whose cells are for these columns. It leaves the cells comparable.
func (t *target) appendRow(dst []byte, columns []int, cells [][]byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, hashSize*len(t.ignored))...)
	for n, i := range columns {
		hash := uint64(1)
		if cells[n] != nil {
			if tidy := t.view.Tidy[i]; tidy != nil {
				cells[n] = tidy(cells[n])
			}
			hash = max(maphash.Bytes(seed, cells[n]), 2)
		}
		if !t.ignored[i] {
			binary.LittleEndian.PutUint64(dst[start+hashSize*i:], hash)
		}
	}
	return dst
}

// appendKey appends what tells a row from the others: its key's cells, which are at these indexes, or else a digest of its hashes.
func (t *target) appendKey(dst []byte, cells [][]byte, at []int, hashes []byte) []byte {
	if len(t.key) > 0 {
		for _, n := range at {
			dst = cdc.AppendKey(dst, cells[n])
		}
		return dst
	}
	var room [256]byte
	all := room[:0]
	for _, i := range t.counted {
		all = append(all, hashes[hashSize*i:hashSize*(i+1)]...)
	}
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, maphash.Bytes(seed, all)), maphash.Bytes(otherSeed, all))
}

const unset = "\x00\x00\x00\x00\x00\x00\x00\x00"

func hashAt(hashes string, column int) string { return hashes[hashSize*column : hashSize*(column+1)] }

// differing lists the columns in which a row is not as expected.
func (t *target) differing(expected, actual string) (columns []int) {
	if expected == actual {
		return nil
	}
	for i := range t.ignored {
		if want := hashAt(expected, i); want != hashAt(actual, i) && want != unset && !t.summed[i] {
			columns = append(columns, i)
		}
	}
	return columns
}

func indexes(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// findTargets looks for those that a source fills but may have no rows for: where its truncate would go, and where it has written before.
func (c *Check) findTargets(ctx context.Context, s *source) error {
	sent, _, err := c.route(ctx, c.db.Truncate(s.ReadTable))
	if err != nil {
		return err
	}
	for _, out := range c.outputs {
		bound, err := out.Tables.Bind(ctx, sent[out.Output])
		if err != nil {
			return err
		}
		for _, b := range bound {
			if b.View == nil || b.Refusal != nil || !b.View.Exists() && !c.untouched() {
				continue
			}
			t := c.targetOf(s, out, b.View)
			for _, column := range s.Sent() {
				if c.untouched() && b.View.Exists() && b.View.Column(column.Name) < 0 {
					c.lack(t, column.Name)
				}
			}
		}
		for _, f := range out.records.Feeds {
			if !f.Ours || f.Table != s.Checksum() || !c.isOurs(f) {
				continue
			}
			if view, err := out.Tables.Describe(ctx, f.Name); err != nil {
				return fmt.Errorf("table %v: %w", f.Name, err)
			} else if view.Exists() {
				c.targetOf(s, out, view)
			}
		}
	}
	return nil
}
