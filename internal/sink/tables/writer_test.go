package tables

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/dedup"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
)

type delivery struct{ message.Delivery }

func (*delivery) Revoked(int64) bool { return false }
func (*delivery) InFlight() bool     { return true }

// event is an op, a table, a key, a value and a types header.
type event [5]string

func upsert(id int, value string) event { return event{"u", "t", fmt.Sprintf(`{"id":%d}`, id), value} }

// messagesOf gives the records of one partition, from that offset.
func messagesOf(events []event, offset int) (msgs service.MessageBatch) {
	origin := message.Origin{Input: &message.Input{Group: "group"}, Delivery: &delivery{}}
	for i, e := range events {
		m := service.NewMessage([]byte(e[3]))
		for name, value := range map[string]string{"op": e[0], "table": e[1], "kafka_key": e[2], "types": e[4]} {
			if value != "" {
				m.MetaSetMut(name, value)
			}
		}
		origin.Position = message.Position{Source: message.Source{Name: "topic", ID: "id"}, Offset: int64(offset + i)}
		msgs = append(msgs, message.WithOrigin(m, new(origin)))
	}
	return msgs
}

// consumer is a process that writes to a database.
type consumer struct {
	*memory
	writer *Writer[memoryRow]
	// next is the offset of the next event that send is given.
	next int
}

func newConsumer(db *database, metered bool, configure ...func(*Config)) *consumer {
	conf := Config{Positions: positionsName, CreateTables: true, AddColumns: true, Timeout: time.Minute, Dedup: &Dedup{Tracker: dedup.NewTracker(true), Output: "output"}}
	for _, set := range configure {
		set(&conf)
	}
	m := &memory{database: db, metered: metered, before: func(string) error { return nil }}
	return &consumer{memory: m, writer: NewWriter(service.MockResources(), conf, m)}
}

// write does as on_error: dlq would. It returns the causes of bad messages, by offset, and stops at an error that lasts.
func (c *consumer) write(ctx context.Context, msgs service.MessageBatch) (bad map[int64]error, err error) {
	bad = map[int64]error{}
	attempt := c.writer.NewAttempt(false)
	for idle := 0; len(msgs) > 0; idle++ {
		if idle == 100 {
			return bad, errors.Join(errors.New("no progress"), err)
		}
		before := len(msgs)
		if msgs, err = attempt(ctx, msgs); failure.IsBad(err) {
			bad[message.OriginOf(msgs[0]).Position.Offset], msgs = err, msgs[1:]
		} else if err != nil {
			time.Sleep(c.writer.rules.backoff(time.Time{}))
		}
		if len(msgs) < before {
			idle = 0
		}
	}
	return bad, nil
}

func (c *consumer) send(t *testing.T, events ...event) (bad map[int64]error) {
	t.Helper()
	bad, err := c.write(t.Context(), messagesOf(events, c.next))
	if c.next += len(events); err != nil {
		t.Fatal(err)
	}
	return bad
}

func (c *consumer) want(t *testing.T, records map[string]record) {
	t.Helper()
	if got := c.tables["t"].records; !reflect.DeepEqual(got, records) {
		t.Errorf("the table has %v; want %v", got, records)
	}
}

func eachKind(t *testing.T, test func(t *testing.T, c *consumer)) {
	for name, metered := range map[string]bool{"locking": false, "metered": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newConsumer(newDatabase(), metered)) })
		})
	}
}

