package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/configfile"
	"github.com/foz-stream/foz/internal/config/graph"
)

// checkKafka reports Kafka components that have no brokers to connect to, or an invalid topic name.
func checkKafka(file config, main configfile.Node, common []configfile.Node) (problems []error) {
	holders, hint := []configfile.Node{main}, ""
	if !main.Get("kafka_connections").Exists() { // it may be a stream's, which takes those of the main config
		holders, hint = common, " (if another file has it, lint both in one command)"
	}
	known := func(label string) bool {
		return !main.HasStream() && hint != "" || // resources alone have no connections to judge by
			slices.ContainsFunc(holders, func(holder configfile.Node) bool { return holder.Get("kafka_connections").Labelled(label).Exists() })
	}
	for _, c := range file.components().Where(func(c *graph.Component) bool { return slices.Contains(kafka.Names, c.Kind) }) {
		settings := c.Settings
		report := func(format string, args ...any) {
			problems = append(problems, file.at(settings.Line(), fmt.Errorf(format, args...)))
		}
		label := cmp.Or(settings.Get("connection").Text(), "default")
		if len(settings.Get("seed_brokers").Items()) == 0 && !known(label) {
			report("%s has no seed_brokers, and no entry of kafka_connections is labelled %q%s", c.Kind, label, hint)
		}
		for _, item := range settings.Get("topics").Items() {
			for topic := range strings.SplitSeq(item.Text(), ",") {
				if topic = strings.TrimSpace(topic); topic != "" && !kafka.IsTopicName(topic) && !settings.Get("regexp_topics").Is("true") {
					report("topics has %.260q, which is not a valid topic name", topic)
				}
			}
		}
	}
	return problems
}
