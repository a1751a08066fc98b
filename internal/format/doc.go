// Package format decodes and encodes payloads, such as Debezium's and Parquet. It is plain Go, and may import only model/change.
package format