func TestABadRowChangesNoSchema(t *testing.T) {
	for cause, e := range map[string]event{
		"is not a number":           {"u", "t", `{"id":1}`, `{"a":"x"}`, `{"a":"int"}`},
		"column n: the value":       {"u", "t", `{"id":1}`, `{"a":1,"n":"x"}`},
		"key column id is null":     {"u", "t", `{"id":null}`, `{"a":1}`},
		"would be one column":       {"u", "t", `{"id":1}`, `{"a":1,"A":2}`},
		"are both column n":         {"u", "t", `{"id":1}`, `{"a":1,"n":1,"N":2}`},
		"longer than 10 characters": {"u", "t", `{"id":1}`, `{"a":1,"far_too_long":2}`},
		"more than 8 columns":       {"u", "t", `{"id":1}`, `{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1}`},
		"that the table lacks":      {"u", "t", `{"other":1}`, `{"a":1}`},
		"column a: the value":       {"u", "new", `{"id":1}`, `{"a":"x"}`, `{"a":"int"}`},
		"without a key":             {"u", "new", "", `{"a":1}`},
		"is missing or null":        {"u", "new", `{"id":null}`, `{"a":1}`},
		"has a name longer":         {"u", "far_too_long", `{"id":1}`, `{"a":1}`},
		"reserved for Foz":          {"u", "positions", `{"id":1}`, `{"a":1}`},
	} {
		c := newConsumer(newDatabase(), false)
		bad := c.send(t, upsert(1, `{"n":1}`), e)
		if len(bad) != 1 || !strings.Contains(fmt.Sprint(bad[1]), cause) || len(c.tables) != 1 || len(c.tables["t"].columns) != 2 {
			t.Errorf("%v gives %v, and leaves %d tables and columns %v; want %q", e, bad, len(c.tables), c.tables["t"].columns, cause)
		}
	}
}

func TestWhatTheSettingsForbid(t *testing.T) {
	for cause, c := range map[string]struct {
		configure func(*Config)
		event     event
		bad       bool
	}{
		"create_tables is false":   {func(c *Config) { c.CreateTables = false }, event{"d", "new", `{"id":1}`}, false},
		`no column "a"`:            {func(c *Config) { c.AddColumns = false }, upsert(1, `{"b":null,"a":1}`), true},
		"no boolean column gone":   {func(c *Config) { c.AddColumns, c.SoftDeleteColumn = false, "gone" }, upsert(1, `{}`), false},
		"must be a boolean":        {func(c *Config) { c.SoftDeleteColumn = "n" }, upsert(1, `{}`), false},
		"which only Foz sets":      {func(c *Config) { c.SoftDeleteColumn = "gone" }, upsert(1, `{"gone":1}`), true},
		"value lacks key column n": {func(c *Config) { c.KeyColumns = []string{"n"} }, event{"u", "t", "", `{"id":1}`}, true},
	} {
		db := newDatabase()
		newConsumer(db, false).send(t, upsert(1, `{"n":1}`))
		_, err := newConsumer(db, false, c.configure).writer.NewAttempt(false)(t.Context(), messagesOf([]event{c.event}, 1))
		if err == nil || !strings.Contains(err.Error(), cause) || failure.IsBad(err) != c.bad {
			t.Errorf("got %v, with bad %t; want %q", err, failure.IsBad(err), cause)
		}
	}
}

func TestATableIsDescribedOnceAndADeleteCreatesNone(t *testing.T) {
	eachKind(t, func(t *testing.T, c *consumer) {
		c.send(t, upsert(1, `{"v":"a"}`))
		c.describes = 0
		c.send(t, upsert(2, `{"v":"a"}`), event{"d", "new", `{"id":1}`}, event{"t", "new"}, upsert(3, `{"unknown":null}`))
		if c.describes != 1 || len(c.tables) != 1 {
			t.Errorf("there were %d descriptions, and are %d tables", c.describes, len(c.tables))
		}
	})
}

func TestAStaleDescriptionRefusesNoRowAndDropsNoNull(t *testing.T) {
	eachKind(t, func(t *testing.T, c *consumer) {
		c.send(t, upsert(1, `{"n":1}`))
		stored := c.tables["t"]
		stored.columns[1].Family = change.Text
		c.send(t, upsert(1, `{"n":"words"}`))
		c.want(t, map[string]record{"1": {"n": "words"}})

		stored.addColumn("x", change.Text)
		stored.records["1"]["x"] = "old"
		c.send(t, upsert(1, `{"x":null}`))
		c.want(t, map[string]record{"1": {"n": "words"}})
	})
}

