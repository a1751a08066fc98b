package sqlserver

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// table is a captured table.
type table struct {
	Table
	// instances are its capture instances, oldest first, as last seen.
	instances []Instance
	// reading is the layout of the instance that is being read.
	reading *layout
	scan    *scan
	// counted is set once a count has shown that the user sees every row under these policies.
	counted  bool
	policies []string
}

// Quote quotes a name of one or more parts for T-SQL.
func Quote(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = "[" + strings.ReplaceAll(part, "]", "]]") + "]"
	}
	return strings.Join(quoted, ".")
}

func literal(text string) string { return "N'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (s *session) checkDatabase(ctx context.Context) (err error) {
	switch s.db, err = s.server.Database(ctx); {
	case err != nil:
		return fmt.Errorf("reading the database's settings: %w", err)
	case s.db.Name == "master":
		return fmt.Errorf("dsn points to database %s, which can't have CDC: add database=NAME to it", s.db.Name)
	case !s.db.Enabled:
		return fmt.Errorf("database %s does not have CDC enabled: have a sysadmin run `use %s; exec sys.sp_cdc_enable_db;`", s.db.Name, Quote(s.db.Name))
	case !s.db.Readable:
		return fmt.Errorf("user %s lacks permission to read the change tables: run `grant select on schema::cdc to %s;`", s.db.User, Quote(s.db.User))
	}
	return nil
}

// listInterval is how often the database is searched for new tables that a pattern matches.
const listInterval = 10 * time.Second

// selectTables returns the listed tables, and those that a pattern matches and that have CDC enabled.
func (s *session) selectTables(ctx context.Context) (ours []Table, missing []cdc.Name, err error) {
	all, err := s.server.Tables(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("looking for the tables: %w", err)
	}
	s.listedAt, s.skipped = time.Now(), map[cdc.Name]string{}
	var instances []Instance
	if s.conf.Selection.HasPatterns() {
		if instances, err = s.server.Instances(ctx); err != nil {
			return nil, nil, fmt.Errorf("looking for capture instances: %w", err)
		}
	}
	return cdc.Select(s.conf.Selection, all, func(t Table) cdc.Name { return t.Name }, func(t Table) bool {
		switch captured := slices.ContainsFunc(instances, func(i Instance) bool { return i.Source == t.ID && i.Min != cdc.LSN{} }); {
		case strings.EqualFold(t.Name.Schema, "cdc"), strings.EqualFold(t.Name.Table, "systranschemas"): // CDC's own
			return false
		case !t.Readable:
			s.skipped[t.Name] = fmt.Sprintf("user %s lacks permission to read %v: run `%s`", s.db.User, t.Name, s.grant(t.Name))
		case !captured:
			s.skipped[t.Name] = fmt.Sprintf("table %v has no capture instance that has started: run `%s`, or put it in exclude_tables", t.Name, enable(t.Name, ""))
		}
		return s.skipped[t.Name] == ""
	})
}

// watchTables starts the session again when the patterns match other tables.
func (s *session) watchTables(ctx context.Context) error {
	if !s.conf.Selection.HasPatterns() || time.Since(s.listedAt) < listInterval {
		return nil
	}
	ours, _, err := s.selectTables(ctx)
	if err != nil {
		return err
	}
	s.dispatcher.Report(s.skipped)
	if len(ours) != len(s.tables) || slices.ContainsFunc(ours, func(t Table) bool { return s.byID[t.ID] == nil }) {
		return cdc.ErrRestart
	}
	return nil
}

func (s *session) parentsOf(t *table) (parents []*table) {
	for _, id := range t.Parents {
		if parent := s.byID[id]; parent != nil {
			parents = append(parents, parent)
		}
	}
	return parents
}

