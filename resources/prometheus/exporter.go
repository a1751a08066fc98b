// Package prometheus registers the prometheus metrics exporter, which Benthos then uses by default.
package prometheus

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/config/fields"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Summary("Serves metrics at `/metrics`, with those that Go functions keep in Prometheus's default registry.").
		Fields(
			service.NewBoolField("add_process_metrics").Description("Add the `process_*` metrics: memory, CPU time and open files.").Default(true),
			service.NewBoolField("add_go_metrics").Description("Add the `go_*` metrics: goroutines, the heap and garbage collection.").Default(true),
		)
}

func init() { service.MustRegisterMetricsExporter("prometheus", spec(), newExporter) }

type exporter struct {
	log      *service.Logger
	registry *prometheus.Registry
	// vectors are by kind, name and label names: components may give one name other labels.
	vectors  sync.Map
	scraping sync.Mutex
}

func newExporter(conf *service.ParsedConfig, log *service.Logger) (service.MetricsExporter, error) {
	e, f := &exporter{log: log, registry: prometheus.NewRegistry()}, fields.Read(conf)
	e.registry.MustRegister(e)
	if f.Bool("add_process_metrics") {
		e.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	if f.Bool("add_go_metrics") {
		e.registry.MustRegister(collectors.NewGoCollector())
	}
	return e, f.Err()
}

// Describe says nothing, so that the registry takes whatever Collect gives.
func (e *exporter) Describe(chan<- *prometheus.Desc) {}

func (e *exporter) Collect(out chan<- prometheus.Metric) {
	for _, vector := range e.vectors.Range {
		vector.(prometheus.Collector).Collect(out)
	}
}

type vector[M any] interface {
	prometheus.Collector
	GetMetricWithLabelValues(...string) (M, error)
}

// series finds or makes a vector, and returns what finds its series. One that Prometheus refuses is spare.
func series[M any, V vector[M]](e *exporter, kind, name string, labels []string, create func() V, spare func() M) func([]string) M {
	id := kind + " " + name + " " + strings.Join(labels, " ")
	found, ok := e.vectors.Load(id)
	if !ok {
		found, _ = e.vectors.LoadOrStore(id, create())
	}
	return func(values []string) M {
		m, err := found.(V).GetMetricWithLabelValues(values...)
		if err != nil {
			e.log.Debugf("Metric %s is left out: %v", name, err)
			return spare()
		}
		return m
	}
}

type counter struct{ prometheus.Counter }

func (c counter) Incr(n int64) { c.IncrFloat64(float64(n)) }

func (c counter) IncrFloat64(n float64) { c.Add(max(n, 0)) } // less would panic

func (e *exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	opts := prometheus.CounterOpts{Name: name, Help: help(name)}
	find := series(e, "counter", name, labels,
		func() *prometheus.CounterVec { return prometheus.NewCounterVec(opts, labels) },
		func() prometheus.Counter { return prometheus.NewCounter(opts) })
	return func(values ...string) service.MetricsExporterCounter { return counter{find(values)} }
}

type gauge struct{ inner prometheus.Gauge }

func (g gauge) Set(n int64) { g.inner.Set(float64(n)) }

func (g gauge) SetFloat64(n float64) { g.inner.Set(n) }

func (e *exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	opts := prometheus.GaugeOpts{Name: name, Help: help(name)}
	find := series(e, "gauge", name, labels,
		func() *prometheus.GaugeVec { return prometheus.NewGaugeVec(opts, labels) },
		func() prometheus.Gauge { return prometheus.NewGauge(opts) })
	return func(values ...string) service.MetricsExporterGauge { return gauge{find(values)} }
}

type timer struct{ prometheus.Observer }

func (t timer) Timing(nanoseconds int64) { t.Observe(float64(nanoseconds)) }

var quantiles = map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001}

func (e *exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	find := series(e, "timer", name, labels,
		func() *prometheus.SummaryVec {
			return prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: name, Help: help(name), Objectives: quantiles, AgeBuckets: 2}, withoutQuantile(labels))
		},
		func() prometheus.Observer { return prometheus.ObserverFunc(func(float64) {}) })
	return func(values ...string) service.MetricsExporterTimer { return timer{find(values)} }
}

// withoutQuantile renames the one label for which the client would panic.
func withoutQuantile(labels []string) (renamed []string) {
	for _, label := range labels {
		if label == "quantile" {
			label = exported + label
		}
		renamed = append(renamed, label)
	}
	return renamed
}

func help(name string) string {
	if strings.HasPrefix(name, "foz_") {
		return "See docs/monitoring.md in Foz."
	}
	return "A metric of Benthos, or of a metric processor."
}

func (e *exporter) HandlerFunc() http.HandlerFunc {
	return promhttp.HandlerFor(prometheus.GathererFunc(e.gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: e}).ServeHTTP
}

// Println implements [promhttp.Logger].
func (e *exporter) Println(parts ...any) {
	e.log.Warnf("Some metrics are left out: %.500s", strings.TrimSpace(fmt.Sprintln(parts...)))
}

func (e *exporter) Close(context.Context) error { return nil }
