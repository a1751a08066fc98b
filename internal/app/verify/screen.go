package verify

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/redact"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// An entry's id is the number of its target, and its key. Its data is its side, the number of its source, a hash of its source
// row (or zero), its own hashes, and its source's key.
const numberSize, headSize = 4, 1 + 4 + hashSize

// refused stands for each hash of a row that the output would refuse.
const refused = "\xff\xff\xff\xff\xff\xff\xff\xff"

func appendNumber(dst []byte, n int) []byte { return binary.LittleEndian.AppendUint32(dst, uint32(n)) }

func numberOf(text string) int { return int(binary.LittleEndian.Uint32([]byte(text[:numberSize]))) }

func (t *target) hashesOf(data string) string {
	return data[headSize:][:hashSize*len(t.ignored)]
}

// entries builds the entries of a page in one allocation.
type entries struct {
	text []byte
	ends []int
}

func (b *entries) endPart() { b.ends = append(b.ends, len(b.text)) }

// addRow takes a row whose cells are for these columns, and whose key's cells are at these indexes. sourceKey has the source's own.
func (b *entries) addRow(side byte, from int, t *target, columns []int, cells [][]byte, at []int, sourceKey [][]byte) {
	b.text = append(appendNumber(append(b.text, side), from), unset...)
	start := len(b.text)
	b.text = t.appendRow(b.text, columns, cells)
	hashes := b.text[start:]
	for _, cell := range sourceKey {
		b.text = cdc.AppendKey(b.text, cell)
	}
	b.endPart()
	b.text = t.appendKey(appendNumber(b.text, t.index), cells, at, hashes)
	b.endPart()
}

func (b *entries) take() []entry {
	text, all, start := string(b.text), make([]entry, len(b.ends)/2), 0
	for i := range all {
		middle, end := b.ends[2*i], b.ends[2*i+1]
		all[i], start = entry{data: text[start:middle], id: text[middle:end]}, end
	}
	b.text, b.ends = b.text[:0], b.ends[:0]
	return all
}

// pagesAhead is how far the reading of a side may lead the join.
const pagesAhead = 4

// screening is the first pass, which reads every row of both sides.
type screening struct {
	*Check
	ctx      context.Context
	join     join
	suspects *spool
	// queue has the targets that are yet to be read, and pages comes from the one that is being read.
	queue    []*target
	queued   map[*target]bool
	scanning *target
	pages    chan []entry
	failure  error
}

func (c *Check) screen(ctx context.Context, suspects *spool) error {
	ctx, cancel := context.WithCancel(ctx)
	s := &screening{Check: c, ctx: ctx, suspects: suspects, queued: map[*target]bool{}}
	s.join = join{budget: joinBudget, pair: s.pair, single: s.single, counts: func(id string) bool { return c.targets[numberOf(id)].keyless() }}
	defer s.join.close()
	defer func() {
		cancel()
		for open := s.pages != nil; open; {
			_, open = <-s.pages
		}
	}()
	for _, from := range c.sources {
		if from.Problem != nil || from.skipped {
			continue
		}
		if err := s.readSource(from); err != nil {
			if ctx.Err() != nil || errors.As(err, new(joinError)) {
				return err
			}
			from.doubt, from.failed, from.again = redact.Error(err), true, true // DDL is the usual cause
		}
		for _, t := range from.targets {
			s.enqueue(t)
		}
		if err := s.readTargets(true); err != nil {
			return err
		}
		s.join.lead = 0
	}
	c.total = c.read
	for _, t := range c.targets {
		if t.keeps != "" {
			t.kept += t.unkeyed
		} else if t.unkeyed > 0 {
			t.extra, t.reread = t.unkeyed, true
		}
	}
	return s.join.finish()
}

// joinError is one that is no table's own.
type joinError struct{ error }

func (s *screening) readSource(from *source) error {
	if err := s.findTargets(s.ctx, from); err != nil {
		return err
	}
	counted := func(rows int) error {
		from.rows, s.read = from.rows+int64(rows), s.read+int64(rows)
		s.doing("Comparing " + from.String())
		if err := s.readTargets(false); err != nil {
			return joinError{err}
		}
		return pace(s.ctx, s.sourceRate, rows)
	}
	if raw, ok := s.reader.(cdc.RawScanner); ok {
		if v := s.verbatim(from); v != nil {
			return s.readVerbatim(raw, from, v, counted)
		}
	}
	return s.reader.Scan(s.ctx, from.ReadTable, s.pageRows(), func(rows []cdc.ReadRow) error {
		if from.rows == 0 {
			if err := s.probe(from, rows[:min(len(rows), probeRows)]); err != nil {
				return err
			}
		}
		all, dead, err := s.expect(s.ctx, from, rows, false)
		if from.dead += int64(dead); err != nil {
			return err
		}
		for _, e := range all {
			if err := s.addExpected(from, &rows[e.from], e); err != nil {
				return joinError{err}
			}
		}
		return counted(len(rows))
	})
}

