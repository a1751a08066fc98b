package cdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/foz-stream/foz/internal/delivery/continuity"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/message"
)

const (
	auditEvery  = 3 * time.Second
	auditWithin = 30 * time.Second

	// consumerGroup is the group under which outputs store the positions of every CDC input.
	reader = "cdc"

	remedyAfresh = "To start over, empty the destination's tables and retire the checkpoint; to continue as it is, start once with on_gap: skip"
)

// EndReporter is a session whose checkpoint may be restored together with the source database.
type Ender interface {
	// End returns the end of the transaction log.
	End(ctx context.Context) (LSN, error)
}

// LossReporter is an [EndReporter] that can see that a failover has cut its transaction log short.
type Doubter interface {
	// PossibleLoss says why changes past End may have been sent, or returns "".
	Doubt() string
}

// Retainer is a session whose source retains changes for a time after they were read.
type Keeper interface {
	// Retains reports whether all changes after lsn can still be read.
	Keeps(ctx context.Context, lsn LSN) (bool, error)
}

// errRecheck ends a session so that the next one checks the destinations.
var errAgain = errors.New("the destinations are compared with the checkpoint again")

func (f *Feed) key() dedup.Key { return dedup.Key{Group: reader, Source: *f.source.Load()} }

// stopOrSkip returns the error that stops the input at a gap, or only warns under on_gap: skip.
func (f *Feed) refuse(format string, args ...any) error {
	cause := fmt.Sprintf(format, args...)
	if f.conf.SkipGaps {
		f.log.Warnf("Skipped a gap in %v: %s", f.key().Source, cause)
		return nil
	}
	return continuity.StopAtGap(f.key().Source, cause)
}

// checkDestinations runs when a session has started. It makes sure that the destinations end where the checkpoint resumes.
func (in *Input) check(ctx context.Context, session Session) error {
	f := in.feed
	resumed := f.ledger.unchecked()
	if resumed == nil && !in.alarmed.Load() {
		return nil // this process has monitored them since the last check
	}
	state, _ := f.ledger.checkpoint()

	var found continuity.Found
	var verdict continuity.Verdict
	var back *LSN
	err := in.outputs.Check(ctx, reader, func(now continuity.Found) (err error) {
		checkpoint := continuity.Checkpoint{Key: f.key(), Offset: state.LSN.Block, Receipts: state.Destinations}
		now.Adopt(checkpoint)
		found, verdict = now, continuity.Reconcile(checkpoint, now)
		if verdict.Foreign != nil {
			err = f.refuse("its checkpoint %v. Give each pipeline its own slot_name or checkpoint_key; "+
				"to continue from here, start once with on_gap: skip", verdict.Foreign)
		}
		if err == nil && len(state.Destinations) == 0 {
			err = f.checkLeftovers(ctx, state, now)
		}
		if err == nil {
			back, err = f.closeGaps(ctx, session, state, verdict.Gaps)
		}
		return err
	})
	if err == nil && resumed != nil {
		err = f.checkAhead(ctx, session, *resumed, found)
	}
	if err != nil {
		return err
	}
	for _, name := range verdict.Added {
		f.log.Warnf("In %v, %s is new, and gets no changes from before LSN %s", f.key().Source, name, state.LSN.Text(f.key().Source.Partition))
	}
	if back != nil {
		return f.goBack(ctx, *back, verdict.Receipts)
	}

	in.found.Store(&found)
	f.ledger.checked(in.outputs.Track(f.key(), found, verdict.Receipts, func() { in.alarmed.Store(true) }))
	in.alarmed.Store(false)
	return f.checkpoint(ctx, true)
}