func TestAColumnAddedInMidBatchCostsNoTransaction(t *testing.T) {
	eachKind(t, func(t *testing.T, c *consumer) {
		c.send(t, upsert(1, `{}`), event{"u", "T", `{"id":1}`, `{"x":"set"}`}, upsert(1, `{"x":null}`))
		if c.want(t, map[string]record{"1": {}}); c.transactions != 1 {
			t.Errorf("it took %d transactions", c.transactions)
		}
	})
}

func TestSourceTablesThatDifferByCaseAreNotMerged(t *testing.T) {
	eachKind(t, func(t *testing.T, c *consumer) {
		const types = `{"id":"int"}`
		_, err := c.write(t.Context(), messagesOf([]event{{"u", "t", `{"id":1}`, `{}`, types}, {"u", "T", `{"id":2}`, `{}`, types}}, 0))
		if c.want(t, map[string]record{"1": {}}); err == nil || !strings.Contains(err.Error(), "differs only by letter case") {
			t.Errorf("got %v", err)
		}
	})
}

func TestARefusedRowIsFoundByBisection(t *testing.T) {
	const n = 200
	for _, at := range []int{0, 1, 77, n - 1} {
		events := slices.Repeat([]event{upsert(1, `{"v":"a"}`)}, n)
		events[at] = upsert(1, `{"v":"`+refused+`"}`)
		c := newConsumer(newDatabase(), true)
		bad := c.send(t, events...)
		if len(bad) != 1 || bad[int64(at)] == nil || len(c.applied) != n-1 || c.transactions > bits.Len(n)+3 {
			t.Errorf("row %d: %d transactions applied %d rows, and found %v", at, c.transactions, len(c.applied), bad)
		}
	}
}

func TestOnlyAMeteredDatabaseHasItsOffsetsCached(t *testing.T) {
	eachKind(t, func(t *testing.T, c *consumer) {
		c.send(t, upsert(1, `{}`))
		c.scans = 0
		if c.send(t, upsert(2, `{}`)); (c.scans == 0) != c.metered {
			t.Errorf("the second batch took %d scans", c.scans)
		}
	})
}

func TestATimeoutHalvesTheBatch(t *testing.T) {
	eachKind(t, func(t *testing.T, c *consumer) {
		attempt, msgs := c.writer.NewAttempt(false), messagesOf(slices.Repeat([]event{upsert(1, `{}`)}, 10), 0)
		c.before = func(step string) error {
			if step == "apply" && c.transactions == 1 {
				time.Sleep(time.Hour - time.Second)
				return context.DeadlineExceeded
			}
			return nil
		}
		if _, err := attempt(t.Context(), msgs); err == nil || !strings.Contains(err.Error(), "timeout of 1m") {
			t.Errorf("the first try gives %v", err)
		}
		if rest, err := attempt(t.Context(), msgs); err != nil || len(rest) != 5 {
			t.Errorf("the second leaves %d messages: %v", len(rest), err)
		}
	})
}

func TestAnUnansweredCommitIsNotRepeatedEvenWithNoOffsets(t *testing.T) {
	for _, arrived := range []bool{true, false} {
		c := newConsumer(newDatabase(), false, func(c *Config) { c.Dedup = nil })
		c.before = func(step string) error {
			if step == "commit" && c.transactions == 1 {
				return unanswered(arrived)
			}
			return nil
		}
		if c.send(t, upsert(1, `{}`), upsert(2, `{}`)); !slices.Equal(c.applied, []int64{0, 1}) {
			t.Errorf("with arrived %t, it applied %v", arrived, c.applied)
		}
	}
}

func unanswered(arrived bool) error {
	return &UnknownCommit{Cause: errOutage, Succeeded: func(context.Context) (bool, error) { return arrived, nil }}
}
