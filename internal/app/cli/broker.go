package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/foz-stream/foz/internal/app/broker"
	"github.com/foz-stream/foz/internal/client/kafka"
)

func brokerCommand() *cli.Command {
	return &cli.Command{
		Name:  "broker",
		Usage: "Run a stand-in for Kafka on 127.0.0.1, for trying things out. Not for production",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "port", Value: 9092, Usage: "the port; 0 takes a free one"},
			&cli.StringFlag{Name: "data", Aliases: []string{"data-dir"}, Value: "foz-data", Usage: "the directory for topics and offsets"},
			&cli.StringSliceFlag{Name: "topic", Usage: "create `NAME[:PARTITIONS]` if it is missing"},
			&cli.IntFlag{Name: "partitions", Value: 1, Usage: "the partitions of a new topic"},
			&cli.BoolFlag{Name: "auto-create", Value: true, Usage: "create a topic when a producer first uses it"},
		},
		Action: runBroker,
	}
}

func runBroker(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("broker takes only flags, not %q", c.Args().First())
	}
	if c.String("data") == "" {
		return errors.New("--data is empty")
	}
	partitions, err := partitionCount(c.String("partitions"))
	if err != nil {
		return fmt.Errorf("--partitions: %w", err)
	}
	conf := broker.Config{Port: c.Int("port"), DataDir: c.String("data"), Partitions: partitions, AutoCreate: c.Bool("auto-create"), Topics: map[string]int32{}}
	for _, topic := range c.StringSlice("topic") {
		name, count, counted := strings.Cut(topic, ":")
		if !kafka.IsTopicName(name) {
			return fmt.Errorf("--topic: %q is not a valid topic name", name)
		}
		if conf.Topics[name] = partitions; counted {
			if conf.Topics[name], err = partitionCount(count); err != nil {
				return fmt.Errorf("--topic %s: %w", topic, err)
			}
		}
	}

	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := broker.Start(conf)
	if err != nil {
		return fmt.Errorf("starting the broker: %w", err)
	}
	defer server.Close()
	fmt.Printf("Listening on %s, with data in %s. Not for production.\n", server.Address(), conf.DataDir)
	<-ctx.Done()
	return nil
}

func partitionCount(text string) (int32, error) {
	const most = 10_000
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%q is not a number of partitions from 1 to %d", text, most)
	}
	return int32(n), nil
}
