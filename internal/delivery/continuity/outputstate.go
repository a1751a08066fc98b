// Package continuity checks that a destination ends where its source will resume.
//
// An output's stored position may trail the source's checkpoint for good reasons, as when a function drops records, so the two can't
// be compared directly. Instead the checkpoint (a consumer group's commit, or a CDC input's own) has an [OutputState] for each output:
// which destination it wrote to, and the position that it had stored. A destination that now has an earlier position was restored or
// has failed over. [Reconcile] decides that, with no network and no clock. Inputs reach the outputs of their stream through [Outputs].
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

// OutputState is what a checkpoint records about one output. Its JSON is
// stored, and must be short: the metadata of a Kafka commit has room for 4 KiB.
type OutputState struct {
	Target
	// Output is the digest of the name under which the output stores positions.
	Output string `json:"as,omitempty"`
	// From is the first offset that was sent to the output.
	From int64 `json:"from,omitempty"`
	// Stored is the epoch, offset, row and count of its last stored position.
	Stored *[4]int64 `json:"at,omitempty"`
	// Writes is [Held.Writes].
	Writes int64 `json:"n,omitempty"`
	// Renamed is set once the target is written under another output's name.
	Renamed bool `json:"old,omitempty"`
	// RemovedAt is the offset from which the pipeline has run without this target.
	RemovedAt *int64 `json:"left,omitempty"`
}

// Digest shortens a name for an [OutputState].
func Digest(name string) string {
	if name == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// Held is a destination's stored position in one source.
type Held struct {
	// Offset is nil if it has no position.
	Offset *dedup.StoredOffset
	// Writes counts its transactions, for streams that aren't sequential, in which the offset trails what is written.
	Writes int64
}

// exceeds reports whether the output had stored a later position than it has now.
func (s OutputState) exceeds(now Held) bool {
	if at := s.Stored; at != nil && (now.Offset == nil || dedup.StoredOffset{Epoch: at[0], Offset: at[1], Row: at[2], Count: at[3]}.After(*now.Offset)) {
		return true
	}
	return s.Writes > now.Writes
}

// Set records the output's stored position.
func (s *OutputState) Set(position Held) {
	if s.Stored, s.Writes = nil, position.Writes; position.Offset != nil {
		s.Stored = &[4]int64{position.Offset.Epoch, position.Offset.Offset, position.Offset.Row, position.Offset.Count}
	}
}
