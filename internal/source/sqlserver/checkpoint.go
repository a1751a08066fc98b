package sqlserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// backupSuffix names a second copy of the checkpoint, which is written first: a kill can leave an item of the file cache truncated.
const backupSuffix = ".copy"

// keyFor escapes the database's name, as the file cache uses a key as a path.
func keyFor(setting, database string) string {
	return cmp.Or(setting, "sqlserver_cdc_"+url.QueryEscape(database))
}

// checkpoint is the dispatcher's state, with the SQL Server-specific part decoded.
type checkpoint struct {
	cdc.State
	history history
}

func parseCheckpoint(text []byte) (c checkpoint, err error) {
	if c.State, err = cdc.ParseState(text); err == nil && c.Source != nil && json.Unmarshal(c.Source, &c.history) != nil {
		err = cdc.ErrCorrupt
	}
	return c, err
}

func (c checkpoint) text() []byte {
	c.Source, _ = json.Marshal(c.history) // it holds only text, numbers and the server's times
	return c.Text()
}

// checkpointStore keeps the checkpoint in a cache, and outlives the sessions. Saves are concurrent with reads.
type checkpointStore struct {
	res        *service.Resources
	cache, key string

	mu sync.Mutex
	// last is what was last saved, with the history as it is now.
	last   checkpoint
	stored []byte
}

func (c *checkpointStore) use(ctx context.Context, do func(service.Cache) error) (err error) {
	accessErr := c.res.AccessCache(ctx, c.cache, func(cache service.Cache) { err = do(cache) })
	if err = cmp.Or(accessErr, err); err != nil {
		return fmt.Errorf("checkpoint %s in cache %s: %w", c.key, c.cache, err)
	}
	return nil
}

// load fails with [service.ErrKeyNotFound] if there is no checkpoint.
// ours is set if this process stored it, and so may have newer state.
func (c *checkpointStore) load(ctx context.Context) (found checkpoint, ours bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored = nil
	read := func(cache service.Cache, key string) error {
		text, err := cache.Get(ctx, key)
		if err == nil {
			found, err = parseCheckpoint(text)
		}
		return err
	}
	err = c.use(ctx, func(cache service.Cache) error {
		err := read(cache, c.key)
		if errors.Is(err, cdc.ErrCorrupt) && read(cache, c.key+backupSuffix) == nil {
			return nil
		}
		return err
	})
	if err == nil && found.Run != "" && found.Run == c.last.Run {
		return c.last, true, nil
	}
	return found, false, err
}

func (c *checkpointStore) current() checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

// setHistory sets the history that the next save stores.
func (c *checkpointStore) setHistory(h history) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last.history = h
}

// saveHistory stores a history at once.
func (c *checkpointStore) saveHistory(ctx context.Context, h history) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last.history = h
	return c.write(ctx)
}

func (c *checkpointStore) save(ctx context.Context, state cdc.State) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last.State = state
	return c.write(ctx)
}

func (c *checkpointStore) write(ctx context.Context) error {
	text := c.last.text()
	if bytes.Equal(text, c.stored) {
		return nil
	}
	return c.use(ctx, func(cache service.Cache) error {
		for _, key := range []string{c.key + backupSuffix, c.key} {
			if err := cache.Set(ctx, key, text, nil); err != nil {
				return err
			}
		}
		c.stored = text
		return nil
	})
}
