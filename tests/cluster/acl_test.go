package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/foz-stream/foz/tests/rig"
)

// These tests give a user only the permissions that docs/kafka.md lists, one at a time, while Foz runs.

func needs(permission, kind, name string) string {
	return fmt.Sprintf("needs the %s permission on %s %q", permission, kind, name)
}

func waitsFor(foz *rig.Process, cause string) {
	foz.WaitLog("level=error", cause)
	foz.WaitReady(http.StatusServiceUnavailable, cause)
}

func TestTheInputNamesEachPermissionThatItLacks(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user, topic, group, replica := s.user(), s.Topic(2), rig.Name("group"), newReplica(t)
	s.Produce(topic, series(0, 100)...)
	foz := rig.Run(t, s.as(user)+input(topic, group)+replica.output())
	waitsFor(foz, needs("Read", "topic", topic))
	s.grant(user, kadm.OpDescribe, onTopic(topic))
	waitsFor(foz, needs("Read", "group", group))
	s.grant(user, kadm.OpRead, onGroup(group))
	waitsFor(foz, needs("Read", "topic", topic))
	s.revoke(user, kadm.OpDescribe, onTopic(topic))
	s.grant(user, kadm.OpRead, onTopic(topic))
	s.WaitCommitted(group, topic)
	foz.WaitReady(http.StatusOK)
	stopsQuietly(t, foz)
	onceInOrder(t, replica.applied(t), 100)
}

func TestPermissionsThatAreRevokedForATimeLoseNothing(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user := s.user()
	from, to := s.mayCopy(user)
	load := startLoad(t, s.open, from)
	// A missing permission does not make a message bad, so nothing may become a dead letter.
	foz := rig.Run(t, s.as(user)+input(from, from)+fmt.Sprintf(`
output: {kafka_franz: {topic: %s, on_error: dlq, dlq: nowhere}}
output_resources: [{label: nowhere, drop: {}}]`, to))
	waitFlowing(t, s.Kafka, from, from)
	for _, r := range []struct {
		permission kadm.ACLOperation
		on         *kadm.ACLBuilder
		want       string
	}{
		{kadm.OpWrite, onTopic(to), needs("Write", "topic", to)},
		{kadm.OpRead, onTopic(from), needs("Read", "topic", from)},
		{kadm.OpRead, onGroup(from), needs("Read", "group", from)},
	} {
		s.revoke(user, r.permission, r.on)
		waitsFor(foz, r.want)
		s.grant(user, r.permission, r.on)
		waitFlowing(t, s.Kafka, from, from)
		foz.WaitReady(http.StatusOK)
	}
	n := load.stop()
	s.WaitCommitted(from, from)
	stopsQuietly(t, foz)
	inOrder(t, numbersOf(t, s.Read(to, n)), n)
}

func TestAPatternReadsTheTopicsThatTheUserMaySee(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user, open, hidden, replica := s.user(), s.Topic(1), s.Topic(1), newReplica(t)
	s.Produce(open, series(0, 100)...)
	s.Produce(hidden, series(100, 200)...)
	s.grant(user, kadm.OpRead, onGroup(open))
	foz := rig.Run(t, s.as(user)+input(open+"|"+hidden, open, "regexp_topics: true")+replica.output())
	waitsFor(foz, "no topic matches the patterns in topics, among those that this Kafka user may see")
	s.grant(user, kadm.OpRead, onTopic(open))
	s.WaitCommitted(open, open)
	foz.WaitReady(http.StatusOK)
	stopsQuietly(t, foz)
	onceInOrder(t, replica.applied(t), 100)
}

const oneMessage = `input: {generate: {count: 1, interval: "", mapping: 'root = "hello"'}}` + "\n"

func TestTheOutputNamesEachPermissionThatItLacks(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user, topic := s.user(), rig.Name("new")
	foz := rig.Run(t, s.as(user)+oneMessage+output(topic))
	waitsFor(foz, needs("Write", "topic", topic))
	s.grant(user, kadm.OpDescribe, onTopic(topic))
	waitsFor(foz, needs("Create", "topic", topic))
	s.grant(user, kadm.OpCreate, onTopic(topic))
	waitsFor(foz, needs("Write", "topic", topic))
	s.revoke(user, kadm.OpCreate, onTopic(topic))
	s.revoke(user, kadm.OpDescribe, onTopic(topic))
	s.grant(user, kadm.OpWrite, onTopic(topic))
	if status, written := foz.Wait(), s.Count(topic); status != 0 || written != 1 {
		t.Fatalf("the exit status is %d, and %d records were written", status, written)
	}
}

