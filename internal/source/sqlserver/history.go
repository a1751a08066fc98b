package sqlserver

import (
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// commit is a row of cdc.lsn_time_mapping. After a restore LSNs are reused, but never
// with the same time, so a database that has this commit has all the earlier ones too.
type commit struct {
	LSN cdc.LSN `json:"lsn"`
	// Clock is the server's local time as if it were UTC, as its offset changes.
	Clock time.Time `json:"clock"`
}

func commitAt(lsn cdc.LSN, at time.Time) commit {
	_, offset := at.Zone()
	return commit{lsn, at.UTC().Add(time.Duration(offset) * time.Second)}
}

func (c commit) is(other commit) bool { return c.LSN == other.LSN && c.Clock.Equal(other.Clock) }

func (c commit) String() string {
	return "LSN " + lsnText(c.LSN) + " of " + c.Clock.Format(time.DateTime)
}

// history is the SQL Server-specific part of a checkpoint. It shows whether a database has all that was sent.
type history struct {
	// Commits are a sample of those that were read, oldest first. Nothing after the first was sent, so
	// reading can continue from any of them that the database has. The last is at or past the checkpoint.
	Commits []commit `json:"commits"`
	// Ahead is set while rows that were read from the tables may reflect commits that are not yet captured.
	Ahead bool `json:"ahead,omitempty"`
	// Fork is the database's recovery fork GUID, if the server shows it.
	Fork string `json:"fork,omitempty"`
}

func (h history) sent() commit { return h.Commits[0] }
func (h history) last() commit { return h.Commits[len(h.Commits)-1] }

// withRead adds a commit that is about to be read. The cleanup job may remove the
// one that was sent, so others are kept too: one an hour, and fewer as they age.
func (h history) withRead(c commit) history {
	if c.LSN.Compare(h.last().LSN) <= 0 {
		return h
	}
	kept := append(slices.Clone(h.Commits), c)
	for i := len(kept) - 2; i > 0; i-- {
		if next := kept[i+1].Clock; next.Sub(kept[i-1].Clock) <= max(time.Hour, c.Clock.Sub(next)) {
			kept = slices.Delete(kept, i, i+1)
		}
	}
	h.Commits = kept
	return h
}

// withSent records a commit whose changes are about to be sent.
func (h history) withSent(c commit) history {
	if c.LSN.Compare(h.sent().LSN) > 0 {
		later := slices.DeleteFunc(slices.Clone(h.Commits), func(old commit) bool { return old.LSN.Compare(c.LSN) <= 0 })
		h.Commits = append([]commit{c}, later...)
	}
	return h
}