// findTables finds the configured tables, and rejects any that can't be captured safely.
func (s *session) findTables(ctx context.Context) (found []cdc.SourceTable, err error) {
	ours, missing, err := s.selectTables(ctx)
	if err != nil {
		return nil, err
	}
	s.byID = map[int64]*table{}
	for _, t := range ours {
		s.byID[t.ID] = &table{Table: t}
		s.tables = append(s.tables, s.byID[t.ID])
	}
	s.tables = cdc.ParentsFirst(s.tables, s.parentsOf)
	if err := s.refreshInstances(ctx); err != nil {
		return nil, err
	}

	var problems cdc.Problems
	for _, name := range missing {
		problems.AddIf(true, "table %v is not in database %s, or is hidden from user %s: if it is there, run `%s`", name, s.db.Name, s.db.User, s.grant(name))
	}
	for _, t := range s.tables {
		if err := s.checkTable(ctx, &problems, t); err != nil {
			return nil, fmt.Errorf("describing table %v: %w", t.Name, err)
		}
		if len(t.instances) > 0 {
			f := cdc.SourceTable{Name: t.Name, ID: strconv.FormatInt(t.ID, 10), From: t.instances[0].Min}
			for _, parent := range s.parentsOf(t) {
				f.Parents = append(f.Parents, parent.Name)
			}
			found = append(found, f)
		}
	}
	problems.AddIf(len(problems) > 0 && s.textLimit != nil, "%v", s.textLimit)
	return found, problems.Err()
}

func (s *session) grant(name cdc.Name) string {
	return fmt.Sprintf("grant select on %s to %s;", Quote(name.Schema, name.Table), Quote(s.db.User))
}

func enable(name cdc.Name, more string) string {
	return fmt.Sprintf("exec sys.sp_cdc_enable_table @source_schema = %s, @source_name = %s, @role_name = null%s;", literal(name.Schema), literal(name.Table), more)
}

func (s *session) checkTable(ctx context.Context, problems *cdc.Problems, t *table) error {
	problems.AddIf(!t.Readable, "user %s lacks permission to read %v: run `%s`", s.db.User, t.Name, s.grant(t.Name))
	problems.AddIf(len(t.instances) == 0, "table %v has no capture instance: run `%s`", t.Name, enable(t.Name, ""))
	if len(t.instances) == 0 {
		columns, err := s.server.Columns(ctx, t.ID)
		s.checkTextLimit(t, columns) // warn before anyone enables CDC on it
		return err
	}
	for i, instance := range t.instances {
		l, err := s.layoutOf(ctx, t, instance)
		if err != nil {
			return err
		}
		problems.AddIf(t.Readable && instance.Min == cdc.LSN{}, "%v", s.noStartLSN(instance))
		if i < len(t.instances)-1 {
			continue // only the newest instance needs fixing
		}
		problems.AddIf(l.problem != nil, "%v", l.problem)
		masked := s.checkMasks(ctx, t.Name, t.ID, l.columns)
		problems.AddIf(masked != nil, "%v", masked)
		s.checkTextLimit(t, l.columns)
		problems.AddIf(len(l.Key) == 0 && s.conf.Snapshot,
			"table %v has no key, so its snapshot can't be matched with its changes: add a primary key, give a unique index as @index_name to sys.sp_cdc_enable_table, or set snapshot: false", t.Name)
		if len(l.uncaptured) > 0 {
			s.log.Warnf("Capture instance %s leaves out these columns of %v: %s. To capture them, run `%s`", instance.Name, t.Name,
				strings.Join(l.uncaptured, ", "), enable(t.Name, ", @capture_instance = "+literal(instance.Name+"_2")))
		}
		for _, i := range l.recoded {
			s.log.Warnf("Column %q of %v has another code page than its database, so each changed row is read from the table too, which is slow: make it nvarchar", l.columns[i].Name, t.Name)
		}
		if !l.commands {
			s.log.Warnf("Capture instance %s has no __$command_id, so an update of many rows' keys can arrive out of order: update SQL Server", instance.Name)
		}
	}
	return nil
}

// defaultMaxText is the default of max text repl size. Any other value was set deliberately.
const defaultMaxText = 65536

func (s *session) checkTextLimit(t *table, captured []Column) {
	if i := slices.IndexFunc(captured, Column.large); i >= 0 && s.db.MaxText == defaultMaxText {
		s.textLimit = fmt.Errorf("with CDC, the application's writes of over %d bytes to column %q of %v fail, as max text repl size has its default: "+
			"have a sysadmin run `exec sp_configure 'max text repl size', -1; reconfigure;`", defaultMaxText, captured[i].Name, t.Name)
	}
}
