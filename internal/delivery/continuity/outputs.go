package continuity

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/registry"
)

// Destination is an output that stores positions.
type Destination interface {
	// Inspect reads what the destination has stored for a consumer group.
	Inspect(ctx context.Context, group string) (Contents, error)
}

// Table is a destination that keeps its positions permanently.
type Table interface {
	Destination
	// Identify stores the database's id, unless it has one by now. For [Unidentified] it generates one.
	Identify(ctx context.Context, group, id string) error
	// Audit passes the stored positions to the group's open monitors, and stores how far
	// they have read. Where queries are billed it usually does nothing, and returns nil.
	Audit(ctx context.Context, group string, last bool) (*Contents, error)
	// Leftovers names a table with rows that an earlier source of the same name read from
	// one of these source tables (see [message.Origin]). It returns "" if there is none.
	Leftovers(ctx context.Context, key dedup.Key, from []uint32) (string, error)
}

// Destinations is the state of all of a stream's destinations.
type Destinations struct {
	States []Contents
	// Unchecked is set if the stream has a table output that can't be checked.
	Unchecked bool
}

// Register adds the output that owns res. Call it from the output's constructor, and call leave when
// it closes. A table output that stores no positions, or that need not be reachable, passes nil.
func Register(res *service.Resources, d Destination) (leave func()) { return registry.Add(res, d) }

// monitors is what all of an engine's components share.
type monitors struct {
	mu     sync.Mutex
	tracks map[dedup.Key]*Track
}

type monitorsKey struct{}

func monitorsOf(res *service.Resources) *monitors {
	found, _ := res.GetOrSetGeneric(monitorsKey{}, &monitors{tracks: map[dedup.Key]*Track{}})
	return found.(*monitors)
}

// Outputs is an input's view of the outputs of its stream.
type Outputs struct {
	res *service.Resources
	*monitors
}

// OutputsOf returns the view for the input that owns res.
func OutputsOf(res *service.Resources) Outputs { return Outputs{res, monitorsOf(res)} }

func (o Outputs) ofStream() []registry.Member[Destination] {
	if !lifecycle.Hosted(o.res) { // they may not all be built yet
		return make([]registry.Member[Destination], 1)
	}
	return registry.OfStream[Destination](o.res)
}

// Inspect reads what the destinations have stored.
func (o Outputs) Inspect(ctx context.Context, group string) (destinations Destinations, err error) {
	for _, m := range o.ofStream() {
		if m.Output == nil || m.Standby { // a fallback may be down, and is expected to lack most records
			destinations.Unchecked = true
			continue
		}
		c, err := m.Output.Inspect(ctx, group)
		if err != nil {
			return destinations, fmt.Errorf("reading the stored positions of %s: %w", m.Name, err)
		}
		c.Name, c.Routed, c.Sole, c.destination = m.Name, m.Routed, m.Sole, m.Output
		destinations.States = append(destinations.States, c)
	}
	return destinations, nil
}

// Check calls decide with what the destinations have stored. A destination with no id gets one only after decide
// has accepted it, because writing earlier would get in the way of a restore. decide is then called again.
func (o Outputs) Check(ctx context.Context, group string, decide func(Destinations) error) error {
	for identified := false; ; identified = true {
		destinations, err := o.Inspect(ctx, group)
		if err != nil {
			return err
		}
		var unidentified []int
		for i, c := range destinations.States {
			if c.Database == Unidentified {
				unidentified = append(unidentified, i)
			}
		}
		if identified && len(unidentified) > 0 {
			return ErrWentBack
		}
		if err := decide(destinations); err != nil || len(unidentified) == 0 {
			return err
		}
		for _, i := range unidentified {
			c := destinations.States[i]
			if err := c.destination.(Table).Identify(ctx, group, c.Database); err != nil {
				return fmt.Errorf("storing an id for the database of %s: %w", c.Name, err)
			}
		}
	}
}

// Audit detects a destination that was restored while nothing was being written to it: see [Track]. It returns
// before, updated with every destination that it could read again; fresh is set if that was all of them.
func (o Outputs) Audit(ctx context.Context, group string, before Destinations, last bool) (now Destinations, fresh bool) {
	now, fresh = Destinations{slices.Clone(before.States), before.Unchecked}, true
	for i, old := range now.States {
		table, ok := old.destination.(Table)
		if !ok {
			continue
		}
		c, err := table.Audit(ctx, group, last)
		if err != nil { // a write would report it
			o.res.Logger().Debugf("The stored positions of %s were not checked: %v", old.Name, err)
		}
		if c == nil {
			fresh = false
			continue
		}
		c.Name, c.Routed, c.Sole, c.destination = old.Name, old.Routed, old.Sole, old.destination
		now.States[i] = *c
	}
	return now, fresh
}

// Leftovers calls [Table.Leftovers] on this destination.
func (c Contents) Leftovers(ctx context.Context, key dedup.Key, from []uint32) (string, error) {
	if table, ok := c.destination.(Table); ok {
		return table.Leftovers(ctx, key, from)
	}
	return "", nil
}
