package cdc

import (
	"bytes"
	"compress/flate"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/model/message"
)

// LSN is a log sequence number: a position in the source's transaction log.
type LSN = message.LSN

// stateFormat is the version of what a stored State means.
const stateFormat = 3

// A checkpoint of more than maxUnpackedText bytes is stored with its tables packed.
const maxUnpackedText, maxUnpacked = 32 << 10, 256 << 20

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
	// Packed replaces Tables, in the stored form of a large checkpoint, with their JSON under DEFLATE.
	Packed []byte `json:"packed,omitempty"`
	// Selection is a checksum of the settings that chose the tables.
	Selection uint32 `json:"selection,omitempty"`
	// Observed are past LSN. It is replaced, never changed.
	Observed []Observation `json:"observed,omitempty"`
	// Notes are the outputs'. It is replaced, never changed.
	Notes map[string]string `json:"notes,omitempty"`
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
	// Upgraded is set in a checkpoint that was read from format 1, which had only ID, Run, Epoch, Timeline, LSN and Tables.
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
// A Sweeping table has been read, and its extra rows go once those of the tables that reference it have.
// The changes of a Stopped table are skipped until an operator has it read again.
const (
	Waiting      Phase = "waiting"
	Snapshotting Phase = "copying"
	Sweeping     Phase = "sweeping"
	Streaming    Phase = "streaming"
	Stopped      Phase = "stopped"
)

// TableState is a table's part of a checkpoint.
type TableState struct {
	// ID changes when the name comes to mean another table, or changes
	// were missed. It is empty for a table that is no longer captured.
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// From is the first LSN that the source had captured for the table when Foz first saw it.
	From LSN `json:"from,omitzero"`
	// Shape is the one that the outputs know. Dropped names the columns that it has lost. It is replaced, never changed.
	Shape   *Shape   `json:"shape,omitempty"`
	Dropped []string `json:"dropped,omitempty"`
	// Cause says why the table needs an operator, or is "".
	Cause string `json:"cause,omitempty"`
	// Stale is set while the destination may have rows that the source lacks, and Replaced if those are from an earlier ID.
	Stale    bool `json:"stale,omitempty"`
	Replaced bool `json:"replaced,omitempty"`
	// Requested is set while a re-read runs that an operator has asked for.
	Requested bool `json:"requested,omitempty"`
	// Round grows whenever rows that are being read become of no use.
	Round int64 `json:"round,omitempty"`
	// A snapshot in the order of Key has read Rows of about Estimate rows, up to the key values in After.
	Key      []string `json:"key,omitempty"`
	After    []string `json:"after,omitempty"`
	Rows     int64    `json:"rows,omitempty"`
	Estimate int64    `json:"estimate,omitempty"`
}

func (t TableState) pending() bool {
	return t.Phase == Waiting || t.Phase == Snapshotting || t.Phase == Sweeping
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
	if err == nil && s.Packed != nil {
		err = json.NewDecoder(io.LimitReader(flate.NewReader(bytes.NewReader(s.Packed)), maxUnpacked)).Decode(&s.Tables)
	}
	if err != nil || s.Format < 1 || s.ID == "" || s.Tables == nil {
		return s, ErrCorrupt
	}
	if slices.ContainsFunc(s.Observed, func(o Observation) bool { return o.Shape == nil }) {
		return s, ErrCorrupt
	}
	for id, t := range s.Tables {
		t.Replaced = t.Replaced || t.Stale && s.Format < 3 // nothing else made a table stale then
		s.Tables[id] = t
	}
	s.Upgraded, s.Format, s.Packed = s.Format == 1, stateFormat, nil
	return s, nil
}

// Text encodes the checkpoint for storage.
func (s State) Text() []byte {
	text, _ := json.Marshal(s) // it holds only strings and numbers
	if len(text) <= maxUnpackedText {
		return text
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestSpeed) // the level is valid, and a buffer takes any write
	_ = json.NewEncoder(w).Encode(s.Tables)
	_ = w.Close()
	s.Tables, s.Packed = nil, packed.Bytes()
	text, _ = json.Marshal(s)
	return text
}

func (s State) clone() State {
	s.Tables = maps.Clone(s.Tables)
	return s
}
