// Package sink writes to tables, files, Kafka, Elasticsearch and HTTP, for the components in outputs.
// It may import format, client and the layers below those, but not source or function.
package sink
