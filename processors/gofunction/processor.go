package gofunction

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/engine"
	"github.com/foz-stream/foz/internal/failure"
	"github.com/foz-stream/foz/internal/fields"
	"github.com/foz-stream/foz/internal/function"
	"github.com/foz-stream/foz/internal/function/wire"
	"github.com/foz-stream/foz/internal/host"
	"github.com/foz-stream/foz/internal/message"
)

const emptyValueHint = " (the value is empty, as a delete's is: check for value == \"\" before parsing it)"

type processor struct {
	log      *service.Logger
	program  *function.Program
	host     function.Host
	policy   *failure.Policy
	dropped  *service.MetricCounter
	handBack bool

	mu      sync.Mutex // calls are never concurrent, however many threads there are
	process *function.Process
	inputs  inputs
}

func newProcessor(conf *service.ParsedConfig, res *service.Resources) (*processor, error) {
	p := &processor{log: res.Logger(), dropped: res.Metrics().NewCounter("foz_dropped", "reason")}
	site, err := locate(conf, res)
	if err != nil {
		return nil, err
	}
	if p.program, err = site.Load(); err != nil {
		return nil, err
	}
	if p.policy, err = failure.ForProcessor(conf, res); err != nil {
		return nil, err
	}
	f := fields.Read(conf)
	p.host = function.Host{Timeout: f.Duration(fieldTimeout), Debug: debugEnabled(p.log), Log: p.logLine, Letter: p.sendLooseLetter}
	if err := f.Err(); err != nil {
		return nil, err
	}
	// A dedupe before us would drop what we hand back. Inside another processor,
	// messages that pass us by could overtake it.
	first := host.ShapeOf(res).FirstStateful
	p.handBack = first != "" && first == strings.Join(engine.Path(res), ".")
	if p.policy.Mode == failure.DLQ || p.program.SendsDLQ != "" {
		p.policy.Letters.Expect()
	}

	if host.Current().Testing { // it never cancels, so nothing may be retried
		p.policy.MaxRetries = 0
		if p.policy.Mode == failure.Retry {
			p.policy.Mode = failure.Flag
		}
	}
	return p, p.start(context.Background())
}

// start goes through the cache each time: a long run can outlive its build.
func (p *processor) start(ctx context.Context) error {
	exe, err := p.program.Build(ctx, func() { p.log.Info("Compiling the function; the first build on a machine can take a minute") })
	if err != nil {
		return err
	}
	if host.Current().Testing {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.host.Timeout)
		defer cancel()
	}
	p.process, err = function.Start(ctx, exe, p.host)
	return err
}

func (p *processor) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := work{processor: p, out: make(service.MessageBatch, 0, len(batch)), limit: len(batch)}
	err := p.policy.Run(ctx, batch, failure.Work{
		Attempt:  w.attempt,
		Flagged:  func(m *service.Message) { w.out = append(w.out, m) },
		HandBack: p.handBack,
	})
	if err != nil {
		// Not the BatchError: the messages that it leaves unmarked went nowhere either.
		return nil, errors.New(err.Error())
	}
	if len(w.out) == 0 {
		return nil, nil
	}
	return []service.MessageBatch{w.out}, nil
}

// work is the progress through one batch.
type work struct {
	*processor
	out service.MessageBatch
	// limit shrinks at a failure, as all that was sent behind it is sent again.
	limit    int
	oneByOne bool
}

func (w *work) attempt(ctx context.Context, msgs service.MessageBatch) (service.MessageBatch, error) {
	if w.process == nil {
		if err := w.start(ctx); err != nil {
			return msgs, fmt.Errorf("restarting the function: %w", err)
		}
	}
	chunk := msgs[:min(len(msgs), w.limit)]
	done, err := w.process.Call(ctx, function.Batch{
		Inputs:   w.inputs.of(chunk),
		OneByOne: w.oneByOne,
		Results: func(i int, results []wire.Result) {
			if len(results) == 0 {
				w.dropped.Incr(1, "function")
			}
			for n, result := range results {
				w.out = append(w.out, apply(chunk[i], result, n, len(results)))
			}
		},
		Letter: func(ctx context.Context, i int, letter wire.Result) error {
			return w.policy.Letters.Send(ctx, apply(chunk[i], letter, 0, 1), nil)
		},
	})
	if w.process.Gone() {
		w.process = nil
	}

	var failed *function.CallError
	switch rest := msgs[done:]; {
	case err == nil:
		w.limit = min(2*w.limit, len(msgs))
		return rest, nil
	case !errors.As(err, &failed):
		return rest, err
	case failed.Unsure:
		w.log.Warnf("Restarting to find the message at fault: %v", err)
		w.oneByOne = true
		return rest, nil
	case len(message.Value(rest[0])) == 0:
		err = fmt.Errorf("%w%s", err, emptyValueHint)
	}
	w.limit = 1
	return msgs[done:], failure.Bad(err)
}

func (p *processor) sendLooseLetter(ctx context.Context, letter wire.Result) error {
	err := p.policy.Letters.Send(ctx, apply(service.NewMessage(nil), letter, 0, 1), nil)
	if errors.Is(err, failure.ErrNowhere) { // the output is built after us, and there is no input topic
		return errors.New("outside process, sendDlq needs dlq to be set to the label of an output resource")
	}
	return err
}

// Close runs once for each thread.
func (p *processor) Close(context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.process != nil {
		p.process.Close()
		p.process = nil
	}
	return nil
}
