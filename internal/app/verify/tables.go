package verify

import (
	"context"
	"encoding/binary"
	"errors"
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
	// keeps says why it rightly has rows that the source lacks, and mayKeep why Foz can't tell. recorded is set if the output knows all that fills it.
	keeps, mayKeep string
	recorded       bool
	// undeleted is set if the processors make no deletes of its rows.
	undeleted bool
	// unstable are the columns that the processors give another value each time. They are ignored too.
	unstable []int

	// These are from the first pass: the rows that it should have, those that were paired, and how many of those differ in each column.
	rows, paired int64
	mismatches   []int64
	lacks        []string
	// kept counts the rows that it may keep, and unkeyed those with a NULL in their key.
	kept, unkeyed int64

	missing, extra, different, undecided int64
	// byColumn counts the rows that differ in each column. Those in summed differ nearly everywhere, and are compared no more.
	byColumn []int64
	summed   []bool
	listed   []*suspect
	// doubt says why no difference is certain, and unsure why some rows are undecided.
	doubt, unsure string
	// unread is set if reading it has failed, and rescanned once its suspects have needed a scan.
	again, unread, rescanned bool
	// reread is set if sending rows again would not repair it. refusal says why the output would refuse some, and stays why extra ones must stay.
	reread         bool
	refusal, stays string
}

func (t *target) keyless() bool { return t.view != nil && len(t.key) == 0 }

func (t *target) differs() bool {
	return t.missing+t.extra+t.different > 0 || len(t.unstable) > 0 && t.rows > 0 || len(t.lacks) > 0 || t.view != nil && !t.view.Exists()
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
	c.findOtherFeeds(t)
	return t
}

// findOtherFeeds looks for what else may have written rows that the source lacks.
func (c *Check) findOtherFeeds(t *target) {
	records := t.output.records
	if c.IgnoreExtra {
		t.keeps = "--ignore-extra is set"
	} else if !c.db.RemovesRows() {
		t.keeps = "the input doesn't send all deletes and truncates"
	}
	if !records.Complete && len(c.sources) < len(c.db.Tables) && (!c.untouched() || !c.isNamesake(t.view)) {
		t.mayKeep = "the output has no record of which source tables fill it"
	}
	for _, f := range records.Feeds {
		captured := func(from *cdc.ReadTable) bool { return from.Checksum() == f.Table }
		switch {
		case !f.Fills(t.view):
		case !c.isOurs(f):
			t.keeps = f.Source.Source.Name + " has filled it too"
		case f.Log != "" && f.Log != c.db.Source.ID && c.db.Source.ID != "":
			t.mayKeep = "another checkpoint has filled it too, which may be another database's"
		case f.Table != 0 && !slices.ContainsFunc(c.db.Tables, captured):
			t.keeps = "a table that this input doesn't capture has filled it too"
		case f.Table != 0 && f.Ours:
			t.recorded = records.Complete || len(c.db.Tables) == 1
		}
	}
}

// isNamesake reports whether a table is named as one of the sources is, and no other captured table could have that name.
func (c *Check) isNamesake(view *tables.View) bool {
	n := 0
	for _, from := range c.db.Tables {
		if strings.EqualFold(from.Name.Table, view.Name.Table) {
			n++
		}
	}
	fixed := slices.ContainsFunc(c.outputs, func(out *output) bool { return out.Settings.Get("table").Exists() })
	return !fixed && (n == 1 || !slices.ContainsFunc(c.outputs, func(out *output) bool { return out.Settings.Get("schema").Exists() }))
}

// isAlone reports whether one source is known to fill it alone, so that it may lose a row by its key.
func (t *target) isAlone() bool {
	return t.view == nil || t.recorded && t.keeps == "" && t.mayKeep == "" && len(t.sources) == 1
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

// setKey takes the columns that the first of its events writes, which start with its key. With varying, other events may write others.
func (t *target) setKey(columns []int, keys int, varying bool) {
	if t.keyed, t.key = true, columns[:keys]; keys > 0 {
		return
	}
	t.counted = slices.DeleteFunc(indexes(len(t.ignored)), func(i int) bool {
		c := t.view.Columns[i]
		return t.ignored[i] || !slices.Contains(columns, i) && (!varying || c.Default || c.Generated || i == t.view.SoftDelete)
	})
}

var errVarying = errors.New("it has no key, and only some of its rows set a column that has a default, so Foz can't count them")

// complete gives the hashes of a row with no key a NULL for each column that it leaves out.
func (t *target) complete(hashes []byte) error {
	for i, c := range t.view.Columns {
		switch hash := hashes[hashSize*i:][:hashSize]; {
		case (string(hash) != unset) == slices.Contains(t.counted, i):
		case c.Default || string(hash) != unset:
			return errVarying
		default:
			binary.LittleEndian.PutUint64(hash, nullHash)
		}
	}
	return nil
}

func (c *Check) lack(t *target, column string) {
	if !slices.Contains(t.lacks, column) && !c.ignores(t.view, column) {
		t.lacks = append(t.lacks, column)
	}
}

// A row's hashes have eight bytes for each column of its table. Those of a column that is not to be compared are zero.
const hashSize, nullHash = 8, 1

// The seed is new for each run, so two values whose hashes collide in one would not in the next.
var seed, otherSeed = maphash.MakeSeed(), maphash.MakeSeed()

// appendRow appends the hashes of a row whose cells are for these columns. It leaves the cells comparable.
func (t *target) appendRow(dst []byte, columns []int, cells [][]byte) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, hashSize*len(t.ignored))...)
	for n, i := range columns {
		hash := uint64(nullHash)
		if cells[n] != nil {
			if tidy := t.view.Tidy[i]; tidy != nil {
				cells[n] = tidy(cells[n])
			}
			hash = max(maphash.Bytes(seed, cells[n]), nullHash+1)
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
