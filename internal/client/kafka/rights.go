package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rights are Kafka's ACL operations, as they stand in an error. A broker never says which is missing.
type Rights string

// What each use of a topic needs. Reading or writing implies Describe.
const (
	Read            Rights = "the right Read"
	Write           Rights = "the right Write"
	create          Rights = "the right Create"
	describeConfigs Rights = "the right DescribeConfigs"
	cacheRights     Rights = "the rights Read, Write and DescribeConfigs"
)

type deniedError struct {
	rights     Rights
	kind, name string
	err        error
}

func (e deniedError) Error() string {
	return fmt.Sprintf("this Kafka user needs %s on %s %q: check its name and ACLs (%v)", e.rights, e.kind, e.name, e.err)
}

func (e deniedError) Unwrap() error { return e.err }

// OnTopic names the rights in an error that says only that a topic was denied. It leaves any other as it is.
func (r Rights) OnTopic(name string, err error) error {
	return r.explain(kerr.TopicAuthorizationFailed, "topic", name, err)
}

// OnGroup is like OnTopic, for a consumer group.
func (r Rights) OnGroup(name string, err error) error {
	return r.explain(kerr.GroupAuthorizationFailed, "group", name, err)
}

func (r Rights) explain(denial error, kind, name string, err error) error {
	if !errors.Is(err, denial) || errors.As(err, new(deniedError)) {
		return err
	}
	return deniedError{r, kind, name, err}
}

// explainWrite knows that a user who may write to no topic at all is refused a producer id, in the cluster's name.
func explainWrite(topic string, err error) error {
	return Write.explain(kerr.ClusterAuthorizationFailed, "topic", topic, Write.OnTopic(topic, err))
}
