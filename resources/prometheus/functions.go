package prometheus

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/foz-stream/foz/internal/function/scrape"
)

const (
	answerWithin = 2 * time.Second
	// exported goes before a label of the user's that has the name of one of ours, as in Prometheus.
	exported = "exported_"
)

// gather adds the functions' metrics to ours.
func (e *exporter) gather() ([]*dto.MetricFamily, error) {
	e.scraping.Lock()
	defer e.scraping.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
	defer cancel()
	targets := scrape.Targets()
	theirs := make(prometheus.Gatherers, len(targets))
	var reading sync.WaitGroup
	for i, target := range targets {
		reading.Go(func() {
			families, err := read(ctx, target)
			theirs[i] = prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families, err })
		})
	}
	reading.Wait()
	return append(prometheus.Gatherers{e.registry}, theirs...).Gather()
}

func read(ctx context.Context, target *scrape.Target) (families []*dto.MetricFamily, err error) {
	page, err := target.Read(ctx)
	for rest := bytes.NewReader(page); rest.Len() > 0; {
		family := &dto.MetricFamily{}
		if malformed := (protodelim.UnmarshalOptions{MaxSize: int64(len(page))}).UnmarshalFrom(rest, family); malformed != nil {
			err = malformed
			break
		}
		// The client adds these by itself, and they would be summed with Foz's.
		if name := family.GetName(); !strings.HasPrefix(name, "go_") && !isOfProcess(name) {
			families = append(families, labelled(family, target.Labels))
		}
	}
	if err != nil {
		err = fmt.Errorf("function %s: %w", cmp.Or(target.Labels["label"], target.Labels["path"]), err)
	}
	return families, err
}

// isOfProcess spares a user's own process_calls_total.
func isOfProcess(name string) bool {
	rest, ok := strings.CutPrefix(name, "process_")
	return ok && strings.Contains(" cpu_seconds_total max_fds open_fds network_receive_bytes_total network_transmit_bytes_total "+
		"resident_memory_bytes start_time_seconds virtual_memory_bytes virtual_memory_max_bytes ", " "+rest+" ")
}

func labelled(family *dto.MetricFamily, labels map[string]string) *dto.MetricFamily {
	for _, m := range family.Metric {
		for _, pair := range m.Label {
			if _, ours := labels[pair.GetName()]; ours {
				pair.Name = new(exported + pair.GetName())
			}
		}
		for name, value := range labels {
			if value != "" {
				m.Label = append(m.Label, &dto.LabelPair{Name: &name, Value: &value})
			}
		}
	}
	return family
}
