package promise

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/foz-stream/foz/internal/config/configfile"
)

var (
	// ourInputs send one batch of a partition at a time where a later one could overtake it.
	ourInputs = []string{"kafka_franz", "redpanda", "postgres_cdc", "sqlserver_cdc"}
	// holders have no messages of their own.
	holders      = []string{"resource", "broker", "sequence", "read_until", "batched"}
	tableOutputs = []string{"postgres", "snowflake"}
	forgetful    = []string{"memory", "lru", "ttlru", "noop"}
)

// firstOutput gives the type of the first output that matches, or "".
func (c *checker) firstOutput(match func(kind string) bool) string {
	if i := slices.IndexFunc(c.outputs, func(o output) bool { return match(o.kind) }); i >= 0 {
		return c.outputs[i].kind
	}
	return ""
}

func (c *checker) buffer() (kind string, line int) {
	node := c.Root.Get("buffer")
	if kind, _ = node.Component(); kind == "none" {
		return "", 0
	}
	return kind, node.Line()
}

func (c *checker) checkOrder() {
	threads := c.Root.Get("pipeline", "threads")
	if n, err := strconv.Atoi(threads.Text()); err == nil && n != 1 {
		buffer, _ := c.buffer()
		paced := buffer == "" && len(c.inputs) > 0 && !slices.ContainsFunc(c.inputs, func(in component) bool {
			return !slices.Contains(ourInputs, in.kind) && !slices.Contains(holders, in.kind)
		})
		const instead = "Leave it at 1, and give a go_function workers"
		if ours := c.firstOutput(c.Ours); ours != "" && !paced {
			c.report(threads.Line(), "threads: %d gives up order: a message can overtake an earlier one of its key on the way to %s. %s", n, ours, instead)
		} else if table := c.firstOutput(func(kind string) bool { return slices.Contains(tableOutputs, kind) }); table != "" {
			c.report(threads.Line(), "threads: %d gives up order after a crash: %s can't tell what it has applied, so rows can go back to older versions. %s", n, table, instead)
		}
	}
	for _, out := range c.outputs {
		if broker := out.spreadBy; broker != nil && c.Ours(out.kind) {
			c.report(broker.line, "broker with pattern %s gives up order: it spreads one key's messages over several outputs. Run more Foz processes in one consumer group",
				broker.settings.Get("pattern").Text())
		}
		if partitioner := out.settings.Get("partitioner"); is(partitioner, "round_robin") {
			c.report(out.lineOf(partitioner), "partitioner: round_robin gives up order: it spreads one key's messages over the partitions. Remove it")
		}
	}
}

func (c *checker) checkDelivery() {
	for _, out := range c.outputs {
		if out.droppedBy != nil && c.Ours(out.kind) {
			c.report(out.droppedBy.line, "drop_on gives up delivery: it drops good messages too while %s is in trouble. Use on_error: dlq", out.kind)
		}
	}
	fromOurs := slices.ContainsFunc(c.inputs, func(in component) bool { return slices.Contains(ourInputs, in.kind) })
	// A system_window holds back its acknowledgements.
	if kind, line := c.buffer(); kind != "" && kind != "system_window" && (fromOurs || c.firstOutput(c.Ours) != "") {
		c.report(line, "the %s buffer gives up delivery: it lets the input acknowledge messages before they are written, so a crash loses them. Remove it", kind)
	}
	for _, in := range c.inputs {
		if label := in.settings.Get("checkpoint_cache"); in.kind == "sqlserver_cdc" {
			in.settings = label
			if kind := c.resource("cache_resources", in).kind; slices.Contains(forgetful, kind) {
				c.report(in.line, "checkpoint_cache %q gives up delivery: a %s cache forgets, so deletes are missed while Foz is down. Use file or kafka_franz", label.Text(), kind)
			}
		}
	}
}

func (c *checker) checkStalls() {
	for _, out := range c.outputs {
		if !c.Ours(out.kind) {
			continue
		}
		if out.failsTo != "" && !is(out.settings.Get("on_error"), "reject") {
			c.report(out.line, "%s under %s would stall: it retries a fault for ever, so %[2]s never hears of it. Set on_error: reject", out.kind, out.failsTo)
		}
		if out.errored && !is(out.settings.Get("accept_errored"), "true") {
			c.report(out.line, "%s would stall: it gets the messages for which errored() is true, and refuses those. Set accept_errored: true", out.kind)
		}
	}
	if kind, _ := c.buffer(); kind != "" {
		return // no caller waits
	}
	for _, in := range c.inputs {
		if timeout, err := time.ParseDuration(cmp.Or(in.settings.Get("timeout").Text(), "5s")); in.kind == "http_server" && err == nil {
			c.checkPeriods(timeout)
		}
	}
}

func (c *checker) checkPeriods(timeout time.Duration) {
	check := func(of component, batching configfile.Node, cutShort bool) {
		period, err := time.ParseDuration(batching.Get("period").Text())
		if err != nil || period < timeout {
			return
		}
		line, effect := of.lineOf(batching.Get("period")), "would stall: callers time out before their batch closes, and send it again"
		if cutShort {
			effect = "can't be kept: Foz cuts it short, or callers would time out"
		}
		c.report(line, "the batching period of %v is not under http_server's timeout of %v, and %s. Lower the period, or raise the timeout", period, timeout, effect)
	}
	for _, in := range c.inputs {
		check(in, in.settings.Get("batching"), false)
		check(in, in.settings.Get("policy"), false)
	}
	for _, out := range c.outputs {
		batching := out.settings.Get("batching")
		check(out.component, batching, c.Ours(out.kind) && batching.Get("check").Text() == "" && len(batching.Get("processors").Items()) == 0)
	}
}
