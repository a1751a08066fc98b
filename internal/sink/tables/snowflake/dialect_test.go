package snowflake

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	client "github.com/foz-stream/foz/internal/client/snowflake"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// scripted has one table, and lets a test delay or fail a statement.
type scripted func(statement string) error

var (
	errNoRows = errors.New("the query is to find nothing")
	errHidden = errors.New("the query is to find a row that the table hides")
)

func (s scripted) Query(_ context.Context, statement string) ([]client.Record, error) {
	if strings.HasPrefix(statement, "describe") {
		return []client.Record{{"name": "ID", "type": "NUMBER(38,0)", "kind": "COLUMN", "primary key": "Y"}}, s(statement)
	}
	if err := s(statement); errors.Is(err, errHidden) {
		return []client.Record{{}}, nil
	} else if !errors.Is(err, errNoRows) && !strings.HasPrefix(statement, "select s.flags") {
		return []client.Record{{"name": "PUBLIC", "rows_loaded": "1"}}, err
	}
	return nil, nil
}

func (s scripted) Exec(_ context.Context, statement string) (int64, error) { return 1, s(statement) }

func (s scripted) Each(_ context.Context, statement string, _ func([]any) error) error {
	return s(statement)
}

func (scripted) Close() {}

func (s scripted) start(t *testing.T) (try func() error) {
	m := service.NewMessage([]byte(`{"id":1}`))
	m.MetaSetMut("table", "public")
	dial := func(context.Context, map[string]string) (client.Session, error) { return s, nil }
	attempt := NewWriter(service.MockResources(), Config{Dial: dial, Config: tables.Config{Timeout: time.Hour}}).NewAttempt(false)
	return func() error {
		rest, err := attempt(t.Context(), service.MessageBatch{m})
		if err == nil && len(rest) > 0 {
			return errors.New("it is to be tried again")
		}
		return err
	}
}

func TestALongTransactionIsCheckedAfterItsCommit(t *testing.T) {
	for _, c := range []struct {
		slow          string
		pause         time.Duration
		aborted, want bool
	}{
		{"commit", time.Minute, true, true}, // too short to be aborted, so nothing is asked
		{"commit", 5 * time.Minute, true, false},
		{"merge", 10 * time.Minute, true, false},
		{"merge", 10 * time.Minute, false, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			err := scripted(func(statement string) error {
				if strings.HasPrefix(statement, c.slow) {
					time.Sleep(c.pause)
				} else if strings.HasPrefix(statement, "select part") && c.aborted {
					return errNoRows
				}
				return nil
			}).start(t)()
			if (err == nil) != c.want {
				t.Errorf("%+v gives %v", c, err)
			}
		})
	}
}

func TestAPolicyThatWasJustAddedStopsTheNextBatch(t *testing.T) {
	hides := false
	try := scripted(func(statement string) error {
		if hides && strings.HasPrefix(statement, "select s.flags") {
			return errHidden
		}
		return nil
	}).start(t)
	if err := try(); err != nil {
		t.Fatal(err)
	}
	hides = true
	if err := try(); err == nil { // a session that was open gets one free try, which names no cause
		t.Fatal("the batch was committed")
	}
	if err := try(); err == nil || !strings.Contains(err.Error(), "row access policy") {
		t.Errorf("got %v", err)
	}
}

func TestABatchEndsBeforeItsRowsCouldFoldPastTheLimit(t *testing.T) {
	in, plain := &table{}, &tables.Layout{SoftDelete: -1}
	a, b, half := &layout{Layout: plain, table: in}, &layout{Layout: plain, table: in}, make([]byte, maxRow/2+1)
	if _, n := byTable([]row{{layout: a, data: half}, {layout: a, data: half}, {layout: b}, {layout: b, data: half}}); n != 3 {
		t.Errorf("it takes %d rows", n)
	}
}

func TestALastingFailureLetsTheWarehouseSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries, cause := 0, errors.New("no privilege")
		try := scripted(func(statement string) error {
			if !strings.HasPrefix(statement, "merge") {
				return nil
			}
			tries++
			return cause
		}).start(t)
		for range 2 {
			tries = 0
			for end := time.Now().Add(time.Hour); time.Now().Before(end); time.Sleep(10 * time.Second) {
				if err := try(); !errors.Is(err, cause) {
					t.Fatalf("a try gives %v", err)
				}
			}
		}
		if tries != 6 {
			t.Errorf("the second hour had %d tries", tries)
		}
		cause = nil
		time.Sleep(10 * time.Minute)
		if err := try(); err != nil {
			t.Errorf("once fixed, it gives %v", err)
		}
	})
}
