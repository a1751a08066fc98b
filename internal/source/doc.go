// Package source reads Kafka, the transaction logs of databases and schema registries, for the components in inputs and processors.
// It may import format, client and the layers below those, but not sink or function.
package source