func (s *screening) addExpected(from *source, row *cdc.ReadRow, e expected) error {
	t := e.target
	if e.isDelete() {
		return nil
	} else if t.rows++; t.view != nil && !t.view.Exists() {
		t.missing++
		return nil
	}
	s.enqueue(t)
	var room [numberSize + headSize]byte
	head := string(binary.LittleEndian.AppendUint64(appendNumber(append(appendNumber(room[:0], t.index), sourceSide), from.index), rawHash(row)))
	hashes := e.hashes
	if e.refusal != "" {
		hashes = strings.Repeat(refused, len(t.ignored))
	}
	return s.join.add(entry{head[:numberSize] + e.key, head[numberSize:] + hashes + string(row.ID)})
}

// enqueue has a target read, once. One that has got no row is taken to have its own key.
func (s *screening) enqueue(t *target) {
	if s.queued[t] || t.view == nil || !t.view.Exists() {
		return
	}
	if key := slices.Sorted(slices.Values(t.view.RowKey)); !t.keyed && len(key) > 0 {
		t.setKey(key, len(key), false)
	} else if !t.keyed {
		t.setKey(indexes(len(t.ignored)), 0, false)
	}
	s.queued[t], s.queue = true, append(s.queue, t)
}

// readTargets adds the targets' rows: all that are left, or until they have caught up with the source's.
func (s *screening) readTargets(all bool) error {
	for (all || s.join.lead > 0) && (s.pages != nil || len(s.queue) > 0) {
		if s.pages == nil {
			s.scanning, s.queue, s.pages = s.queue[0], s.queue[1:], make(chan []entry, pagesAhead)
			go s.scanTarget(s.scanning, s.pages)
		}
		page, open := <-s.pages
		if !open {
			if s.pages = nil; s.failure != nil {
				s.scanning.doubt, s.scanning.again, s.scanning.unread = redact.Error(s.failure), true, true
			}
		}
		for _, e := range page {
			if err := s.join.add(e); err != nil {
				return err
			}
		}
	}
	return s.ctx.Err()
}

func (s *screening) scanTarget(t *target, pages chan<- []entry) {
	defer close(pages)
	var b entries
	var cells [][]byte
	columns := indexes(len(t.ignored))
	s.failure = t.output.Tables.Scan(s.ctx, t.view, t.key, s.pageRows(), func(p *change.Page) error {
		for i := range p.Len() {
			cells = p.Row(cells[:0], i)
			if slices.ContainsFunc(t.key, func(i int) bool { return cells[i] == nil }) {
				t.unkeyed++ // no event can have written it
			} else {
				b.addRow(targetSide, 0, t, columns, cells, t.key, nil)
			}
		}
		pages <- b.take()
		return cmp.Or(s.ctx.Err(), pace(s.ctx, s.targetRate, p.Len()))
	})
	if s.failure != nil {
		s.failure = fmt.Errorf("reading it: %w", s.failure)
	}
}

// A suspect is spooled as its entry's id and data, and the numbers of the columns in which it differs from its partner.
func (s *screening) pair(id, source, target string) error {
	t := s.targets[numberOf(id)]
	if hashAt(t.hashesOf(source), 0) == refused {
		return s.suspects.add(id, source, "")
	}
	t.paired++
	var columns []byte
	for _, i := range t.differing(t.hashesOf(source), t.hashesOf(target)) {
		t.mismatches[i]++
		columns = appendNumber(columns, i)
	}
	if columns == nil || t.keyless() {
		return nil
	}
	return s.suspects.add(id, source, string(columns))
}

func (s *screening) single(e entry, count int) error {
	t := s.targets[numberOf(e.id)]
	switch {
	case t.unread || slices.ContainsFunc(t.sources, func(from *source) bool { return from.failed }):
		return nil
	case e.data[0] == targetSide && t.keeps != "":
		t.kept += int64(count)
		return nil
	}
	return s.suspects.add(e.id, e.data, "")
}
