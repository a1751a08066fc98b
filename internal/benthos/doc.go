// Package benthos adapts the Benthos engine: its private API, batching, and the start and stop of a process.
// It may import model.
package benthos
