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

// LSN is a place in the source's log.
type LSN = message.LSN

// stateFormat is the version of what a stored State means.
const stateFormat = 2

// State is a checkpoint.
type State struct {
	Format int `json:"foz_cdc"`
	// ID tells this reading of the log from one that started afresh.
	ID string `json:"id"`
	// Run names the process that stored it.
	Run string `json:"run"`
	// Epoch grows whenever a position might be used for other data than before,
	// as a fence skips nothing of a later epoch.
	Epoch int64 `json:"epoch"`
	// Era is what else makes the epoch grow: the server's timeline.
	Era string `json:"era,omitempty"`
	// LSN is the place up to which all is done.
	LSN LSN `json:"lsn"`
	// Tables are by [Name.String].
	Tables map[string]TableState `json:"tables"`
	// Destinations is what the outputs had stored by then. It is replaced, never changed.
	Destinations []continuity.Receipt `json:"destinations,omitempty"`
	// Expected is set until the log has been seen to have the last transaction that a destination has.
	Expected *Expected `json:"expected,omitempty"`
	// Accepted is the first epoch after a fork that on_gap has passed. Earlier positions are of another history.
	Accepted int64 `json:"accepted,omitempty"`
	// Source is for the source's own use. It is replaced, never changed.
	Source json.RawMessage `json:"source,omitempty"`
	// Stopped is set in a process's last checkpoint.
	Stopped bool `json:"stopped,omitempty"`
	// Upgraded is set in a checkpoint that was read from format 1, which had none of these five.
	Upgraded bool `json:"-"`
}

// Expected is a transaction past the checkpoint. It is replaced, never changed.
type Expected struct {
	Block    int64  `json:"block"`
	Checksum uint32 `json:"sum,omitempty"`
	// Lost is set if the log is known not to have it.
	Lost bool `json:"lost,omitempty"`
}

// Phase is how far a table has got.
type Phase string

// The changes of a Waiting table are passed over, as its snapshot will have them.
// Those of a Copying one are sent, as some of its rows may have been.
const (
	Waiting   Phase = "waiting"
	Copying   Phase = "copying"
	Streaming Phase = "streaming"
)

// TableState is a table's part of a checkpoint.
type TableState struct {
	// ID changes when the name comes to mean another table, or changes were missed.
	// It is empty for a table that is no longer followed.
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// From is where the source's record of the table began when we first saw it.
	From LSN `json:"from,omitzero"`
	// Stale is set while the destination has rows from an earlier ID.
	Stale bool `json:"stale,omitempty"`
	// A snapshot in the order of Key has copied Rows, up to the values in After.
	Key   []string `json:"key,omitempty"`
	After []string `json:"after,omitempty"`
	Rows  int64    `json:"rows,omitempty"`
}

// wasSent reports whether the destination may have rows of the table.
func (t TableState) wasSent() bool { return t.Stale || t.ID != "" && t.Phase != Waiting }

// NewState is the checkpoint of an input that starts afresh at lsn.
func NewState(lsn LSN) State {
	return State{Format: stateFormat, ID: rand.Text()[:16], LSN: lsn, Tables: map[string]TableState{}}
}

// ErrDamaged is the error of stored text that is not a checkpoint.
var ErrDamaged = errors.New("it is not a checkpoint of Foz")

// ParseState reads what [State.Text] wrote.
func ParseState(text []byte) (s State, err error) {
	err = json.Unmarshal(text, &s)
	if s.Format > stateFormat {
		return s, fmt.Errorf("a later release of Foz wrote format %d there; this one reads up to %d", s.Format, stateFormat)
	}
	if err != nil || s.Format < 1 || s.ID == "" || s.Tables == nil {
		return s, ErrDamaged
	}
	s.Upgraded, s.Format = s.Format < stateFormat, stateFormat
	return s, nil
}

// Text is the checkpoint as it is stored.
func (s State) Text() []byte {
	text, _ := json.Marshal(s) // it holds only strings and numbers
	return text
}

func (s State) clone() State {
	s.Tables = maps.Clone(s.Tables)
	return s
}