func TestDeadLettersNameEachPermissionThatTheyLack(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user := s.user()
	from, to := s.mayCopy(user)
	dead, noCustomer := to+"-dlq", `{"id":1}`
	s.Produce(from, rig.Record("", noCustomer))
	function := filepath.Join(rig.Root(), "config/functions/check_order/process.go")
	foz := rig.Run(t, s.as(user)+input(from, from)+output(to)+fmt.Sprintf("pipeline: {processors: [go_function: {file: %q, engine: interpreted}]}", function))
	waitsFor(foz, needs("Write", "topic", dead))
	s.grant(user, kadm.OpDescribe, onTopic(dead))
	waitsFor(foz, needs("Create", "topic", dead))
	s.grant(user, kadm.OpCreate, onTopic(dead))
	waitsFor(foz, needs("Write", "topic", dead))
	s.revoke(user, kadm.OpCreate, onTopic(dead))
	s.revoke(user, kadm.OpDescribe, onTopic(dead))
	if n := s.Committed(from, from); n != 0 {
		t.Fatal("the record is committed, though its dead letter is not written")
	}
	s.grant(user, kadm.OpWrite, onTopic(dead))
	s.WaitCommitted(from, from)
	foz.WaitReady(http.StatusOK)
	if letters := s.Read(dead, 1); len(letters) != 1 || string(letters[0].Value) != noCustomer {
		t.Fatalf("the dead letters are %v", letters)
	}
}

// cacheCall gives the value or the error of one call to a cache, in a process of its own.
func cacheCall(t *testing.T, connection, topic, fields string) string {
	t.Helper()
	foz := rig.Run(t, connection+oneMessage+fmt.Sprintf(`
cache_resources: [{label: kept, kafka_franz: {topic: %s, timeout: %v}}]
pipeline: {processors: [{cache: {resource: kept, %s}}, {catch: [{mapping: 'root = error()'}]}]}
output: {stdout: {}}`, topic, rig.Patience, fields))
	defer foz.Kill()
	foz.Wait()
	lines := strings.Split(strings.TrimSpace(foz.Stdout()), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "level=") }), "\n")
}

func TestTheCacheNamesEachPermissionThatItLacks(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user, topic := s.user(), rig.Name("cache")
	gives := func(fields, want string) {
		t.Helper()
		if got := cacheCall(t, s.as(user), topic, "key: k, "+fields); !strings.Contains(got, want) {
			t.Fatalf("%s gives %s; want %s", fields, got, want)
		}
	}
	const get, set = "operator: get", "operator: set, value: kept"
	gives(get, fmt.Sprintf("needs the Read, Write and DescribeConfigs permissions on topic %q", topic))
	s.grant(user, kadm.OpDescribe, onTopic(topic))
	gives(get, needs("Create", "topic", topic))
	s.grant(user, kadm.OpCreate, onTopic(topic))
	gives(get, needs("DescribeConfigs", "topic", topic))
	s.revoke(user, kadm.OpCreate, onTopic(topic))
	s.grant(user, kadm.OpDescribeConfigs, onTopic(topic))
	gives(set, needs("Write", "topic", topic))
	s.revoke(user, kadm.OpDescribe, onTopic(topic))
	s.grant(user, kadm.OpWrite, onTopic(topic))
	gives(set, "hello")
	gives(get, needs("Read", "topic", topic))
	s.grant(user, kadm.OpRead, onTopic(topic))
	gives(get, "kept")
}

// console opens one on a config that reads the topic.
func console(t *testing.T, connection, topic string) *rig.Console {
	t.Helper()
	config := connection + input(topic, "unused") + "pipeline: {processors: [go_function: {file: process.go}]}"
	return rig.StartConsole(t, nil, rig.WriteFile(t, t.TempDir(), "pipeline.yaml", config))
}

func peeks(t *testing.T, c *rig.Console, want ...int) {
	t.Helper()
	var peeked struct{ Samples []struct{ Value string } }
	rig.Check(t, json.Unmarshal([]byte(c.Call("peek", nil)), &peeked))
	var records []*kgo.Record
	for _, sample := range peeked.Samples {
		records = append(records, rig.Record("", sample.Value))
	}
	if got := numbersOf(t, records); !slices.Equal(got, want) {
		t.Fatalf("a peek gives %v; want %v", got, want)
	}
}

func TestAPeekNeedsOnlyToReadTheTopic(t *testing.T) {
	t.Parallel()
	s := useSolo(t)
	user, topic := s.user(), s.Topic(1)
	s.Produce(topic, series(0, 10)...)
	c := console(t, s.as(user), topic)
	want := strings.ReplaceAll(needs("Read", "topic", topic), `"`, `\"`)
	c.Refused("peek", nil, http.StatusUnprocessableEntity, want)
	s.grant(user, kadm.OpDescribe, onTopic(topic))
	c.Refused("peek", nil, http.StatusUnprocessableEntity, want)
	s.revoke(user, kadm.OpDescribe, onTopic(topic))
	s.grant(user, kadm.OpRead, onTopic(topic))
	peeks(t, c, 5, 6, 7, 8, 9)
}
