package sqlserver

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/app/verify"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/operator"
	ms "github.com/foz-stream/foz/internal/source/sqlserver"
	"github.com/foz-stream/foz/tests/rig"
)

// verified has each bed by the path of its config, for the input that a check builds.
var verified sync.Map

func init() {
	service.MustRegisterBatchInput("sqlserver_cdc", service.NewConfigSpec(), func(_ *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
		b, _ := verified.Load(host.ConfigOf(res, ""))
		return nil, host.Offer(res, ms.NewReader(res, b.(*replicaBed).settings()))
	})
}

func TestVerifyWaitsForTheCaptureJobAndRepairs(t *testing.T) {
	b, _ := newReplicaBed(t)
	b.inserts("a", 4, 20)
	b.same()
	path := rig.WriteFile(t, t.TempDir(), "config.yaml", b.config())
	verified.Store(path, b)
	stop, err := operator.Serve(b.res, path, "")
	rig.Check(t, err)
	defer stop()
	root, err := configfile.Read(path)
	rig.Check(t, err)
	p, err := offline.Open(t.Context(), []offline.File{{Path: path, Root: root}})
	rig.Check(t, err)
	defer func() { rig.Check(t, p.Close()) }()

	// The capture job runs only while the check waits for it.
	idle := int64(0)
	check, err := verify.New(t.Context(), []*offline.Pipeline{p}, verify.Options{MaxKeys: 10, Wait: rig.Patience, Progress: func(doing string, _, _ int64) {
		if doing == "Waiting, as the capture job has recorded no later commit" {
			time.Sleep(time.Millisecond)
			idle++
			b.commit(insert("other", id(idle)))
		}
	}})
	rig.Check(t, err)
	defer check.Close()

	b.write(update("a", id(9), values{"v": "not yet captured"}), remove("a", id(10)), insert("a", id(21)))
	b.db.Exec(t, "delete from dbo.a where id = 5; update dbo.a set v = 'x' where id = 6; insert into dbo.a values (99)")
	report, err := check.Run(t.Context())
	rig.Check(t, err)
	var found []string
	for _, row := range report.Tables[0].Keys {
		found = append(found, row.Kind+" "+*row.Key[0].Value)
	}
	if fmt.Sprint(found) != "[missing 5 extra 99 different 6]" || report.Result != verify.Different {
		t.Fatalf("it finds %q: %+v", found, report.Tables[0])
	}
	if rig.Check(t, check.Repair(t.Context(), report, 0)); report.Result != verify.Equal || fmt.Sprint(report.Repairs) != "[Sent 3 row(s) of dbo.a again]" {
		t.Fatalf("after the repair it is %+v", report)
	}
	b.same()
}
