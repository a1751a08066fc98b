package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// holdForStrangers lets all in flight finish before a rebalance with other kinds of client. A cooperative
// member would read on, but their votes may pick an eager assignor, which gives its partitions away at once.
func (in *input) holdForStrangers(ctx context.Context) {
	if len(in.owned.list()) == 0 || in.life.Err() != nil || !in.hasStrangers(ctx) {
		return
	}
	in.held = map[string][]int32{}
	for _, a := range in.owned.list() {
		in.held[a.source.Name] = append(in.held[a.source.Name], a.source.Partition)
		in.window.Add(a.source, nil) // or its first records would start a lane that isn't held
	}
	in.drained(in.held)
}

// rebalanced ends the hold.
func (in *input) rebalanced(context.Context, *kgo.Client, map[string][]int32) {
	in.window.Reopen(among(in.held))
	in.held = nil
	in.joining.Store(false)
}

// hasStrangers goes by client ids, as a group that is rebalancing doesn't show its members' assignors.
func (in *input) hasStrangers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, commitWithin)
	defer cancel()
	groups, _ := kadm.NewClient(in.client.Client).DescribeGroups(ctx, in.group) // it fails where the broker assigns, which is never eager
	ours := in.client.OptValue(kgo.ClientID)
	return slices.ContainsFunc(groups[in.group].Members, func(m kadm.DescribedGroupMember) bool { return m.ClientID != ours })
}
