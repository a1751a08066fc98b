package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/benthos/lifecycle"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
	"github.com/foz-stream/foz/internal/config/host"
	"github.com/foz-stream/foz/internal/delivery/health"
	"github.com/foz-stream/foz/resources/kafka"
)

// run follows the run and streams commands through Benthos's hooks.
type run struct {
	streams  bool
	watching bool
	// api is set when HTTP callers may change streams.
	api       bool
	templates configfile.Templates
	// overridden is set when flags change the main config.
	overridden bool
	res        *service.Resources
	start      func()
	ready      *readiness
	delay      time.Duration
	// drainWithin is how long after a signal Benthos gives up on messages in flight.
	drainWithin time.Duration
	signalled   atomic.Pointer[time.Time]
}

// clockSlack is for Benthos having heard the signal before we did.
const clockSlack = 50 * time.Millisecond

func anyLevel(c *cli.Context, flag string) bool {
	return slices.ContainsFunc(c.Lineage(), func(level *cli.Context) bool { return level.Bool(flag) })
}

func (r *run) flagsParsed(c *cli.Context) error {
	r.streams = c.Command.Name == "streams"
	r.watching = anyLevel(c, "watcher")
	r.overridden = len(listFlag(c, "set")) > 0
	files, err := withResources(c, mainConfig(c))
	if err == nil && r.streams {
		var more []host.File
		more, err = streamFiles(c.Args().Slice())
		files, err = append(files, more...), errors.Join(err, closeAPI(c))
		r.api = !c.Bool("no-api")
	}
	if err != nil {
		return err
	}
	host.Set(host.Invocation{Files: files})
	r.templates, err = templatesOf(c)
	return err
}

func (r *run) configParsed(conf *service.ParsedConfig) error {
	r.res = conf.Resources()
	r.start, r.ready = lifecycle.HoldStart(r.res), newReadiness(r.res, r.streams)
	timeout, _ := conf.FieldDuration("shutdown_timeout") // Benthos reports it
	r.delay, _ = conf.FieldDuration("shutdown_delay")
	r.drainWithin = r.delay + timeout*3/4
	if err := kafka.LoadConnections(conf); err != nil {
		return err
	}
	config, err := configfile.FromParsed(conf, "input", "buffer", "pipeline", "output",
		"input_resources", "processor_resources", "output_resources", "cache_resources")
	if err != nil {
		return err
	}
	files, err := readExpanded(host.Current().Files, r.templates)
	if err = cmp.Or(err, r.templates.Expand(config)); err != nil {
		return err
	}
	if err := checkSignIn(conf, r.api, append(roots(files), config)); err != nil {
		return err
	}
	configs := append([]configfile.Node{config}, shared(files)...)
	r.setShapes(config, files)
	var problems, warnings []error
	if r.overridden && len(files) > 0 {
		warnings = checkOverrides(files[0], config, configs)
	}
	for _, file := range files {
		stream := config
		if r.streams {
			stream = file.root
		}
		problems = append(problems, checkDeadLetters(file, stream, configs)...)
		warnings = append(warnings, checkPromises(file, configs)...)
	}
	for _, warning := range warnings {
		r.res.Logger().Warn(warning.Error())
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return buildResources(r.res, configs)
}

func (r *run) setShapes(main configfile.Node, files []config) {
	for _, file := range files {
		if file.Stream != "" {
			graph.SetShape(r.res, file.Stream, true, file.root, shared(files)...)
		}
	}
	graph.SetShape(r.res, "", r.streams || r.watching, main, roots(files)...) // a resource may serve any stream
}

// buildResources builds now what Benthos would on first use, when an error
// no longer stops the process.
func buildResources(res *service.Resources, configs []configfile.Node) error {
	ctx := context.Background()
	for _, config := range configs {
		for _, cache := range config.Get("cache_resources").Items() {
			if label := cache.Get("label").Text(); res.HasCache(label) {
				if err := res.AccessCache(ctx, label, func(service.Cache) {}); err != nil {
					return fmt.Errorf("cache resource %s: %w", label, err)
				}
			}
		}
	}
	for _, config := range configs {
		for _, output := range config.Get("output_resources").Items() {
			if label := output.Get("label").Text(); res.HasOutput(label) {
				if err := res.AccessOutput(ctx, label, func(*service.ResourceOutput) {}); err != nil {
					return fmt.Errorf("output resource %s: %w", label, err)
				}
			}
		}
	}
	for _, config := range configs {
		for _, processor := range config.Get("processor_resources").Items() {
			if label := processor.Get("label").Text(); res.HasProcessor(label) {
				if err := res.AccessProcessor(ctx, label, func(*service.ResourceProcessor) {}); err != nil {
					return fmt.Errorf("processor resource %s: %w", label, err)
				}
			}
		}
	}
	return nil
}

func (r *run) streamStarted(stream *service.RunningStreamSummary) error {
	stop := listenForStop(r.delay)
	lifecycle.StopsWith(stop, r.res)
	context.AfterFunc(stop, func() { r.signalled.Store(new(time.Now())) })
	r.ready.serve(stream) // once it answers, a signal no longer kills
	r.start()
	return nil
}

// finished fails a run that ended with work stuck or in flight, which Benthos calls a success.
func (r *run) finished() error {
	if r.res != nil && health.RegistryOf(r.res).Unfinished() {
		problems := []error{errors.New("foz stopped while something was stuck: see the log above")}
		for _, record := range health.RegistryOf(r.res).Records() { // the log may be off, or long
			problems = append(problems, fmt.Errorf("%s: %s", record.Component, record.Cause))
		}
		return errors.Join(problems...)
	}
	if at := r.signalled.Load(); at != nil && r.drainWithin > 0 && time.Since(*at) >= r.drainWithin-clockSlack {
		return errors.New("foz did not finish its messages within three quarters of shutdown_timeout; those that were not acknowledged come again")
	}
	return nil
}
