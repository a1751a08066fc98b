package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// publication has the same name as the slot, and its comment holds the checkpoint. That
// needs no table and no further privileges, and survives a failover that loses the slot.
type publication struct {
	exists bool
	// members has each table's entry, by the table's oid.
	members map[uint32]member
	state   *cdc.State
	source  sourceState
}

// publicationVersion shows that a publication has been altered, even if that was later undone. The WAL stream
// doesn't show it: it only lacks the changes. A row filter or a column list makes a new [member] instead.
type publicationVersion struct {
	// Xmin is the transaction that last wrote its row in the catalog.
	Xmin  string `json:"xmin"`
	Owner string `json:"owner"`
}

// narrowedSince assumes that a change of owner explains a rewritten
// row. It is false for a checkpoint of format 1, which has no version.
func (v publicationVersion) narrowedSince(old publicationVersion) bool {
	return v.Xmin != old.Xmin && v.Owner == old.Owner
}

type member struct {
	// ID changes if the table has ever been out of the publication.
	ID, SQL string
}

const (
	publicationOptions = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)"

	// to_jsonb reads columns that an older server may lack.
	publicationSQL = `
select obj_description(oid, 'pg_publication'), pg_has_role(pubowner, 'usage'),
  pubinsert and pubupdate and pubdelete and pubtruncate and pubviaroot,
  puballtables, (select string_agg('only ' || prrelid::regclass::text, ', ') from pg_publication_rel r
    where prpubid = p.oid and coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') is not null)
from pg_publication p where pubname = $1`

	versionSQL = `select xmin::text, pubowner::text from pg_publication where pubname = $1`

	membersSQL = `
select r.prrelid, r.oid::text, format('%I.%I', n.nspname, c.relname)
from pg_publication p join pg_publication_rel r on r.prpubid = p.oid join pg_class c on c.oid = r.prrelid join pg_namespace n on n.oid = c.relnamespace
where p.pubname = $1`
)

func (s *session) publicationName() string { return pgx.Identifier{s.slot}.Sanitize() }

func (s *session) readPublication(ctx context.Context) (pub publication, err error) {
	// Read the version first, so that any later change is noticed.
	if s.version, err = s.readVersion(ctx); err != nil {
		return pub, err
	}
	var comment, filtered *string
	var owned, complete, all bool
	err = s.admin.QueryRow(ctx, publicationSQL, s.slot).Scan(&comment, &owned, &complete, &all, &filtered)
	if errors.Is(err, pgx.ErrNoRows) {
		return pub, nil
	} else if err != nil {
		return pub, fmt.Errorf("reading publication %s: %w", s.slot, err)
	}
	var problems cdc.Problems
	problems.AddIf(!owned, "publication %s must be owned by Foz's user, as Foz keeps its checkpoint there: run `alter publication %s owner to %s;`", s.slot, s.publicationName(), s.server.user)
	problems.AddIf(!complete, "publication %s would leave out changes: run `alter publication %s set %s;`", s.slot, s.publicationName(), publicationOptions)
	problems.AddIf(all, "publication %s is for all tables: Foz needs one of its own, so set another slot_name", s.slot)
	if filtered != nil {
		problems.AddIf(true, "publication %s has a row filter or a column list, which would leave out changes: run `alter publication %s drop table %s;`, and Foz will add those tables back unfiltered",
			s.slot, s.publicationName(), *filtered)
	}
	if comment != nil {
		state, err := cdc.ParseState([]byte(*comment))
		if err == nil && state.Source != nil && json.Unmarshal(state.Source, &pub.source) != nil {
			err = cdc.ErrCorrupt
		}
		problems.AddIf(err != nil, "the comment on publication %s should be Foz's checkpoint, but %v", s.slot, err)
		pub.state = &state
	}
	if err := problems.Err(); err != nil {
		return pub, err
	}
	pub.exists = true
	pub.members, err = s.members(ctx)
	return pub, err
}

// readVersion returns the zero version if there is no publication.
func (s *session) readVersion(ctx context.Context) (v publicationVersion, err error) {
	if err := s.admin.QueryRow(ctx, versionSQL, s.slot).Scan(&v.Xmin, &v.Owner); err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return v, fmt.Errorf("reading publication %s: %w", s.slot, err)
	}
	return v, nil
}

// unloggedSQL finds members with an unlogged partition. The server forbids that only for the member itself.
const unloggedSQL = `
with recursive tree (root, oid) as (
  select prrelid, prrelid from pg_publication_rel r join pg_publication p on p.oid = r.prpubid where pubname = $1
  union select root, inhrelid from pg_inherits join tree on inhparent = tree.oid join pg_class p on p.oid = inhrelid and relispartition)
select coalesce(string_agg(distinct 'only ' || root::regclass::text, ', '), '') from tree join pg_class c using (oid) where c.relkind = 'r' and c.relpersistence <> 'p'`

