package kafka

import (
	"fmt"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/foz-stream/foz/tests/rig"
)

// If this fails after an upgrade of franz-go, the wording of its debug log has changed: see clientLog.
func TestStuckWriteNamesBrokersError(t *testing.T) {
	t.Parallel()
	k := rig.FakeKafka(t)
	topic := k.Topic(2)
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	conn := Connection{brokers: []string{k.Address}}
	p := NewProducer(service.MockResources(), ProducerConfig{
		Connection: conn, Opts: []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())}, MaxBatch: conn.MaxRecord(), Timeout: rig.Patience,
	})
	defer p.Close()

	var noticed bool // Produce gives up one round later, with what it had found by then
	wait := Wait{GiveUp: func(late bool) bool {
		giveUp := late || noticed
		noticed = p.client.diagnostics.rejectedSince(time.Time{}) != nil
		return giveUp
	}}
	errs := p.Produce(t.Context(), []*kgo.Record{{Topic: topic, Partition: 1}}, wait)
	wantFailure(t, errs[0], fmt.Sprintf("topic %q partition 1 is rejecting writes: %v", topic, kerr.NotEnoughReplicas))
}
