// A function with all that real ones have: a pool, a goroutine and metrics.
package main

import (
	"context"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"
)

var pool *pgxpool.Pool

func initVars(ctx context.Context, log *zap.Logger) (err error) {
	if pool, err = pgxpool.New(ctx, os.Getenv("CRM_DSN")); err != nil {
		return err
	}
	go serveMetrics(ctx, log)
	return nil
}

func process(value, key string, _ map[string]string, _ *zap.Logger) ([]ProcessResult, error) {
	var country string
	if err := pool.QueryRow(context.Background(), "select country from customers where id = $1", value).Scan(&country); err != nil {
		return nil, err
	}
	lookups.WithLabelValues(country).Inc()
	return []ProcessResult{{Value: country, Key: key}}, nil
}