// dropUnlogged removes from the publication the tables whose changes are being
// missed. They are added back as new members, and so get a new snapshot.
func (s *session) dropUnlogged(ctx context.Context) error {
	var tables string
	if err := s.admin.QueryRow(ctx, unloggedSQL, s.slot).Scan(&tables); err != nil || tables == "" {
		return err
	}
	text := "alter publication " + s.publicationName() + " drop table " + tables + ";"
	_, err := s.admin.Exec(ctx, text)
	if err == nil {
		s.log.Warnf("A partition is unlogged, so its changes are being missed. Ran: %s", text)
	}
	return err
}

func (s *session) members(ctx context.Context) (map[uint32]member, error) {
	if err := s.dropUnlogged(ctx); err != nil {
		return nil, err
	}
	members := map[uint32]member{}
	var oid uint32
	var m member
	rows, _ := s.admin.Query(ctx, membersSQL, s.slot)
	_, err := pgx.ForEachRow(rows, []any{&oid, &m.ID, &m.SQL}, func() error {
		members[oid] = m
		return nil
	})
	return members, err
}

// publish creates or alters the publication, so that it has exactly the configured tables.
func (s *session) publish(ctx context.Context, pub publication) (found []cdc.SourceTable, err error) {
	var added, script []string
	unwanted := maps.Clone(pub.members)
	for _, t := range s.tables {
		if delete(unwanted, t.oid); pub.members[t.oid].ID == "" {
			added = append(added, t.only())
		}
	}
	name, list := s.publicationName(), strings.Join(added, ", ")
	if !pub.exists {
		script = append(script, "create publication "+name+" for table "+list+" with "+publicationOptions+";")
	} else if len(added) > 0 {
		script = append(script, "alter publication "+name+" add table "+list+";")
	}
	for _, oid := range slices.Sorted(maps.Keys(unwanted)) {
		script = append(script, "alter publication "+name+" drop table only "+unwanted[oid].SQL+";")
	}
	if len(script) > 0 {
		text := strings.Join(script, " ")
		if _, err := s.admin.Exec(ctx, text); client.SQLState(err) == client.InsufficientPrivilege {
			return nil, fmt.Errorf("user %s lacks the privilege to publish the tables (%w): have a superuser run `%s alter publication %s owner to %[1]s;`", s.server.user, err, text, name)
		} else if err != nil {
			return nil, fmt.Errorf("publishing the tables: %w", err)
		}
		s.log.Infof("Ran: %s", text)
	}

	if !pub.exists {
		if s.version, err = s.readVersion(ctx); err != nil {
			return nil, err
		}
	}
	var missed string
	if s.version.narrowedSince(pub.source.Publication) {
		missed = "publication " + s.slot + " has been altered, and may have left out changes"
	}
	members, err := s.members(ctx)
	for _, t := range s.tables {
		if t.member = members[t.oid].ID; t.member == "" && err == nil {
			err = replaced(t)
		}
		found = append(found, cdc.SourceTable{Name: t.name, ID: t.member, Missed: missed, Parents: t.parents})
	}
	return found, err
}

func replaced(t *table) error {
	return fmt.Errorf("table %v has been dropped, renamed or taken out of the publication", t.name)
}

// noIdentitySQL finds tables and partitions that have lost their replica identity. pg_partition_tree would lock them.
const noIdentitySQL = `
with recursive tree (oid) as (select unnest($1::oid[]) union select inhrelid from pg_inherits join tree on inhparent = tree.oid join pg_class p on p.oid = inhrelid and relispartition)
select coalesce(string_agg(c.oid::regclass::text, ', ' order by c.oid), '') from tree join pg_class c using (oid)
where c.relkind = 'r' and (` + unpublishableSQL + ` or c.relreplident <> 'f' and not exists (
  select from pg_index where indrelid = c.oid and case c.relreplident when 'd' then indisprimary when 'i' then indisreplident end))`

// watchPublication detects what the WAL stream doesn't report: a table that has left the publication, or changed options.
func (s *session) watchPublication(ctx context.Context) error {
	if now, err := s.readVersion(ctx); err != nil {
		return err
	} else if now != s.version {
		return fmt.Errorf("publication %s has been altered", s.slot)
	}
	members, err := s.members(ctx)
	if err != nil {
		return fmt.Errorf("reading publication %s: %w", s.slot, err)
	}
	for _, t := range s.tables {
		if members[t.oid] != (member{t.member, t.sql}) {
			return replaced(t)
		}
	}
	var noIdentity string
	if err := s.admin.QueryRow(ctx, noIdentitySQL, slices.Collect(maps.Keys(members))).Scan(&noIdentity); err != nil {
		return fmt.Errorf("reading the tables' replica identities: %w", err)
	}
	if noIdentity != "" && noIdentity != s.noIdentity { // blocking the input would not fix the source
		s.log.Errorf("Updates and deletes of %.300s fail in the source, as it is published and has no usable replica identity: "+
			"give it a primary key and replica identity default, or else replica identity full and no generated column", noIdentity)
	}
	s.noIdentity = noIdentity
	return nil
}
