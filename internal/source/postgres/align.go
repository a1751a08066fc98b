package postgres

import (
	"slices"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// A Relation message has the names and types that a table's columns had at the time of a change, in order, but not
// their numbers, which alone tell a rename from a drop and an add. Its time is between those of two known shapes.

// unknownColumn is past the numbers that columns can have.
const unknownColumn = 10_000

// align numbers the columns of a Relation message. phantoms is set if columns were both added and dropped between
// the two shapes. Unless the result is proved, the destination may have values in the wrong column. It trusts names
// in one case that it can't rule out: a column that is renamed and then dropped, and whose last name another one takes.
func align(columns []cdc.Column, before, after *cdc.Shape, phantoms bool) (proved bool) {
	n := len(before.Columns)
	onlyAdded := !phantoms && n <= len(columns) && len(columns) <= len(after.Columns) &&
		slices.EqualFunc(before.Columns, after.Columns[:n], func(a, b cdc.Column) bool { return a.ID == b.ID })
	if onlyAdded {
		for i := range columns {
			columns[i].ID = after.Columns[i].ID
		}
		return true
	}
	if !phantoms && sameNames(columns, after.Columns) && !sameNames(columns, before.Columns) {
		proved = true
		for i, c := range after.Columns {
			columns[i].ID = c.ID
			proved = proved && (hasAll(before, []int{c.ID}) || idsOf(before, []string{c.Name}) == nil)
		}
		return proved
	}

	proved = !phantoms
	for i := range columns {
		ids := slices.Compact(slices.Concat(idsOf(before, []string{columns[i].Name}), idsOf(after, []string{columns[i].Name})))
		proved = proved && len(ids) == 1 && (i == 0 || ids[0] > columns[i-1].ID)
		ids = slices.DeleteFunc(ids, func(id int) bool { return hasAll(&cdc.Shape{Columns: columns[:i]}, []int{id}) })
		for fresh := unknownColumn; len(ids) == 0; fresh++ {
			if !hasAll(before, []int{fresh}) && !hasAll(&cdc.Shape{Columns: columns[:i]}, []int{fresh}) {
				ids = []int{fresh}
			}
		}
		columns[i].ID = ids[0]
	}
	for _, c := range before.Columns {
		proved = proved && (!hasAll(after, []int{c.ID}) || hasAll(&cdc.Shape{Columns: columns}, []int{c.ID}))
	}
	return proved
}

func sameNames(a, b []cdc.Column) bool {
	return slices.EqualFunc(a, b, func(a, b cdc.Column) bool { return a.Name == b.Name })
}

// hasPhantoms reports whether columns were added after one shape, and dropped before the next.
func hasPhantoms(before, after *cdc.Shape) bool {
	from, to := storageOf(before).LastColumn, storageOf(after).LastColumn
	for id := from + 1; id <= to; id++ {
		if !hasAll(after, []int{id}) {
			return true
		}
	}
	return false
}

// idsOf returns nil unless the shape has all of the columns.
func idsOf(shape *cdc.Shape, names []string) (ids []int) {
	for _, name := range names {
		i := slices.IndexFunc(shape.Columns, func(c cdc.Column) bool { return c.Name == name })
		if i < 0 {
			return nil
		}
		ids = append(ids, shape.Columns[i].ID)
	}
	return ids
}

func hasAll(shape *cdc.Shape, ids []int) bool {
	return !slices.ContainsFunc(ids, func(id int) bool { _, found := shape.Find(id); return !found })
}

// Under these replica identities the WAL has a row's old primary key, or all of its old values.
const defaultIdentity, fullIdentity = 'd', 'f'

// keyAt chooses the key of a change whose WAL has the old values of the logged columns. It prefers the known keys, which have the columns' order.
func keyAt(shape *cdc.Shape, identity uint8, logged []int, known ...[]int) []int {
	for _, key := range known {
		covered := !slices.ContainsFunc(key, func(id int) bool { return !slices.Contains(logged, id) })
		switch {
		case !hasAll(shape, key):
		case identity == fullIdentity, len(logged) == 0, covered && len(key) > 0 && (identity != defaultIdentity || len(key) == len(logged)):
			return key
		}
	}
	if identity == fullIdentity {
		return nil
	}
	return logged
}
