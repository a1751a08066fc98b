package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Permissions names the ACL operations that an action needs, for an error. A broker never says which one is missing.
type Permissions string

// What each use of a topic needs. Reading or writing implies Describe.
const (
	Read             Permissions = "the Read permission"
	Write            Permissions = "the Write permission"
	create           Permissions = "the Create permission"
	describeConfigs  Permissions = "the DescribeConfigs permission"
	cachePermissions Permissions = "the Read, Write and DescribeConfigs permissions"
)

type deniedError struct {
	permissions Permissions
	kind, name  string
	err         error
}

func (e deniedError) Error() string {
	return fmt.Sprintf("this Kafka user needs %s on %s %q: check its name and ACLs (%v)", e.permissions, e.kind, e.name, e.err)
}

func (e deniedError) Unwrap() error { return e.err }

// OnTopic adds the permissions to an error that says only that a topic was denied. It returns any other error unchanged.
func (r Permissions) OnTopic(name string, err error) error {
	return r.explain(kerr.TopicAuthorizationFailed, "topic", name, err)
}

// OnGroup is like OnTopic, for a consumer group.
func (r Permissions) OnGroup(name string, err error) error {
	return r.explain(kerr.GroupAuthorizationFailed, "group", name, err)
}

func (r Permissions) explain(denial error, kind, name string, err error) error {
	if !errors.Is(err, denial) || errors.As(err, new(deniedError)) {
		return err
	}
	return deniedError{r, kind, name, err}
}

// explainWrite also covers a user who may write to no topic at all: that
// user is denied a producer id, with a cluster authorization error.
func explainWrite(topic string, err error) error {
	return Write.explain(kerr.ClusterAuthorizationFailed, "topic", topic, Write.OnTopic(topic, err))
}
