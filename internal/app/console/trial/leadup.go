package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/internal/app/configtest"
	"github.com/foz-stream/foz/internal/app/console/workspace"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/host"
)

var (
	// harmless processors change messages and nothing else.
	harmless = strings.Fields("bloblang bounds_check compress debezium decompress grok jmespath jq mapping mutation parse_log split unarchive")
	// idle ones change no message.
	idle = strings.Fields("log metric noop rate_limit sleep")
)

// leadUp turns records into what the function would get, such as rows in place of
// Debezium's envelopes. If that could touch anything, it leaves them and says so.
func leadUp(ctx context.Context, s workspace.Setting, records []*kgo.Record) (samples []Message, note string, err error) {
	var untouched []Message
	for _, r := range records {
		untouched = append(untouched, fromRecord(r))
	}
	const raw = "These are the records as the topic has them: "
	all := slices.Concat(s.Root.Get("input", "processors").Items(), s.Root.Get("pipeline", "processors").Items(), s.Root.Get("output", "processors").Items())
	at := slices.Index(all, s.Root.Locate(s.Pointer))
	if at < 0 || hasInnerProcessors(s.Root) {
		return untouched, raw + "no processor that comes before the function was run.", nil
	}
	var before []configfile.Node
	var kinds []string
	for _, processor := range all[:at] {
		if kind, _ := processor.Component(); slices.Contains(harmless, kind) {
			before, kinds = append(before, processor), append(kinds, kind)
		} else if !slices.Contains(idle, kind) {
			return untouched, raw + fmt.Sprintf("the %s processor before this function may have effects, so none was run.", kind), nil
		}
	}
	if len(before) == 0 {
		return untouched, "", nil
	}
	samples, err = passThrough(ctx, before, records)
	if ctx.Err() != nil {
		return nil, "", err
	} else if err != nil {
		return untouched, raw + fmt.Sprintf("a processor before the function failed: %v", err), nil
	}
	return samples, fmt.Sprintf("They have passed through %s, as in the pipeline.", strings.Join(kinds, ", ")), nil
}

// hasInnerProcessors reports those that only some of an input's messages may pass:
// of a broker's child, of a batching policy, or of a resource.
func hasInnerProcessors(root configfile.Node) bool {
	input := root.Get("input")
	_, settings := input.Component()
	return len(settings.Find("processors")) > 0 || len(input.Find("resource")) > 0 && len(root.Get("input_resources").Find("processors")) > 0
}

func passThrough(ctx context.Context, processors []configfile.Node, records []*kgo.Record) (samples []Message, err error) {
	release, err := takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	ignore := &recorder{}
	chain, err := configtest.Start(ctx, host.Invocation{Testing: true, Capture: ignore.letter, Hold: ignore.hold}, processors...)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, chain.Stop(context.WithoutCancel(ctx))) }()
	for _, record := range records {
		batches, err := chain.Process(ctx, service.MessageBatch{asRead(record)})
		if err != nil {
			return nil, err
		}
		for _, m := range slices.Concat(batches...) {
			if err := m.GetError(); err != nil {
				return nil, err
			}
			samples = append(samples, fromEngine(m))
		}
	}
	return samples, nil
}
