// Package continuity checks that a destination ends where its source will resume.
//
// An output's stored position may rightly trail the source's checkpoint, as when a
// function drops records, so the two can't be compared. Instead the checkpoint (a
// consumer group's commit, or a CDC input's own) holds a [Receipt] for each output:
// which destination it was, and the position that it had stored. A destination that
// holds less has gone back. [Reconcile] decides that, with no network and no clock.
// Inputs reach the outputs of their stream through [Outputs].
package continuity

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/foz-stream/foz/internal/delivery/dedup"
)

// Target is where an output writes. It is zero for a pipeline with no table output.
type Target struct {
	// Database is a random id that is stored beside the positions, and so survives a restore.
	Database string `json:"db,omitempty"`
	// Tables is the digest of the output's schema and table settings.
	Tables string `json:"to,omitempty"`
}

// Receipt is what a checkpoint knows of one output. Its JSON is stored, and must
// be short: a Kafka commit has room for 4 KiB.
type Receipt struct {
	Target
	// Output is the digest of the name under which the output stores positions.
	Output string `json:"as,omitempty"`
	// From is the offset at which the output was first fed.
	From int64 `json:"from,omitempty"`
	// Stored is the epoch, offset, row and count of its last stored position.
	Stored *[4]int64 `json:"at,omitempty"`
	// Writes is [Held.Writes].
	Writes int64 `json:"n,omitempty"`
	// Renamed is set once the target is written under another output's name.
	Renamed bool `json:"old,omitempty"`
	// Left is the offset from which the pipeline has run without this target.
	Left *int64 `json:"left,omitempty"`
}

// Digest shortens a name for a receipt.
func Digest(name string) string {
	if name == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// Held is how far a destination has got with one source.
type Held struct {
	// Offset is nil if it has no position.
	Offset *dedup.StoredOffset
	// Writes counts its transactions where a position trails them, as in a stream that isn't sequential.
	Writes int64
}

// exceeds reports whether the output had stored more than it holds now.
func (r Receipt) exceeds(now Held) bool {
	if at := r.Stored; at != nil && (now.Offset == nil || dedup.StoredOffset{Epoch: at[0], Offset: at[1], Row: at[2], Count: at[3]}.After(*now.Offset)) {
		return true
	}
	return r.Writes > now.Writes
}

// Set makes this what the output has stored.
func (r *Receipt) Set(held Held) {
	if r.Stored, r.Writes = nil, held.Writes; held.Offset != nil {
		r.Stored = &[4]int64{held.Offset.Epoch, held.Offset.Offset, held.Offset.Row, held.Offset.Count}
	}
}
