// Package client connects to outside systems and authenticates, for sources and sinks alike.
// It may import delivery and the layers below that.
package client
