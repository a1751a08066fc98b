package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// cdcBed is a PostgreSQL source, and a replica in another server.
type cdcBed struct {
	t               *testing.T
	source, replica *rig.Database
	dsn, slot       string
}

func cdcNewBed(t *testing.T, setup string) *cdcBed {
	t.Helper()
	return cdcNewBedIn(t, rig.NewSource(t), setup)
}

func cdcNewBedIn(t *testing.T, source *rig.Database, setup string) *cdcBed {
	t.Helper()
	source.Exec(t, setup)
	return &cdcBed{t: t, source: source, replica: rig.NewDatabase(t), dsn: source.DSN, slot: "foz_" + source.Name}
}

// input follows tables, which are in schema public unless they say otherwise.
func (b *cdcBed) input(tables string, fields ...string) string {
	var names []string
	for name := range strings.FieldsSeq(tables) {
		if !strings.Contains(name, ".") {
			name = "public." + name
		}
		names = append(names, "'"+name+"'")
	}
	return fmt.Sprintf("metrics: {json_api: {}}\nshutdown_timeout: 4s\ninput: {postgres_cdc: {dsn: %q, tables: [%s], %s}}\n", b.dsn, strings.Join(names, ", "), strings.Join(fields, ", "))
}

func (b *cdcBed) output() string {
	return fmt.Sprintf("output: {postgres: {dsn: %q}}\n", b.replica.DSN)
}

func (b *cdcBed) replicate(tables string, fields ...string) *rig.Process {
	b.t.Helper()
	return rig.Run(b.t, b.input(tables, fields...)+b.output())
}

// print writes a line for each event: its op, table, key and value.
func (b *cdcBed) print(tables string, fields ...string) *rig.Process {
	b.t.Helper()
	return rig.Run(b.t, b.input(tables, fields...)+
		`output: {stdout: {}, processors: [{mapping: 'root = "> %s %s %s %s".format(@op, @table, @kafka_key, content().string()).trim()'}]}`)
}

var cdcPrinted = regexp.MustCompile(`(?m)^> (.*)\n`)

func cdcEvents(t *testing.T, foz *rig.Process, n int) (events []string) {
	t.Helper()
	rig.Eventually(t, func() error {
		events = nil
		for _, line := range cdcPrinted.FindAllStringSubmatch(foz.Stdout(), -1) {
			events = append(events, line[1])
		}
		if len(events) < n {
			return fmt.Errorf("%d events came; want %d: %.200q", len(events), n, events)
		}
		return nil
	})
	return events
}

func cdcWant(t *testing.T, foz *rig.Process, events ...string) {
	t.Helper()
	kafkaEqual(t, cdcEvents(t, foz, len(events)), events...)
}

// same waits until the replica has the rows of the source.
func (b *cdcBed) same(tables string) {
	b.t.Helper()
	for table := range strings.FieldsSeq(tables) {
		b.sameTable(table)
	}
}

func (b *cdcBed) sameTable(table string) {
	b.t.Helper()
	query := "select count(*), sum(hashtextextended(whole::text, 0)) from " + table + " as whole"
	b.replica.WaitFor(b.t, query, b.source.Exec(b.t, query)...)
}

// confirmed waits until the slot is past all that the source has done so far.
func (b *cdcBed) confirmed() {
	b.t.Helper()
	now := b.source.Exec(b.t, "select pg_current_wal_lsn()")[0]
	// In an idle server, the slot stays just before the last checkpoint's own transaction.
	b.source.WaitFor(b.t, fmt.Sprintf("select txid_current() > 0 and confirmed_flush_lsn >= '%s' from pg_replication_slots where slot_name = '%s'", now, b.slot), "t")
}

func (b *cdcBed) checkpointHas(text string) {
	b.t.Helper()
	b.source.WaitFor(b.t, "select strpos(obj_description(oid, 'pg_publication'), '"+text+"') > 0 from pg_publication", "t")
}

var cdcAdvice = regexp.MustCompile("`([^`]*;)`")

// applyAdvice runs the SQL that a line of the log advises.
func (b *cdcBed) applyAdvice(foz *rig.Process, texts ...string) {
	b.t.Helper()
	advice := cdcAdvice.FindAllStringSubmatch(strings.ReplaceAll(foz.WaitLog(texts...), `\"`, `"`), -1)
	if advice == nil {
		rig.Check(b.t, errors.New("it advises no SQL"))
	}
	b.source.Exec(b.t, advice[0][1])
}

// cdcHold stops the pipeline at the row for which the Bloblang is true.
func cdcHold(row string) string {
	return fmt.Sprintf(`pipeline: {processors: [{sleep: {duration: '${! if (%s).catch(false) { "1h" } else { "0s" } }'}}]}`+"\n", row)
}

// stop ends Foz, and waits until the server has let go of its slot.
func (b *cdcBed) stop(foz *rig.Process) {
	b.t.Helper()
	fnSucceeds(b.t, foz.Stop())
	b.source.WaitFor(b.t, "select active from pg_replication_slots where slot_name = '"+b.slot+"'", "f")
}

// cdcStops waits for Foz to fail with all the texts in one line of its log.
func cdcStops(t *testing.T, foz *rig.Process, texts ...string) {
	t.Helper()
	if foz.WaitLog(texts...); foz.Wait() == 0 {
		t.Error("it ends with status 0")
	}
}

// cdcOwnServer is a bed whose source is alone in its server, and which Foz reaches through a proxy.
func cdcOwnServer(t *testing.T, setup string) (*cdcBed, *rig.Proxy) {
	t.Helper()
	server := rig.NewServer(t, "wal_level=logical", "fsync=off")
	t.Cleanup(server.Remove)
	b := cdcNewBedIn(t, server.Database(t), setup)
	return b, b.proxy()
}

// proxy comes between the source and each Foz that starts from now on.
func (b *cdcBed) proxy() *rig.Proxy {
	proxy := rig.NewProxy(b.t, b.source.Server.Address)
	b.dsn = strings.Replace(b.source.DSN, b.source.Server.Address, proxy.Address, 1)
	return proxy
}

// outlast waits until the slot's reader has shown signs of life for that many seconds, with no change in what the query gives.
func (b *cdcBed) outlast(seconds int, query string) {
	b.t.Helper()
	var same, since []string
	rig.Eventually(b.t, func() error {
		if b.source.Has(query, same...) != nil {
			same, since = b.source.Exec(b.t, query), b.source.Exec(b.t, "select now()")
		}
		return b.source.Has(fmt.Sprintf("select reply_time > timestamptz '%s' + '%d s' from pg_stat_replication join pg_replication_slots on pid = active_pid where slot_name = '%s'",
			since[0], seconds, b.slot), "t")
	})
}
