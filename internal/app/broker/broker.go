// Package broker is a stand-in for Kafka, for trying things out: franz-go's
// kfake, on loopback, with a data directory.
package broker

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Config is a broker's settings.
type Config struct {
	// Port is 0 for any free one.
	Port    int
	DataDir string
	// Topics are made at the start, if missing, with that many partitions.
	Topics map[string]int32
	// Partitions is the default for a new topic.
	Partitions int32
	// AutoCreate makes a topic when a client asks for that.
	AutoCreate bool
}

// Broker is a running broker.
type Broker struct {
	cluster *kfake.Cluster
	lock    *flock.Flock
}

// Start starts a broker, unless another one has the data directory.
func Start(conf Config) (*Broker, error) {
	if err := os.MkdirAll(conf.DataDir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(conf.DataDir, "lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another broker is using %s", conf.DataDir)
	}
	cluster, err := newCluster(conf)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return &Broker{cluster: cluster, lock: lock}, nil
}

// Address is the host:port on which it listens.
func (b *Broker) Address() string { return b.cluster.ListenAddrs()[0] }

// Close saves its state and stops it.
func (b *Broker) Close() {
	b.cluster.Close()
	_ = b.lock.Unlock() // the process's end does it too
}

func newCluster(conf Config) (*kfake.Cluster, error) {
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) {
			return net.Listen(network, fmt.Sprintf("127.0.0.1:%d", conf.Port))
		}),
		kfake.DataDir(conf.DataDir),
		kfake.DefaultNumPartitions(int(conf.Partitions)),
		kfake.GroupMinSessionTimeout(100*time.Millisecond),
	)
	if err != nil {
		return nil, err
	}
	for topic, partitions := range conf.Topics {
		if err := cluster.CreateTopic(topic, partitions, nil); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			cluster.Close()
			return nil, fmt.Errorf("creating topic %q: %w", topic, err)
		}
	}
	if conf.AutoCreate {
		autoCreate(cluster)
	}
	return cluster, nil
}

// autoCreate replaces kfake's own, whose topics are lost if the broker is killed.
func autoCreate(cluster *kfake.Cluster) {
	cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if metadata := request.(*kmsg.MetadataRequest); metadata.AllowAutoTopicCreation {
			cluster.SleepControl(func() {
				for _, t := range metadata.Topics {
					if t.Topic != nil {
						_ = cluster.CreateTopic(*t.Topic, 0, nil) // the answer tells the client
					}
				}
			})
		}
		return nil, nil, false
	})
}
