package sqlserver

import (
	"context"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// refresh reads each table's capture instances again.
func (s *session) refresh(ctx context.Context) error {
	all, err := s.server.Instances(ctx)
	if err != nil {
		return fmt.Errorf("reading the capture instances: %w", err)
	}
	bySource := map[int64][]Instance{}
	for _, instance := range all {
		bySource[instance.Source] = append(bySource[instance.Source], instance)
	}
	for _, t := range s.tables {
		t.instances = bySource[t.ID]
	}
	return nil
}

func (s *session) unstarted(instance Instance) error {
	return fmt.Errorf("capture instance %s has no first LSN: either the capture job has yet to see it, or it has a gating role, "+
		"which `exec sys.sp_cdc_help_change_data_capture;` names: then run `alter role ROLE add member %s;`", instance.Name, Quote(s.db.User))
}

// choose gives the newest instance that has all of a table's changes after lsn.
// It lowers to, so that the reading ends where a newer one begins.
func (s *session) choose(t *table, lsn cdc.LSN, to *cdc.LSN) (Instance, error) {
	if len(t.instances) == 0 {
		return Instance{}, fmt.Errorf("table %v has been dropped, or has lost its capture instance", t.Name)
	}
	for _, instance := range slices.Backward(t.instances) {
		if instance.Min == (cdc.LSN{}) {
			return instance, s.unstarted(instance)
		} else if s.covers(t, instance, lsn) {
			return instance, nil
		}
		if end := previous(instance.Min); end.Compare(*to) < 0 {
			*to = end
		}
	}
	return Instance{}, s.gap(t, t.instances[0], lsn)
}

// covers allows for a table whose record began after lsn, but before we first saw it.
func (s *session) covers(t *table, instance Instance, lsn cdc.LSN) bool {
	return previous(instance.Min).Compare(lsn) <= 0 || instance.Min.Compare(s.feed.Table(t.Name).From) <= 0
}

func (s *session) gap(t *table, instance Instance, lsn cdc.LSN) error {
	return s.lost("changes of %v have been missed: they are read up to LSN %s, but capture instance %s begins at %s. The clean-up job has removed them, or the instance was made anew",
		t.Name, text(lsn), instance.Name, text(instance.Min))
}

// intact follows a read of changes after lsn, and a refresh. Clean-up removes rows with no error, but first raises Min.
func (s *session) intact(t *table, lsn cdc.LSN) error {
	i := slices.IndexFunc(t.instances, func(instance Instance) bool { return instance.ID == t.reading.instance.ID })
	if i < 0 || t.instances[i].Min == (cdc.LSN{}) || !s.covers(t, t.instances[i], lsn) {
		// The next session chooses again, and stops if there is a gap.
		return fmt.Errorf("capture instance %s was cleaned up or dropped while it was read", t.reading.instance.Name)
	}
	return nil
}
