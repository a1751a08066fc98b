package verify

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// probeRows is how many of a table's rows are used to find out what the processors do.
const probeRows = 64

// rawHash is the same for two reads of a source row that has not changed. It is never 0.
func rawHash(row *cdc.ReadRow) uint64 { return max(maphash.Bytes(seed, row.Value()), 1) }

// probe finds the columns that the processors fill anew each time, such as a processing time, and the targets that get no deletes.
func (s *screening) probe(from *source, rows []cdc.ReadRow) error {
	if s.untouched() {
		return nil
	}
	first, _, err := s.expect(s.ctx, from, rows, false)
	if err != nil {
		return err
	}
	time.Sleep(2 * time.Millisecond)
	second, _, err := s.expect(s.ctx, from, rows, false)
	if err != nil {
		return err
	}
	gone := make([]cdc.ReadRow, len(rows))
	for i, row := range rows {
		gone[i] = row.AsDelete()
	}
	deletes, _, err := s.expect(s.ctx, from, gone, false)
	for n, e := range first {
		t := e.target
		if e.hashes == "" || s.queued[t] {
			continue
		}
		t.undeleted = !slices.ContainsFunc(deletes, func(d expected) bool { return d.target == t && d.isDelete() })
		if len(second) != len(first) || second[n].target != t || second[n].hashes == "" {
			continue
		}
		for _, i := range t.differing(e.hashes, second[n].hashes) {
			if !t.ignored[i] && !slices.Contains(t.key, i) {
				t.ignored[i], t.unstable, t.counted = true, append(t.unstable, i), slices.DeleteFunc(t.counted, func(other int) bool { return other == i })
			}
		}
	}
	return err
}
