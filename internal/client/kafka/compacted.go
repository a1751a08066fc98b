package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

const cleanupPolicy = "cleanup.policy"

// compactedConfig has small segments, as the newest is never compacted. Some
// hosted clusters take none smaller.
var compactedConfig = map[string]*string{cleanupPolicy: new("compact"), "segment.bytes": new("52428800")}

// ensureCompacted creates a missing topic, and refuses one that may lose a key's last record.
func (c *Client) ensureCompacted(ctx context.Context, topic string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	topics, err := c.Topics(ctx, []string{topic}, false)
	if err != nil {
		return err
	}
	admin := kadm.NewClient(c.Client)
	if errors.As(topics[0].Err, new(missingTopicError)) {
		const brokerDefault = -1
		if _, err := admin.CreateTopic(ctx, 1, brokerDefault, compactedConfig, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("it does not exist and can't be created (%w). Run: kafka-topics.sh --bootstrap-server %s --create --topic %s --partitions 1 --config cleanup.policy=compact",
				create.OnTopic(topic, err), c.faults.seeds(), topic)
		}
	} else if topics[0].Err != nil {
		return topics[0].Err
	}

	configs, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return c.policyUnread(topic, err)
	}
	described, err := configs.On(topic, func(r *kadm.ResourceConfig) error { return r.Err })
	if err != nil {
		return c.policyUnread(topic, err)
	}
	policy := "not shown"
	for _, config := range described.Configs {
		if config.Key == cleanupPolicy {
			policy = strings.TrimSpace(config.MaybeValue())
		}
	}
	if policy != "compact" {
		return fmt.Errorf("its cleanup.policy is %s, so it may lose what it is given. Run: kafka-configs.sh --bootstrap-server %s --alter --entity-type topics --entity-name %s --add-config cleanup.policy=compact",
			policy, c.faults.seeds(), topic)
	}
	return nil
}

func (c *Client) policyUnread(topic string, err error) error {
	return fmt.Errorf("checking its cleanup.policy: %w", describeConfigs.OnTopic(topic, c.Explain(err)))
}
