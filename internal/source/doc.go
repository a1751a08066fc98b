// Package source reads Kafka and the transaction logs of databases, for the components in inputs.
// It may import format, client and the layers below those, but not sink or function.
package source
