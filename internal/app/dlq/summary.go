package dlq

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"
)

// maxGroups bounds a summary, as causes may all differ.
const maxGroups = 1000

// Summary is the letters of a list or of a replay.
type Summary struct {
	Queues []string `json:"queues"`
	Count  int      `json:"count"`
	// Results counts a replay's letters by their results.
	Results map[string]int `json:"results,omitempty"`
	Groups  []*Group       `json:"groups"`
	// Letters are the first few. A replay lists those that are left.
	Letters []*Letter `json:"letters"`
	// Others counts the letters of other pipelines, which are left alone.
	Others int `json:"of_other_pipelines,omitempty"`

	maxLetters int
	groups     map[Group]*Group
}

// Group is the letters that are alike. Its Cause and Reason are those of the first.
type Group struct {
	Component string    `json:"component,omitempty"`
	Table     string    `json:"table,omitempty"`
	Cause     string    `json:"cause"`
	Result    string    `json:"result,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Count     int       `json:"count"`
	First     time.Time `json:"first,omitzero"`
	Last      time.Time `json:"last,omitzero"`
}

func (q *Queues) newSummary(maxLetters int) *Summary {
	return &Summary{Queues: q.Names(), Groups: []*Group{}, Letters: []*Letter{}, maxLetters: maxLetters, groups: map[Group]*Group{}}
}

// figures are what tells apart causes that are of one kind.
var figures = regexp.MustCompile(`\b\d+\b`)

func (s *Summary) add(l *Letter) {
	key := Group{Component: l.Component, Table: l.Table, Cause: figures.ReplaceAllString(l.Cause, "0"), Result: l.Result, Reason: figures.ReplaceAllString(l.Reason, "0")}
	first := Group{Component: l.Component, Table: l.Table, Cause: l.Cause, Result: l.Result, Reason: l.Reason, First: l.Time}
	if s.groups[key] == nil && len(s.groups) >= maxGroups {
		key = Group{Cause: "other causes", Result: l.Result}
		first = Group{Cause: key.Cause, Result: l.Result, First: l.Time}
	}
	g := s.groups[key]
	if g == nil {
		g = &first
		s.groups[key], s.Groups = g, append(s.Groups, g)
	}
	if s.Count, g.Count = s.Count+1, g.Count+1; l.Time.Before(g.First) {
		g.First = l.Time
	}
	if l.Time.After(g.Last) {
		g.Last = l.Time
	}
	if l.Result != "" {
		s.Results[l.Result]++
	}
	if len(s.Letters) < s.maxLetters && !l.isSettled() {
		s.Letters = append(s.Letters, &Letter{
			Place: l.Place, Position: l.Position, Component: l.Component, Time: l.Time, Table: l.Table, Cause: l.Cause, Key: l.Key, Result: l.Result, Reason: l.Reason,
		})
	}
}

func (l *Letter) isSettled() bool {
	return l.Result == Replayed || l.Result == Superseded || l.Result == Dropped
}

func (s *Summary) finish(q *Queues) {
	s.Others = q.Others
	slices.SortStableFunc(s.Groups, func(a, b *Group) int { return cmp.Compare(b.Count, a.Count) })
	slices.SortStableFunc(s.Letters, func(a, b *Letter) int { return a.Time.Compare(b.Time) })
}

// List sums up the letters that are not settled.
func (q *Queues) List(ctx context.Context, maxLetters int) (*Summary, error) {
	s := q.newSummary(maxLetters)
	err := q.each(ctx, func(l *Letter) error {
		s.add(l)
		return nil
	})
	s.finish(q)
	return s, err
}
