// Package delivery holds the guarantees that all components share: records in flight, deduplication, continuity,
// retries, dead letters and health. It knows no broker or database, and may import model, benthos and config.
package delivery
