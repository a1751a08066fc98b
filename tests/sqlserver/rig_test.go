package sqlserver

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/inflight"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/source/cdc"
	ms "github.com/foz-stream/foz/internal/source/sqlserver"
	"github.com/foz-stream/foz/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// bed is a database, a cache and a replica, which outlive Foz's processes.
type bed struct {
	t       rig.Cleaner
	model   *model
	real    *sql.DB
	dial    func(context.Context) (ms.Server, error)
	conf    ms.Config
	cache   map[string][]byte
	replica replica
}

// newModelBed is for a test that needs control over the server.
func newModelBed(t rig.Cleaner) *bed {
	m := newModel()
	return &bed{t: t, model: m, dial: m.dial, cache: map[string][]byte{}, replica: replica{}, conf: ms.Config{
		Config: cdc.Config{Snapshot: true, Limits: inflight.Limits{BatchCount: 2, BatchCost: 1 << 20, Budget: 8 << 10}},
		Cache:  "cache", Key: "key", PollInterval: 10 * time.Millisecond, PageRows: 3,
	}}
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	b := newModelBed(t)
	if realDSN != "" {
		b.useRealServer(t)
	}
	return b
}

// follow makes a table with a capture instance of its name.
func (b *bed) follow(name string, columns ...string) {
	b.t.Helper()
	b.create(name, columns...)
	b.enable(name, name)
	b.capture()
}

// commit writes and captures a transaction.
func (b *bed) commit(statements ...statement) {
	b.t.Helper()
	b.write(statements...)
	b.capture()
}

func id(n int64) values { return values{"id": n} }

func (v values) with(name string, value any) values {
	v[name] = value
	return v
}

func insert(table string, row values) statement { return statement{table: table, set: row} }
func remove(table string, where values) statement {
	return statement{table: table, where: where}
}
func update(table string, where, set values) statement {
	return statement{table: table, where: where, set: set}
}

// process is one run of the input, which the test reads from as Benthos would.
type process struct {
	*bed
	input *cdc.Input
	res   *service.Resources
	log   rig.Buffer
	// seen has all that it has sent, and checked how many of those want has passed.
	seen    []*service.Message
	checked int
	ended   bool
}

func (b *bed) start(tables ...string) *process {
	p, conf := &process{bed: b}, b.conf
	logger := service.NewLoggerFromSlog(slog.New(slog.NewTextHandler(&p.log, nil)))
	p.res = service.MockResources(service.MockResourcesOptUseLogger(logger), service.MockResourcesOptAddCache("cache"))
	for key, text := range b.cache {
		p.useCache(func(c service.Cache) error { return c.Set(context.Background(), key, text, nil) })
	}
	for _, name := range tables {
		conf.Selection.Listed = append(conf.Selection.Listed, cdc.Name{Schema: "DBO", Table: name})
	}
	conf.Dial = b.dial
	p.input = ms.NewInput(p.res, conf)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Millisecond)
	defer cancel()
	for p.input.Connect(ctx) != nil && p.log.String() == "" { // it has started, or has said why not
		time.Sleep(time.Millisecond)
	}
	b.t.Cleanup(func() { _ = p.input.Close(context.Background()) })
	return p
}

func (p *process) useCache(do func(service.Cache) error) {
	rig.Check(p.t, p.res.AccessCache(context.Background(), "cache", func(c service.Cache) {
		if err := do(c); !errors.Is(err, service.ErrKeyNotFound) {
			rig.Check(p.t, err)
		}
	}))
}

// checkpoint is what its cache has now.
func (p *process) checkpoint() cdc.State {
	for _, key := range []string{"key", "key.copy"} {
		p.useCache(func(c service.Cache) error {
			text, err := c.Get(context.Background(), key)
			if err == nil {
				p.cache[key] = text
			}
			return err
		})
	}
	state, _ := cdc.ParseState(p.cache["key"]) // it is zero until there is one
	return state
}

// hasReadAll goes by the last commit's time too, as a restored database uses LSNs again.
func (b *bed) hasReadAll(state cdc.State) (all bool) {
	b.model.edit(func() {
		all = state.LSN == b.model.latest && strings.Contains(string(state.Source), b.model.latestAt.UTC().Format(time.RFC3339Nano))
	})
	return all
}

