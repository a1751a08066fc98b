package cdc

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/delivery/health"
)

// Reason is why a table must be read again. The zero value is none.
type Reason struct {
	// Why follows "because", with the table as "it".
	Why string `json:"why"`
	// Removes is set if the destination may have rows that the source lacks.
	Removes bool `json:"removes,omitempty"`
	// Unsure is set if a column that seems new may be one that seems dropped.
	Unsure bool `json:"-"`
}

func (r Reason) or(other Reason) Reason {
	return Reason{Why: cmp.Or(r.Why, other.Why), Removes: r.Removes || other.Removes}
}

// RemovesRows reports whether the destination is meant to lose the rows that the source does.
func (c Config) RemovesRows() bool { return !c.IgnoreDeletes && !c.SkipTruncates }

// sweeps reports whether the outputs are noting a table's keys, to remove its other rows.
func (d *Dispatcher) sweeps(t TableState) bool {
	return t.Stale && (t.Phase == Snapshotting || t.Phase == Sweeping) && d.conf.RemovesRows()
}

func (t TableState) keyless() bool { return t.Shape != nil && len(t.Shape.Key) == 0 }

// obstacle says why Foz must not read a table again unless it is asked to, or returns "".
func (d *Dispatcher) obstacle(t TableState, r Reason) string {
	switch {
	case !d.conf.Snapshot:
		return "snapshot is false"
	case t.keyless() && !d.conf.RemovesRows():
		return "it has no key, so with ignore_deletes or truncates: skip every row would come twice"
	}
	return d.outputs.Objection(control.Record{Kind: control.Start, Removes: r.Removes && d.conf.RemovesRows()})
}

// Reread has a table read again from its start, or else reports that it needs that.
func (d *Dispatcher) Reread(name Name, r Reason) {
	if r.Why == "" {
		return
	}
	id, state := name.String(), d.Table(name)
	switch obstacle := d.obstacle(state, r); {
	case state.Phase == Stopped:
		return
	case state.Phase == Waiting, d.untouched[id]:
		state.Round++
		state.Stale = state.Stale || r.Removes && state.Phase != Waiting && !state.keyless()
	case obstacle != "" && state.Phase == Streaming:
		state.Cause = fmt.Sprintf("%s, and Foz doesn't read it again by itself, as %s", r.Why, obstacle)
	default:
		state = state.again(r.Removes)
		if d.log.Infof("Re-reading table %v, because %s", name, r.Why); r.Removes && !d.conf.RemovesRows() {
			d.log.Warnf("Any rows that %v has lost stay in the destination, as deletes or truncates are not sent", name)
		}
	}
	d.setTable(id, state)
}

// again returns the state in which all rows are yet to be read, while changes flow.
func (t TableState) again(removes bool) TableState {
	t.Phase, t.Round, t.Stale = Snapshotting, t.Round+1, t.Stale || removes || t.keyless()
	t.Key, t.After, t.Rows, t.Cause = nil, nil, 0, ""
	return t
}

// setTable sets a table's state from the place that has been read up to.
func (d *Dispatcher) setTable(id string, state TableState) {
	old := d.read.Tables[id]
	if d.read.Tables[id], d.unsettled = state, true; old.Cause != state.Cause {
		d.alert(id, state)
	}
	if !d.open {
		d.milestones = addMilestone(d.milestones, milestone{serial: d.serial, table: id, snapshot: state})
	} else if _, saved := d.undo[id]; !saved { // a checkpoint is never inside a transaction
		d.undo[id] = old
	}
}

// restart undoes what an interrupted transaction did to the tables, as it will be read again.
func (d *Dispatcher) restart() {
	maps.Copy(d.read.Tables, d.undo)
	clear(d.undo)
}

// editTable changes a table's state now, and in every checkpoint to come.
func (d *Dispatcher) editTable(id string, change func(*TableState)) {
	edit := func(s *State, milestones []milestone) {
		state := s.Tables[id]
		change(&state)
		s.Tables[id] = state
		for i := range milestones {
			if milestones[i].table == id {
				change(&milestones[i].snapshot)
			}
		}
	}
	edit(&d.read, d.milestones)
	d.tracker.edit(func(s *State) { edit(s, d.tracker.milestones) })
	d.unsettled = true
}

func (d *Dispatcher) alert(id string, t TableState) {
	const command = "run `foz resync --table %[1]s` with this pipeline's config"
	switch {
	case t.Cause == "":
		d.alerts.set(&d.alerts.states, id, nil)
	case t.Phase == Stopped:
		d.alerts.set(&d.alerts.states, id, fmt.Errorf("table %s has stopped, because %s. Then "+command, id, t.Cause))
	default:
		d.alerts.set(&d.alerts.states, id, fmt.Errorf("table %s may differ from its source, because %s. To read it again, "+command+
			"; to accept it as it is, start once with on_gap: skip", id, t.Cause))
	}
}

// Report shows on /ready what is wrong with these tables, and nothing else from earlier calls.
func (d *Dispatcher) Report(problems map[Name]string) {
	wanted := map[string]string{}
	for name, problem := range problems {
		wanted[name.String()] = problem
	}
	for id := range d.alerts.sources {
		if wanted[id] == "" {
			d.alerts.set(&d.alerts.sources, id, nil)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		d.alerts.set(&d.alerts.sources, id, fmt.Errorf("%s", wanted[id]))
	}
}

// maxAlerts bounds each kind of alert. One is enough to fail /ready.
const maxAlerts = 200

// alerts are what is wrong with single tables, by their states and as the source reports it. The other tables go on.
type alerts struct {
	res             *service.Resources
	states, sources map[string]alert
}

type alert struct {
	slot *health.Slot
	text string
}

func (a *alerts) set(kind *map[string]alert, id string, cause error) {
	old, raised := (*kind)[id]
	switch {
	case cause == nil && raised:
		old.slot.Clear()
		delete(*kind, id)
	case cause == nil, old.text == cause.Error(), !raised && len(*kind) >= maxAlerts:
	default:
		if *kind == nil {
			*kind = map[string]alert{}
		}
		if !raised {
			old.slot = health.NewSlot(a.res)
		}
		old.slot.Set("", cause)
		(*kind)[id] = alert{old.slot, cause.Error()}
	}
}

func (a *alerts) close() {
	for _, kind := range []map[string]alert{a.states, a.sources} {
		for _, raised := range kind {
			raised.slot.Abandon()
		}
	}
}
