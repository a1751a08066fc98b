package sqlserver

import (
	"context"
	"fmt"
	"slices"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// refreshInstances reads each table's capture instances again.
func (s *session) refreshInstances(ctx context.Context) error {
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

func (s *session) noStartLSN(instance Instance) error {
	return fmt.Errorf("capture instance %s has no start LSN: either the capture job has not seen it yet, or it has a gating role, "+
		"which `exec sys.sp_cdc_help_change_data_capture;` names: then run `alter role ROLE add member %s;`", instance.Name, Quote(s.db.User))
}

// chooseInstance returns the newest capture instance that has all of a table's changes
// after lsn. It lowers to, so that the poll ends where a newer instance begins.
func (s *session) chooseInstance(t *table, lsn cdc.LSN, to *cdc.LSN) (Instance, error) {
	if len(t.instances) == 0 {
		return Instance{}, fmt.Errorf("table %v has been dropped, or has lost its capture instance", t.Name)
	}
	for _, instance := range slices.Backward(t.instances) {
		if instance.Min == (cdc.LSN{}) {
			return instance, s.noStartLSN(instance)
		} else if s.covers(t, instance, lsn) {
			return instance, nil
		}
		if end := previous(instance.Min); end.Compare(*to) < 0 {
			*to = end
		}
	}
	return Instance{}, s.gap(t, t.instances[0], lsn)
}

// covers reports whether an instance has all changes after lsn. It may begin later, if it had begun when Foz first saw the table.
func (s *session) covers(t *table, instance Instance, lsn cdc.LSN) bool {
	return previous(instance.Min).Compare(lsn) <= 0 || instance.Min.Compare(s.dispatcher.Table(t.Name).From) <= 0
}

func (s *session) gap(t *table, instance Instance, lsn cdc.LSN) error {
	return s.stopf("changes of %v have been missed: they were read up to LSN %s, but capture instance %s begins at %s. The CDC cleanup job has removed them, or the instance was re-created",
		t.Name, lsnText(lsn), instance.Name, lsnText(instance.Min))
}

// checkRetained is called after reading changes and refreshing the
// instances. The cleanup job removes rows silently, but raises Min first.
func (s *session) checkRetained(t *table, lsn cdc.LSN) error {
	i := slices.IndexFunc(t.instances, func(instance Instance) bool { return instance.ID == t.reading.instance.ID })
	if i < 0 || t.instances[i].Min == (cdc.LSN{}) || !s.covers(t, t.instances[i], lsn) {
		// The next session chooses again, and stops if there is a gap.
		return fmt.Errorf("capture instance %s was cleaned up or dropped while it was read", t.reading.instance.Name)
	}
	return nil
}