func (p *process) stop() {
	rig.Check(p.t, p.input.Close(context.Background()))
	p.checkpoint()
}

// kill loses what the process stores from now on.
func (p *process) kill() {
	p.checkpoint()
	rig.Check(p.t, p.input.Close(context.Background()))
}

// next gives a batch, if one is ready.
func (p *process) next() (service.MessageBatch, service.AckFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	batch, ack, err := p.input.ReadBatch(ctx)
	p.ended = errors.Is(err, service.ErrEndOfInput)
	return batch, ack
}

// until applies and acknowledges one batch after another, until done returns nil.
func (p *process) until(done func() error) {
	p.t.Helper()
	rig.Eventually(p.t, func() error {
		for {
			err := done()
			if err == nil {
				return nil
			}
			batch, ack := p.next()
			if batch == nil {
				return fmt.Errorf("%w\n%s", err, p.log.String())
			}
			for _, m := range batch {
				p.replica.apply(p.t, m)
			}
			p.seen = append(p.seen, batch...)
			rig.Check(p.t, ack(context.Background(), nil))
		}
	})
}

func line(m *service.Message) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s %s", message.Meta(m, "op"), message.Meta(m, "table"), message.Key(m), message.Value(m)))
}

// want checks the next events: each is its op, table, key and value.
func (p *process) want(events ...string) {
	p.t.Helper()
	p.take(len(events))
	for i, m := range p.seen[p.checked-len(events) : p.checked] {
		if line(m) != events[i] {
			p.t.Fatalf("event %d is\n%s; want\n%s", i, line(m), events[i])
		}
	}
}

func (p *process) take(n int) {
	p.t.Helper()
	p.checked += n
	p.until(func() error {
		if len(p.seen) < p.checked {
			return fmt.Errorf("%d events came; want %d", len(p.seen), p.checked)
		}
		return nil
	})
}

func (p *process) logged(texts ...string) {
	p.t.Helper()
	p.until(func() error {
		for _, text := range texts {
			if !strings.Contains(strings.ReplaceAll(p.log.String(), `\"`, `"`), text) {
				return fmt.Errorf("the log lacks %q", text)
			}
		}
		return nil
	})
}

// stopsWith waits for the input to end by itself.
func (p *process) stopsWith(texts ...string) {
	p.t.Helper()
	p.logged(texts...)
	rig.Eventually(p.t, func() error {
		if batch, _ := p.next(); batch != nil {
			p.t.Fatalf("it goes on with %s", line(batch[0]))
		} else if !p.ended {
			return errors.New("it has not ended")
		}
		return nil
	})
}

func (b *bed) differs(tables ...string) error {
	for _, name := range tables {
		if got, want := b.replica.dump(name), b.model.dump(name); !slices.Equal(got, want) {
			return fmt.Errorf("the replica's %s has\n%v; want\n%v", name, got, want)
		}
	}
	return nil
}

// same waits until the replica has the source's rows.
func (p *process) same(tables ...string) {
	p.t.Helper()
	p.until(func() error { return p.differs(tables...) })
}

// replica has each table's rows by key.
type replica map[string]map[string]map[string]string

func (r replica) apply(t rig.T, m *service.Message) {
	table, key := message.Meta(m, "table"), message.Key(m)
	if r[table] == nil || message.Meta(m, "op") == "t" {
		r[table] = map[string]map[string]string{}
	}
	if message.Value(m) == nil {
		delete(r[table], key)
		return
	}
	var cells map[string]json.RawMessage
	rig.Check(t, json.Unmarshal(message.Value(m), &cells))
	row := map[string]string{}
	maps.Copy(row, r[table][key])
	for name, cell := range cells {
		if row[name] = string(cell); row[name] == "null" {
			delete(row, name)
		}
	}
	r[table][key] = row
}

func (r replica) dump(table string) (rows []string) {
	for _, row := range r[table] {
		rows = append(rows, fmt.Sprint(row))
	}
	slices.Sort(rows)
	return rows
}
