package postgres

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
)

// never is the end of the current timeline.
const never = pglogrepl.LSN(math.MaxInt64)

// timeline is one branch of the WAL. Each promotion or point-in-time recovery begins a new one.
type timeline struct {
	id  uint32
	end pglogrepl.LSN
}

// history is the timelines that make up a server's WAL, oldest first.
type history []timeline

// parseHistory reads a timeline's history file, which lists its ancestors.
func parseHistory(file string, current uint32) (history, error) {
	var h history
	for line := range strings.Lines(file) {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		id, err := strconv.ParseUint(words[0], 10, 32)
		if err != nil || len(words) < 2 {
			return nil, fmt.Errorf("line %.100q is not a timeline and an LSN", line)
		}
		end, err := pglogrepl.ParseLSN(words[1])
		if err != nil {
			return nil, fmt.Errorf("line %.100q: %w", line, err)
		}
		h = append(h, timeline{uint32(id), end})
	}
	return append(h, timeline{current, never}), nil
}

// current names the current timeline, as a checkpoint stores it.
func (h history) current() string { return h[len(h)-1].name() }

func (t timeline) name() string { return strconv.FormatUint(uint64(t.id), 10) }

// endOf returns where the WAL left the named timeline, or 0 if it was never on it.
func (h history) endOf(name string) pglogrepl.LSN {
	for _, t := range h {
		if t.name() == name {
			return t.end
		}
	}
	return 0
}

// fork returns where two histories diverge. Timeline ids alone don't tell, as two standbys can be promoted to the same id.
func (h history) fork(other history) (common pglogrepl.LSN) {
	for i := range min(len(h), len(other)) {
		if h[i].id != other[i].id {
			break
		}
		if common = min(h[i].end, other[i].end); h[i].end != other[i].end {
			break
		}
	}
	return common
}
