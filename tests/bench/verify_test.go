package bench

import (
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/foz-stream/foz/tests/rig"
)

// copyRate is that of COPY TO, to a client that throws the rows away.
func (s source) copyRate(rows int) float64 {
	conn, err := pgconn.Connect(s.b.Context(), s.DSN)
	rig.Check(s.b, err)
	defer conn.Close(s.b.Context())
	start := time.Now()
	_, err = conn.CopyTo(s.b.Context(), io.Discard, "copy orders_0 to stdout")
	rig.Check(s.b, err)
	return float64(rows) / time.Since(start).Seconds()
}

// verifyRate times the whole command.
func verifyRate(b *testing.B, config string, rows, status int) (perSecond, megabytes float64) {
	start, cmd := time.Now(), exec.Command(rig.Binary(b), "verify", config)
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status {
		b.Fatalf("foz verify says %.2000s", out)
	}
	return float64(rows) / time.Since(start).Seconds(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6
}

// The replica is a copy of the source's database. The other two are the slower ways: through processors, and with the keys in another order.
func BenchmarkVerify(b *testing.B) {
	for _, rows := range []int{1_000_000, 10_000_000} {
		b.Run(strconv.Itoa(rows), func(b *testing.B) {
			s := newSource(b)
			replica := s.Server.Database(b)
			replica.Exec(b, "create table orders_0 "+ordersColumns)
			for _, db := range []*rig.Database{s.Database, replica} {
				db.Exec(b, fmt.Sprintf(insertOrders, "1", strconv.Itoa(rows)))
				db.Exec(b, "vacuum (freeze, analyze) orders_0")
			}
			s.Exec(b, "checkpoint")
			config := func(processors string) string {
				return rig.WriteFile(b, b.TempDir(), "config.yaml", fmt.Sprintf(
					"input: {postgres_cdc: {dsn: %q, tables: [public.orders_0]}}\npipeline: {processors: [%s]}\noutput: {postgres: {dsn: %q}}", s.DSN, processors, replica.DSN))
			}
			var ours, theirs, ratios, peaks []float64
			for range rounds {
				base := s.copyRate(rows)
				rate, peak := verifyRate(b, config(""), rows, 0)
				ours, theirs, ratios, peaks = append(ours, rate), append(theirs, base), append(ratios, rate/base), append(peaks, peak)
			}
			report(b, median(ours), "rows/s")
			report(b, median(theirs), "baseline/s")
			atLeast(b, median(ratios), 0.5, "×COPY")
			atMost(b, slices.Max(peaks), maxMB, "MB")

			rate, peak := verifyRate(b, config(`{mutation: 'meta checked = "yes"'}`), rows, 0)
			report(b, rate, "processed-rows/s")
			atMost(b, peak, maxMB, "processed-MB")

			replica.Exec(b, "alter table orders_0 alter id type text; update orders_0 set quantity = -1 where id like '%000'")
			rate, peak = verifyRate(b, config(""), rows, 1)
			report(b, rate, "unordered-rows/s")
			atMost(b, peak, maxMB, "unordered-MB")
		})
	}
}
