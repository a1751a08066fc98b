package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// drainForOtherClients lets messages in flight finish before a rebalance of a group that has clients other than Foz. A
// cooperative member would keep reading, but the others may force an eager assignor, which reassigns its partitions at once.
func (in *input) drainForOtherClients(ctx context.Context) {
	if len(in.owned.list()) == 0 || in.ctx.Err() != nil || !in.hasOtherClients(ctx) {
		return
	}
	in.draining = map[string][]int32{}
	for _, a := range in.owned.list() {
		in.draining[a.source.Name] = append(in.draining[a.source.Name], a.source.Partition)
		in.window.Add(a.source, nil) // otherwise its first records would create a queue that isn't draining
	}
	in.drained(in.draining)
}

// onAssigned lets the partitions that drainForOtherClients drained send again.
func (in *input) onAssigned(context.Context, *kgo.Client, map[string][]int32) {
	in.window.Reopen(matching(in.draining))
	in.draining = nil
	in.joining.Store(false)
}

// hasOtherClients compares client ids, as a group that is rebalancing doesn't show its members' assignors.
func (in *input) hasOtherClients(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	groups, _ := kadm.NewClient(in.client.Client).DescribeGroups(ctx, in.group) // it fails under broker-side assignment, which is never eager
	ours := in.client.OptValue(kgo.ClientID)
	return slices.ContainsFunc(groups[in.group].Members, func(m kadm.DescribedGroupMember) bool { return m.ClientID != ours })
}
