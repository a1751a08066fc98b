package builtin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/benthos/engine"
	"github.com/foz-stream/foz/internal/config/fields"
	"github.com/foz-stream/foz/internal/model/message"
)

// dedupe flags a message that it can't judge. Benthos's drops one whose key
// fails, one that is replayed, and by default all while the cache is down.
type dedupe struct {
	res       *service.Resources
	cache     string
	key       *service.InterpolatedString
	dropOnErr bool
	// run stands for the reader of an input that starts afresh each time, which is no replay.
	run string

	mu sync.Mutex
	// passed has the keys that were let through in each open delivery.
	passed map[message.Delivery]map[string]bool
}

func replaceDedupe(env *service.Environment) {
	view, _ := env.GetProcessorConfig("dedupe")
	engine.SetDefault(view, "drop_on_err", false)
	must(env.RegisterBatchProcessor("dedupe", engine.Spec(view), func(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
		f := fields.Read(conf)
		d := &dedupe{
			res: res, cache: f.String("cache"), key: f.Name("key"), dropOnErr: f.Bool("drop_on_err"),
			run: rand.Text(), passed: map[message.Delivery]map[string]bool{},
		}
		if f.Required("key"); !res.HasCache(d.cache) {
			f.Check(fmt.Errorf("cache is %q, but cache_resources has no such label", d.cache))
		}
		return d, f.Err()
	}))
}

func (d *dedupe) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	d.mu.Lock()
	maps.DeleteFunc(d.passed, func(delivery message.Delivery, _ map[string]bool) bool { return !delivery.InFlight() })
	d.mu.Unlock()

	var kept service.MessageBatch
	keys := batch.InterpolationExecutor(d.key)
	for i, m := range batch {
		key, err := keys.TryString(i)
		if err == nil && key == "" && len(message.Value(m)) > 0 {
			err = errors.New("it is empty, as @kafka_key is for a record with no key")
		}
		if err != nil {
			m.SetError(fmt.Errorf("dedupe's key: %w", err))
		} else if err = d.add(ctx, key, message.OriginOf(m)); errors.Is(err, service.ErrKeyAlreadyExists) {
			continue
		} else if err != nil {
			if d.res.Logger().Errorf("Cache error: %v", err); d.dropOnErr {
				continue
			}
			m.SetError(fmt.Errorf("dedupe's cache: %w", err))
		}
		kept = append(kept, m)
	}
	if len(kept) == 0 {
		return nil, nil
	}
	return []service.MessageBatch{kept}, nil
}

// add stores the key with its message's position. A key is stored before its message
// is written, so that message must pass again when the input replays it.
func (d *dedupe) add(ctx context.Context, key string, o *message.Origin) (err error) {
	value, replays := []byte{'t'}, o.Delivery != nil && o.Delivery.InFlight()
	if p := o.Position; replays {
		value = fmt.Appendf(nil, "1 %q %q %q %d %d %d %d %q", cmp.Or(o.Input.Group, d.run), p.Source.Name, p.Source.ID, p.Source.Partition, p.Epoch, p.Offset, p.Row, p.Result)
	}
	missing := d.res.AccessCache(ctx, d.cache, func(cache service.Cache) {
		if err = cache.Add(ctx, key, value, nil); !replays || !errors.Is(err, service.ErrKeyAlreadyExists) {
			return
		}
		if first, unread := cache.Get(ctx, key); errors.Is(unread, service.ErrKeyNotFound) { // it has just expired
			err = nil
		} else if unread != nil || bytes.Equal(first, value) {
			err = unread
		}
	})
	if err = cmp.Or(missing, err); err == nil && replays && !d.passOnce(o.Delivery, key) {
		return service.ErrKeyAlreadyExists
	}
	return err
}

// passOnce tells a replay from another part of the same record, which has the same position.
func (d *dedupe) passOnce(delivery message.Delivery, key string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.passed[delivery] == nil {
		d.passed[delivery] = map[string]bool{}
	}
	first := !d.passed[delivery][key]
	d.passed[delivery][key] = true
	return first
}

func (*dedupe) Close(context.Context) error { return nil }
