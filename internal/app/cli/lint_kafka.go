package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/foz-stream/foz/internal/client/kafka"
	"github.com/foz-stream/foz/internal/config/configfile"
)

// checkKafka reports Kafka components with no cluster, or a topic that can't be.
func checkKafka(file config, main configfile.Node, common []configfile.Node) (problems []error) {
	holders, hint := []configfile.Node{main}, ""
	if !main.Get("kafka_connections").Exists() { // it may be a stream's, which takes those of the main config
		holders, hint = common, " (if another file has it, lint both in one command)"
	}
	known := func(label string) bool {
		return !main.HasStream() && hint != "" || // resources alone have no connections to judge by
			configfile.HasLabel(holders, "kafka_connections", label)
	}
	for _, name := range kafka.Names {
		for _, component := range file.root.Find(name) {
			settings := component.Get(name)
			report := func(format string, args ...any) {
				problems = append(problems, fmt.Errorf("%s(%d,1) %s", file.Path, settings.Line(), fmt.Sprintf(format, args...)))
			}
			label := cmp.Or(settings.Get("connection").Text(), "default")
			if len(settings.Get("seed_brokers").Items()) == 0 && !known(label) {
				report("%s has no seed_brokers, and no entry of kafka_connections is labelled %q%s", name, label, hint)
			}
			for _, item := range settings.Get("topics").Items() {
				for topic := range strings.SplitSeq(item.Text(), ",") {
					if topic = strings.TrimSpace(topic); topic != "" && !kafka.IsTopicName(topic) && !strings.EqualFold(settings.Get("regexp_topics").Text(), "true") {
						report("topics has %.260q, which is not a topic's name", topic)
					}
				}
			}
		}
	}
	return problems
}
