package cdc

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/model/message"
)

// LSN is a log sequence number: a position in the source's transaction log.
type LSN = message.LSN

// stateFormat is the version of what a stored State means.
const stateFormat = 2

// State is a checkpoint.
type State struct {
	Format int `json:"foz_cdc"`
	// ID changes when capture starts over with a new checkpoint.
	ID string `json:"id"`
	// Run identifies the process that stored it.
	Run string `json:"run"`
	// Epoch grows whenever a position might be reused for different data, as deduplication skips nothing from a later epoch.
	Epoch int64 `json:"epoch"`
	// Timeline is the server's timeline. A new one starts a new epoch.
	Timeline string `json:"era,omitempty"`
	// LSN is the position up to which all changes are acknowledged.
	LSN LSN `json:"lsn"`
	// Tables is keyed by [Name.String].
	Tables map[string]TableState `json:"tables"`
	// Destinations is what the outputs had stored by then. It is replaced, never changed.
	Destinations []continuity.OutputState `json:"destinations,omitempty"`
	// Expected is a destination's last transaction, until it has been seen in the transaction log.
	Expected *Expected `json:"expected,omitempty"`
	// Accepted is the first epoch after a divergence that on_gap skipped. Earlier positions belong to another history.
	Accepted int64 `json:"accepted,omitempty"`
	// Source is for the source's own use. It is replaced, never changed.
	Source json.RawMessage `json:"source,omitempty"`
	// Stopped is set in a process's last checkpoint.
	Stopped bool `json:"stopped,omitempty"`
	// Upgraded is set in a checkpoint that was read from format 1, which had none of the five fields above.
	Upgraded bool `json:"-"`
}

// Expected is a transaction past the checkpoint. It is replaced, never changed.
type Expected struct {
	Block    int64  `json:"block"`
	Checksum uint32 `json:"sum,omitempty"`
	// Lost is set if the transaction log is known not to have it.
	Lost bool `json:"lost,omitempty"`
}

// Phase is how far the capture of a table has got.
type Phase string

// The changes of a Waiting table are skipped, as its snapshot will include them.
// Those of a Snapshotting table are sent, as some of its rows may already have been.
const (
	Waiting      Phase = "waiting"
	Snapshotting Phase = "copying"
	Streaming    Phase = "streaming"
)

// TableState is a table's part of a checkpoint.
type TableState struct {
	// ID changes when the name comes to mean another table, or changes
	// were missed. It is empty for a table that is no longer captured.
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// From is the first LSN that the source had captured for the table when Foz first saw it.
	From LSN `json:"from,omitzero"`
	// Stale is set while the destination has rows from an earlier ID.
	Stale bool `json:"stale,omitempty"`
	// A snapshot in the order of Key has read Rows rows, up to the key values in After.
	Key   []string `json:"key,omitempty"`
	After []string `json:"after,omitempty"`
	Rows  int64    `json:"rows,omitempty"`
}

// wasSent reports whether the destination may have rows of the table.
func (t TableState) wasSent() bool { return t.Stale || t.ID != "" && t.Phase != Waiting }

// NewState returns the checkpoint of a first start at lsn.
func NewState(lsn LSN) State {
	return State{Format: stateFormat, ID: rand.Text()[:16], LSN: lsn, Tables: map[string]TableState{}}
}

// ErrCorrupt is the error for stored text that is not a checkpoint.
var ErrCorrupt = errors.New("it is not a valid Foz checkpoint")

// ParseState reads what [State.Text] wrote.
func ParseState(text []byte) (s State, err error) {
	err = json.Unmarshal(text, &s)
	if s.Format > stateFormat {
		return s, fmt.Errorf("a later release of Foz wrote format %d there, and this release reads formats up to %d: upgrade Foz", s.Format, stateFormat)
	}
	if err != nil || s.Format < 1 || s.ID == "" || s.Tables == nil {
		return s, ErrCorrupt
	}
	s.Upgraded, s.Format = s.Format < stateFormat, stateFormat
	return s, nil
}

// Text encodes the checkpoint for storage.
func (s State) Text() []byte {
	text, _ := json.Marshal(s) // it holds only strings and numbers
	return text
}

func (s State) clone() State {
	s.Tables = maps.Clone(s.Tables)
	return s
}
