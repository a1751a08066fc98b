package main

import (
	"context"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

var lookups = promauto.NewCounterVec(prometheus.CounterOpts{Name: "lookups_total"}, []string{"country"})

func serveMetrics(ctx context.Context, log *zap.Logger) {
	server := &http.Server{Addr: os.Getenv("METRICS_ADDRESS"), Handler: promhttp.Handler()}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	log.Info("Metrics are no longer served", zap.Error(server.ListenAndServe()))
}
