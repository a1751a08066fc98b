package elastic

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// version is a document as the index has it, or as an earlier message of the batch does.
type version struct {
	source []byte
	// index is set for one that the server found. It is never an alias.
	index string
	err   *serverError
}

// get reads the items' documents, including those that are not yet searchable.
// It has no filter_path, which would make the server parse them and round their numbers.
func (c *client) get(ctx context.Context, items []*item) (versions []version, err error) {
	type address struct {
		Index   string `json:"_index"`
		ID      string `json:"_id"`
		Routing string `json:"routing,omitempty"`
	}
	addresses := make([]address, len(items))
	for i, it := range items {
		addresses[i] = address{it.index, it.id, it.routing}
	}
	body, err := json.Marshal(map[string][]address{"docs": addresses})
	if err != nil {
		return nil, err
	}
	err = c.do(ctx, http.MethodPost, "/_mget", body, func(r io.Reader) error {
		var answer struct {
			Docs []struct {
				Index  string         `json:"_index"`
				Found  bool           `json:"found"`
				Source jsontext.Value `json:"_source"`
				Error  *serverError   `json:"error"`
			} `json:"docs"`
		}
		if err := decode(r, &answer); err != nil {
			return err
		}
		if len(answer.Docs) != len(items) {
			return fmt.Errorf("the response has %d documents for the %d requested", len(answer.Docs), len(items))
		}
		for _, d := range answer.Docs {
			if !d.Found {
				d.Index = ""
			}
			versions = append(versions, version{d.Source, d.Index, d.Error})
		}
		return nil
	})
	return versions, err
}

// storage describes how an index's stored documents may differ from what was sent.
type storage struct {
	// lossy is set if _source is disabled, filtered or synthetic. hasPipeline is set if the index has an ingest pipeline.
	lossy, hasPipeline bool
	// vectors are fields that Elasticsearch leaves out of _source by default, from 9.2.
	vectors []string
}

// storageOf caches for less time an index that may be blocking a message, so that a fix is noticed soon.
func (w *Writer) storageOf(ctx context.Context, index string) (storage, error) {
	known := w.storages[index]
	life := time.Minute
	if known.lossy || known.hasPipeline {
		life = time.Second
	}
	if time.Since(known.at) < life {
		return known.storage, nil
	}
	s, err := w.client.storage(ctx, index)
	if err == nil {
		w.storages[index] = cachedStorage{s, time.Now()}
	}
	return s, err
}

type cachedStorage struct {
	storage
	at time.Time
}

func (c *client) storage(ctx context.Context, index string) (s storage, err error) {
	path := "/" + url.PathEscape(index) + "?flat_settings=true&filter_path=**.mappings._source,**.mappings.properties.*.type,**.settings"
	err = c.do(ctx, http.MethodGet, path, nil, func(r io.Reader) error {
		var answer map[string]struct {
			Mappings struct {
				Source struct {
					Enabled  *bool    `json:"enabled"`
					Mode     string   `json:"mode"`
					Includes []string `json:"includes"`
					Excludes []string `json:"excludes"`
				} `json:"_source"`
				Properties map[string]struct {
					Type string `json:"type"`
				} `json:"properties"`
			} `json:"mappings"`
			Settings struct {
				Default string `json:"index.default_pipeline"`
				Final   string `json:"index.final_pipeline"`
				Mode    string `json:"index.mapping.source.mode"`
				Derived string `json:"index.derived_source.enabled"`
			} `json:"settings"`
		}
		if err := decode(r, &answer); err != nil {
			return err
		}
		described, ok := answer[index]
		if !ok {
			return fmt.Errorf("the response doesn't describe index %q", index)
		}
		for name, field := range described.Mappings.Properties {
			if strings.Contains(field.Type, "vector") {
				s.vectors = append(s.vectors, name)
			}
		}
		other := func(value, usual string) bool { return value != "" && !strings.EqualFold(value, usual) }
		source, settings := described.Mappings.Source, described.Settings
		s.hasPipeline = other(settings.Default, "_none") || other(settings.Final, "_none")
		s.lossy = source.Enabled != nil && !*source.Enabled || len(source.Includes)+len(source.Excludes) > 0 ||
			other(source.Mode, "stored") || other(settings.Mode, "stored") || other(settings.Derived, "false")
		return nil
	})
	return s, err
}
