package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/configfile"
	"github.com/foz-stream/foz/internal/host"
	"github.com/foz-stream/foz/internal/stuck"
	"github.com/foz-stream/foz/resources/kafka"
)

// run follows the run and streams commands through Benthos's hooks.
type run struct {
	streams  bool
	watching bool
	// overridden is set when flags change the main config.
	overridden bool
	res        *service.Resources
	start      func()
	delay      time.Duration
	// drainWithin is how long after a signal Benthos gives up on messages in flight.
	drainWithin time.Duration
	signalled   atomic.Pointer[time.Time]
}

const (
	streamsAPI = "streams-api"
	// clockSlack is for Benthos having heard the signal before we did.
	clockSlack = 50 * time.Millisecond
)

func runFlags() []cli.Flag {
	return []cli.Flag{&cli.BoolFlag{Name: streamsAPI, Usage: "with streams: let HTTP callers read, add and change streams, secrets included"}}
}

// closeAPI turns off what Benthos has on by default. With no files, the API is what was asked for.
func closeAPI(c *cli.Context) error {
	if !c.Args().Present() || anyLevel(c, streamsAPI) {
		return nil
	}
	return c.Set("no-api", "true")
}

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
	}
	host.Set(host.Invocation{Files: files})
	return err
}

func (r *run) configParsed(conf *service.ParsedConfig) error {
	r.res = conf.Resources()
	r.start = host.HoldStart(r.res)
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
	files := read(host.Current().Files)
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
	var all []configfile.Node // a resource may serve any stream
	for _, file := range files {
		if all = append(all, file.root); file.Stream != "" {
			host.SetShape(r.res, file.Stream, true, file.root, shared(files)...)
		}
	}
	host.SetShape(r.res, "", r.streams || r.watching, main, all...)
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
	host.StopsWith(stop, r.res)
	context.AfterFunc(stop, func() { r.signalled.Store(new(time.Now())) })
	serveReady(r.res, stream, r.streams) // once it answers, a signal no longer kills
	r.start()
	return nil
}

// finished fails a run that ended with work stuck or in flight, which Benthos calls a success.
func (r *run) finished() error {
	if r.res != nil && stuck.BoardOf(r.res).Unfinished() {
		return errors.New("foz stopped while something was stuck: see the log above")
	}
	if at := r.signalled.Load(); at != nil && r.drainWithin > 0 && time.Since(*at) >= r.drainWithin-clockSlack {
		return errors.New("foz did not finish its messages within three quarters of shutdown_timeout; those that were not acknowledged come again")
	}
	return nil
}
