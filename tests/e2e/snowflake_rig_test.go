package e2e

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/foz-stream/foz/tests/rig"
	"github.com/foz-stream/foz/tests/rig/warehouse"
)

const sfQuick = "batching: {period: 25ms}"

type sfBed struct {
	*changeBed
	*warehouse.Database
	// secret is the fields that the output authenticates with.
	secret string
}

func sfNewBed(t *testing.T, db *warehouse.Database, partitions int32, setup string) *sfBed {
	t.Helper()
	db.Exec(t, setup)
	b := &sfBed{Database: db, secret: "private_key_file: " + strconv.Quote(rig.WriteFile(t, t.TempDir(), "key.p8", db.Settings.PrivateKey))}
	b.changeBed = newChangeBed(t, db.Querier, partitions, "snowflake", func() string { return db.Fields() + ", " + b.secret })
	return b
}

const sfPositions = `create table _foz_positions (
	reader varchar, "OUTPUT" varchar, source varchar, source_id varchar, "PARTITION" int,
	epoch int not null, "OFFSET" int not null, "ROW" int not null, messages int not null, "FORMAT" int not null, updated_at timestamp_ltz not null,
	primary key (reader, "OUTPUT", source, source_id, "PARTITION"))`

// sfStandInBed has table t, in a server that the test controls. The database has its id, so the first transaction is a batch's.
func sfStandInBed(t *testing.T) *sfBed {
	t.Helper()
	return sfNewBed(t, warehouse.NewStandIn(t), 1, pgPlain+"; "+sfPositions+"; insert into _foz_positions values ('', '#id', '', '', 0, 0, -1, 7, 0, 1, current_timestamp)")
}

// once has do answer the next statement that starts with the text. The result is closed when it has.
func (b *sfBed) once(start string, do func(run func() warehouse.Reply) warehouse.Reply) <-chan struct{} {
	var first sync.Once
	done := make(chan struct{})
	b.StandIn.Intercept(func(sql string, run func() warehouse.Reply) warehouse.Reply {
		mine := false
		if strings.HasPrefix(sql, start) {
			first.Do(func() { mine = true })
		}
		if !mine {
			return run()
		}
		defer close(done)
		return do(run)
	})
	return done
}

func (b *sfBed) await(happened <-chan struct{}) {
	b.t.Helper()
	select {
	case <-happened:
	case <-time.After(rig.Patience):
		b.t.Fatal("the statement did not come")
	}
}

// verbs gives the first word of each statement since the last call, once all that was sent is acknowledged.
func (b *sfBed) verbs() string {
	b.t.Helper()
	b.WaitCommitted(b.topic, b.topic)
	var verbs []string
	for _, statement := range b.StandIn.Statements() {
		verbs = append(verbs, strings.Fields(statement)[0])
	}
	return strings.Join(verbs, " ")
}
