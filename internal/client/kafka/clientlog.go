package kafka

import (
	"fmt"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// clientLog passes franz-go's warnings on at debug level, as those that matter are reported elsewhere.
//
// It is also the one place that parses franz-go's log. When a broker rejects a produce request with a retriable error, such as
// NOT_ENOUGH_REPLICAS, the client retries forever, and no hook or returned error has the code: only a debug line does. If that
// line changes, a stuck write is still reported, but without its cause. TestStuckWriteNamesBrokersError pins it.
type clientLog struct {
	log         *service.Logger
	diagnostics *diagnostics
}

// Level asks for debug lines only while a write is slow, as they are costly to format.
func (l clientLog) Level() kgo.LogLevel {
	if l.diagnostics.slowWrite.Load() {
		return kgo.LogLevelDebug
	}
	return kgo.LogLevelWarn
}

// retrying finds the topic, partition and error in text such as "orders[0{0=>2}, 1{retrying@-1,3(NOT_ENOUGH_REPLICAS: ...)}]".
var retrying = regexp.MustCompile(`([\w.-]+)\[(?:[^\]]*, )?(\d+)\{retrying@[-\d,]+\((.*?)\)\}`)

func (l clientLog) Log(level kgo.LogLevel, text string, keyvals ...any) {
	if text == "produced" {
		if found := retrying.FindStringSubmatch(fmt.Sprint(keyvals[len(keyvals)-1])); found != nil {
			l.diagnostics.rejected(fmt.Errorf("topic %q partition %s is rejecting writes: %s", found[1], found[2], found[3]))
		}
	}
	if level <= kgo.LogLevelWarn {
		l.log.With(keyvals...).Debugf("%s", text)
	}
}