// checkStaleRows keeps a first snapshot from mixing with an earlier one, whose rows would stay even if deleted at the source since.
func (f *Feed) checkLeftovers(ctx context.Context, state State, found continuity.Found) error {
	var tables []uint32
	for name := range state.Tables {
		tables = append(tables, tableChecksum(name))
	}
	for _, c := range found.Contents {
		if _, fed := c.End(f.key()); fed {
			continue
		}
		table, err := c.Leftovers(ctx, f.key(), tables)
		if err == nil && table != "" {
			err = f.refuse("this is a first start, but table %s of %s has rows from an earlier checkpoint, which was lost or retired. Rows that have since been deleted at the source would stay there. "+
				"Empty the destination's tables; or, to continue with them as they are, start once with on_gap: skip", table, c.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rewindTarget returns the LSN to rewind to, if the source still has the changes that the destinations lack.
func (f *Feed) closeGaps(ctx context.Context, session Session, state State, gaps []continuity.Gap) (back *LSN, err error) {
	for _, gap := range gaps {
		kept, ends := false, "has no stored position"
		var from LSN
		if m := gap.Holds; m != nil && m.Count > 0 {
			last := m.Last(f.key().Source)
			from, ends = last.Before(), "ends at "+last.String()
			// Rows that a snapshot has read since then are not in the transaction log.
			if kept = m.Epoch == state.Epoch && !last.InSnapshot(); kept && from.Compare(state.LSN) < 0 {
				if keeper, ok := session.(Keeper); !ok {
					kept = false
				} else if kept, err = keeper.Keeps(ctx, from); err != nil {
					return nil, err
				}
			}
		} else if m != nil {
			ends = "ends at LSN " + LSN{Block: m.Offset}.Text(f.key().Source.Partition)
		}
		if !kept {
			if err := f.refuse("%s %s. It %s, and Foz can't read the later changes from the source again. %s", gap.Output, gap.Cause, ends, remedyAfresh); err != nil {
				return nil, err
			}
			continue
		}
		if from.Compare(state.LSN) > 0 {
			from = state.LSN
		}
		if back == nil || from.Compare(*back) < 0 {
			back = &from
		}
		f.log.Warnf("Going back in %v to LSN %s: %s %s", f.key().Source, from.Text(f.key().Source.Partition), gap.Output, gap.Cause)
	}
	return back, nil
}

// rewindAndRecheck revokes all that was read, and stores an earlier checkpoint for the next
// session. The last monitor keeps blocking writes until that session has checked the destinations.
func (f *Feed) goBack(ctx context.Context, to LSN, receipts []continuity.Receipt) error {
	state, _ := f.ledger.checkpoint()
	state.LSN, state.Destinations, state.Run = to, receipts, ""
	source := f.key().Source
	f.Resume(state, source.Name, source.Partition)
	if err := f.checkpoint(ctx, true); err != nil {
		return err
	}
	return errAgain
}

// checkAhead detects destinations with changes that the source has lost, along
// with its later checkpoints. resumed is the checkpoint as it was stored.
func (f *Feed) checkAhead(ctx context.Context, session Session, resumed State, found continuity.Found) error {
	ender, ok := session.(Ender)
	if !ok {
		return nil
	}
	end, err := ender.End(ctx)
	if err != nil {
		return fmt.Errorf("reading the end of the transaction log: %w", err)
	}
	epoch, expected := f.next.Epoch, f.read.Expected
	forked, doubt := expected != nil && f.conf.SkipGaps, ""
	if doubter, ok := session.(Doubter); ok {
		doubt = doubter.Doubt()
	}
	for _, c := range found.Contents {
		last, ok := c.Last(f.key())
		if ok || c.IsTable() {
			doubt = "" // this destination's position settles it
		}
		if !ok || last.Epoch < resumed.Accepted {
			continue
		}
		epoch = max(epoch, last.Epoch)
		// A destination records only the LSN's block, so the whole block must be still unread.
		toCome := LSN{Block: last.Offset, Slot: 1}.Compare(f.read.LSN) > 0
		if last.Offset > end.Block || last.Epoch > resumed.Epoch {
			expected, forked = &Expected{Block: last.Offset, Lost: true}, true
		} else if last.Checksum != 0 && toCome && (expected == nil || !expected.Lost && last.Offset > expected.Block) {
			expected = &Expected{Block: last.Offset, Checksum: last.Checksum}
		}
	}
	if doubt != "" {
		if err := f.refuse("%s. The output stores no positions, so Foz can't check that. %s", doubt, remedyAfresh); err != nil {
			return err
		}
	}
	accepted := resumed.Accepted
	if forked && f.conf.SkipGaps {
		_ = f.forked(expected) // it only logs
		// Otherwise new changes would be skipped as duplicates of the lost ones.
		f.next.Epoch, accepted, expected = epoch, epoch+1, nil
	}
	// Store this before anything is sent, as new writes could replace the positions that show the divergence.
	if err := f.amend(ctx, forked && f.conf.SkipGaps, func(s *State) { s.Expected, s.Accepted = expected, accepted }); err != nil || expected == nil || !expected.Lost {
		return err
	}
	return f.forked(expected)
}

func (f *Feed) forked(e *Expected) error {
	return f.refuse("the destination has changes up to LSN %s that the source doesn't have, as after the source was restored or failed over. %s",
		LSN{Block: e.Block}.Text(f.key().Source.Partition), remedyAfresh)
}

// checkExpected compares the transaction log with a destination's last transaction. checksum is 0 between transactions.
func (f *Feed) meet(lsn LSN, checksum uint32) {
	e := f.read.Expected
	if e == nil || f.failed != nil || lsn.Block < e.Block || lsn.Block == e.Block && checksum == 0 {
		return
	}
	if lsn.Block == e.Block && checksum != e.Checksum && f.key().Source.Partition == message.SQLServerLog {
		return // in SQL Server a block has several commits
	}
	if lsn.Block != e.Block || checksum != e.Checksum {
		if f.failed = f.forked(e); f.failed != nil {
			return
		}
	}
	f.read.Expected = nil
	f.ledger.edit(func(s *State) { s.Expected = nil })
}

// checksumOf tells transactions apart by their commit time. The result is stored, and is never
// 0. It is modulo 15 minutes, as SQL Server's times shift with the offset of its time zone.
func checksumOf(committed time.Time) uint32 {
	return max(uint32(committed.UnixMicro()%(15*time.Minute).Microseconds()), 1)
}

// audit detects a destination that is restored while the source is idle.
func (in *Input) audit() {
	for retry.Sleep(in.life, auditEvery) == nil {
		if found := in.found.Load(); found != nil {
			ctx, cancel := context.WithTimeout(in.life, auditWithin)
			in.outputs.Audit(ctx, reader, *found, false)
			cancel()
		}
	}
}
