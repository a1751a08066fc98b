package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// drainForOtherClients lets messages in flight finish before a rebalance of a group that has clients other than Foz. A
// cooperative member would keep reading, but the others may force an eager assignor, which reassigns its partitions at once.
func (in *input) holdForStrangers(ctx context.Context) {
	if len(in.owned.list()) == 0 || in.life.Err() != nil || !in.hasStrangers(ctx) {
		return
	}
	in.held = map[string][]int32{}
	for _, a := range in.owned.list() {
		in.held[a.source.Name] = append(in.held[a.source.Name], a.source.Partition)
		in.window.Add(a.source, nil) // otherwise its first records would create a queue that isn't draining
	}
	in.drained(in.held)
}

// onAssigned lets the partitions that drainForOtherClients drained send again.
func (in *input) rebalanced(context.Context, *kgo.Client, map[string][]int32) {
	in.window.Reopen(among(in.held))
	in.held = nil
	in.joining.Store(false)
}

// hasOtherClients compares client ids, as a group that is rebalancing doesn't show its members' assignors.
func (in *input) hasStrangers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, commitWithin)
	defer cancel()
	groups, _ := kadm.NewClient(in.client.Client).DescribeGroups(ctx, in.group) // it fails under broker-side assignment, which is never eager
	ours := in.client.OptValue(kgo.ClientID)
	return slices.ContainsFunc(groups[in.group].Members, func(m kadm.DescribedGroupMember) bool { return m.ClientID != ours })
}
