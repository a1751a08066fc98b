package console

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	"github.com/foz-stream/foz/internal/app/console/assistant"
	"github.com/foz-stream/foz/internal/app/console/trial"
	"github.com/foz-stream/foz/internal/app/console/workspace"
)

type runRequest struct {
	edit
	Samples []trial.Message `json:"samples"`
}

// run is a result. Each function's last is kept, to be saved as a test.
type run struct {
	*trial.Result
	ID string `json:"id"`
}

func (c *Console) run(r *http.Request, f *workspace.Function, in runRequest) (run, error) {
	draft, err := in.draft(f)
	if err != nil {
		return run{}, err
	}
	result, err := trial.Trial{Definition: draft.Definition, Code: draft.Code, Limit: c.Limit}.Run(r.Context(), in.Samples)
	if err != nil {
		return run{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs == nil {
		c.runs = map[*workspace.Function]run{}
	}
	c.runs[f] = run{result, rand.Text()}
	return c.runs[f], nil
}

type testRequest struct {
	about
	Run  string `json:"run"`
	Name string `json:"name"`
}

type savedTest struct {
	Path string `json:"path"`
	// Config is what to give to foz test.
	Config string `json:"config"`
}

func (c *Console) saveTest(_ *http.Request, f *workspace.Function, in testRequest) (saved savedTest, err error) {
	c.mu.Lock()
	last, found := c.runs[f]
	c.mu.Unlock()
	if !found || last.ID != in.Run {
		return saved, refusal{error: errors.New("only the latest run can be saved: run again"), status: http.StatusConflict}
	}
	saved.Path, saved.Config, err = f.AddTest(last.Engine, func(target string) (string, error) {
		return last.Case(cmp.Or(strings.TrimSpace(in.Name), f.Name), target)
	})
	return saved, err
}

type peekRequest struct {
	about
	Topic string `json:"topic"`
}

func (c *Console) peek(r *http.Request, f *workspace.Function, in peekRequest) (*trial.Peeked, error) {
	setting, err := f.Setting()
	if err != nil {
		return nil, err
	} else if !trial.CanPeek(setting) {
		return nil, errors.New("there is no topic to peek at: open the console on a config with a kafka_franz input")
	}
	return trial.Peek(r.Context(), setting, in.Topic)
}

type assistRequest struct {
	edit
	Task   string `json:"task"`
	Prompt string `json:"prompt"`
	// Samples are passed on only with SendSamples.
	Samples     []trial.Message `json:"samples"`
	SendSamples bool            `json:"sendSamples"`
}

func (c *Console) assist(r *http.Request, f *workspace.Function, in assistRequest) (assistant.Answer, error) {
	if c.Assistant == nil {
		return assistant.Answer{}, errors.New("the assistant is off: start foz console with --assistant-url and --assistant-model")
	}
	draft, err := in.draft(f)
	question := assistant.Question{Task: in.Task, Prompt: in.Prompt, Draft: draft}
	if err := cmp.Or(err, question.Check()); err != nil {
		return assistant.Answer{}, err
	}
	if in.SendSamples {
		question.Samples = in.Samples[:min(len(in.Samples), trial.MaxSamples)]
	}
	answer, err := c.Assistant.Ask(r.Context(), question)
	if err != nil {
		err = refusal{error: err, status: http.StatusBadGateway}
	}
	return answer, err
}
