package elastic

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/control"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/change"
)

// Config is an output's settings.
type Config struct {
	Cluster
	// All but Index may be nil.
	Index, ID, Routing, Pipeline *service.InterpolatedString
	// Create never overwrites a document, and is the only action that a data stream accepts.
	Create bool
	// Deletes makes an empty value a delete.
	Deletes bool
	// ChangeDeletes is Deletes for those messages whose headers make them a delete or a truncate.
	ChangeDeletes bool
	// NoDefaultIDs leaves the id to the server where ID is nil.
	NoDefaultIDs bool
	// MaxItems and MaxBytes bound a request. A larger document goes alone.
	MaxItems, MaxBytes int
	// Name keeps this output's default ids distinct from another's.
	Name   string
	Replay Replay
}

// Writer is an output. Calls of WriteBatch must not overlap.
type Writer struct {
	unregister func()
	config     Config
	policy     *failure.Policy
	client     *client
	ids        *ids
	log        *service.Logger
	dropped    *service.MetricCounter
	// maxBytes halves on a 413. It grows back slowly, as the server's limit may be raised.
	maxBytes int
	// timeSeries has the indexes that have refused a default id.
	timeSeries map[string]bool
	// reads is how many documents may be read at once, for their unchanged values.
	reads    retry.BatchLimit
	storages map[string]cachedStorage
	types    change.TypesCache
}

// NewWriter doesn't connect.
func NewWriter(res *service.Resources, policy *failure.Policy, c Config) (*Writer, error) {
	client, err := newClient(c.Cluster)
	w := &Writer{
		config: c, policy: policy, client: client, ids: newIDs(c.Name, c.Replay), maxBytes: c.MaxBytes, timeSeries: map[string]bool{},
		storages: map[string]cachedStorage{}, log: res.Logger(), dropped: res.Metrics().NewCounter("foz_dropped", "reason"),
	}
	w.reads.Set(firstReads)
	w.unregister = control.Object(res, func(start control.Record) string {
		if start.Removes && (c.Deletes || c.ChangeDeletes) {
			return "can't remove the documents of rows that the source has lost"
		}
		return ""
	})
	return w, err
}

// Connect waits until a node answers and accepts the credentials.
func (w *Writer) Connect(ctx context.Context) error { return w.policy.Connect(ctx, w.client.ping) }

// WriteBatch returns nil once the server has acknowledged every message that is not dropped or dead-lettered.
func (w *Writer) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	items := make([]item, len(batch))
	if w.config.ID == nil && !w.config.NoDefaultIDs {
		for i, id := range w.ids.of(batch) {
			items[i].id = id
		}
	}
	b := write{Writer: w, items: make(map[*service.Message]*item, len(batch))}
	for i, m := range batch {
		b.items[m] = &items[i]
	}
	return w.policy.Run(ctx, batch, failure.Work{Attempt: b.attempt})
}

// Close ends the connections.
func (w *Writer) Close(ctx context.Context) error {
	w.unregister()
	if idle, ok := w.config.Transport.(interface{ CloseIdleConnections() }); ok {
		idle.CloseIdleConnections()
	}
	return w.client.transport.Close(ctx)
}
