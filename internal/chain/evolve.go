package chain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cdcd/internal/change"
)

// New returns the history of a table that begins in a period.
func New(id int, schema *change.Schema, period change.Period) (History, error) {
	zone, err := time.LoadLocation(schema.Options.Zone)
	if err != nil {
		return History{}, err
	}
	h := History{ID: id, Schema: schema, zone: zone}
	h.LiveFrom = h.Date(period)
	for _, column := range schema.Columns {
		h.Live = append(h.Live, addColumn(&h, column))
	}
	h.Op = h.freeName("op")
	if h.Appends() {
		h.CommittedAt = h.freeName("committed_at")
		h.ChangeNo = h.freeName("change_no")
	}
	return h, nil
}

// SameConvention reports whether two sets of options differ only in what may change on an existing history.
func SameConvention(a, b change.Options) bool {
	a.Where, a.Keep, a.Recent = b.Where, b.Keep, b.Recent
	return a == b
}

// Plan is what it takes to bring a table in PostgreSQL from one History to another.
type Plan struct {
	Dropped []Column
	Renamed []Renaming
	Added   []Addition
	// RawKeys renames keys of raw_values. One without a new name is removed.
	RawKeys []Renaming
	// Ended holds the numbers of the columns whose source name ends with the change, and Begun the columns whose
	// source name begins with it. A renamed column is in both.
	Ended []int
	Begun []Column
	// Masks is set if the views must hide a column that they have not so far.
	Masks bool
}

// Renaming is a change of name of the column that has a number.
type Renaming struct {
	Number   int
	From, To string
}

// Addition is a new column.
type Addition struct {
	Column Column
	// Fill is the row field that the existing rows show in it; nil is NULL.
	Fill []byte
}

// AltersColumns reports whether the table's columns change, which takes its exclusive lock.
func (p *Plan) AltersColumns() bool { return len(p.Dropped)+len(p.Renamed)+len(p.Added) > 0 }

// Evolve returns the history that continues an old one in another schema, from a day on.
//
// No old value is ever lost. A column that the source drops, or gives a type that has no common ground with the old
// one, is retired with its past. Only a table in current mode, which has no past, drops columns. A column that the
// source widens keeps its type here, and is Narrow until it is widened too.
func Evolve(old History, schema *change.Schema, day string) (History, Plan) {
	e := evolution{old: &old, next: old.Clone(), day: day, fills: map[int][]byte{}}
	e.next.Schema = schema
	e.matchColumns()
	e.retireUnmatched()
	e.rename()
	e.add()
	if schema.Options.Mode == change.ModeCurrent {
		e.dropRetired()
	}
	plan := planBetween(&old, &e.next)
	plan.Ended, plan.Begun = e.ended, e.begun
	for i := range plan.Added {
		plan.Added[i].Fill = e.fills[plan.Added[i].Column.Number]
	}
	return e.next, plan
}

// Narrow returns the columns that cannot hold every value of their source columns, with the types that they need.
func (h *History) Narrow() (wide []Column) {
	for i, j := range h.Live {
		if column, needed := h.Columns[j], h.Schema.Columns[i].Type; !column.Type.Holds(needed) {
			column.Type = needed
			wide = append(wide, column)
		}
	}
	return wide
}

// Widen gives columns, found by their numbers, other types. It returns them as the history now has them.
func (h *History) Widen(wide []Column) (widened []Column) {
	for _, column := range wide {
		j := findColumn(h.Columns, column.Number)
		h.Columns[j].Type = column.Type
		widened = append(widened, h.Columns[j])
	}
	return widened
}

// Restore returns the present history with the columns of an earlier one. Types stay as wide as they are.
func Restore(present, earlier History) (History, Plan) {
	next := present.Clone()
	next.Schema, next.KeyedFrom = earlier.Schema, earlier.KeyedFrom
	next.Columns, next.Live = slices.Clone(earlier.Columns), slices.Clone(earlier.Live)
	for i, column := range next.Columns {
		next.Columns[i].Type = present.Columns[findColumn(present.Columns, column.Number)].Type
	}
	return next, planBetween(&present, &next)
}

// unmatched stands in next.Live for a source column that has no history column yet.
const unmatched = -1

// evolution is the work in progress of Evolve.
type evolution struct {
	old  *History
	next History
	day  string
	// retyped holds the source columns that existed before, but with a type that cannot continue.
	retyped []int
	// fills holds, by column number, what the existing rows show in a new column.
	fills map[int][]byte
	ended []int
	begun []Column
}

// matchColumns finds the history column that continues each source column: by ID or, in a new lineage, by name.
func (e *evolution) matchColumns() {
	was, now := e.old.Schema, e.next.Schema
	e.next.Live = make([]int, len(now.Columns))
	for i, column := range now.Columns {
		e.next.Live[i] = unmatched
		j := continued(was, column, was.Lineage == now.Lineage)
		if j < 0 {
			continue
		}
		stored := e.old.LiveColumn(j).Type
		if stored.Holds(column.Type) || column.Type.Holds(stored) {
			e.next.Live[i] = e.old.Live[j]
		} else {
			e.retyped = append(e.retyped, i)
		}
	}
}

// continued returns the index of the column that a later one continues in an earlier schema, or -1.
func continued(earlier *change.Schema, later change.Column, sameLineage bool) int {
	return slices.IndexFunc(earlier.Columns, func(old change.Column) bool {
		if sameLineage {
			return old.ID == later.ID
		}
		return strings.EqualFold(old.Name, later.Name)
	})
}

// retiredSource is the key in raw_values of a column that has given up its name on a day.
func retiredSource(column Column, day string) string {
	return fmt.Sprintf("%s (%d, dropped %s)", column.Source, column.Number, day)
}

// displacedName is the name of a column that gives way to another on a day.
func (h *History) displacedName(name, day string) string {
	return h.freeName(name + "_until_" + strings.ReplaceAll(day, "-", ""))
}

// retireUnmatched also moves a retired column's key in raw_values out of the way of any later column of its name.
func (e *evolution) retireUnmatched() {
	for _, j := range e.old.Live {
		if slices.Contains(e.next.Live, j) {
			continue
		}
		column := &e.next.Columns[j]
		column.Retired = true
		column.Source = retiredSource(*column, e.day)
		e.ended = append(e.ended, column.Number)
	}
}

func (e *evolution) rename() {
	columns, source := e.next.Columns, e.next.Schema.Columns
	// Renamed columns first give up their names, so that two can swap.
	var renamed []int
	for i, j := range e.next.Live {
		if j != unmatched && columns[j].Source != source[i].Name {
			columns[j].Name, columns[j].Source = "", source[i].Name
			renamed = append(renamed, j)
		}
	}
	// A retired column gives way to a source column that wants its name.
	for j, column := range columns {
		wanted := slices.ContainsFunc(source, func(c change.Column) bool { return fit(c.Name, "") == column.Name })
		if column.Retired && wanted {
			columns[j].Name = e.next.displacedName(column.Name, e.day)
		}
	}
	for _, j := range renamed {
		columns[j].Name = e.next.freeName(columns[j].Source)
		e.ended = append(e.ended, columns[j].Number)
		e.begun = append(e.begun, columns[j])
	}
}

func (e *evolution) add() {
	for i, column := range e.next.Schema.Columns {
		if e.next.Live[i] != unmatched {
			continue
		}
		e.next.Live[i] = addColumn(&e.next, column)
		added := e.next.LiveColumn(i)
		e.begun = append(e.begun, added)
		if !slices.Contains(e.retyped, i) { // the rows of a retyped column had values, and not its default
			e.fills[added.Number] = column.Fill
		}
	}
}

func (e *evolution) dropRetired() {
	all := slices.Clone(e.next.Columns)
	e.next.Columns = slices.DeleteFunc(e.next.Columns, func(c Column) bool { return c.Retired })
	for i, j := range e.next.Live {
		e.next.Live[i] = findColumn(e.next.Columns, all[j].Number)
	}
}

// addColumn gives a source column a history column, and returns its index.
func addColumn(h *History, source change.Column) int {
	column := Column{Number: 1, Name: h.freeName(source.Name), Type: source.Type, Source: source.Name}
	for _, other := range h.Columns {
		column.Number = max(column.Number, other.Number+1)
	}
	h.Columns = append(h.Columns, column)
	return len(h.Columns) - 1
}

// lossyTypes cannot hold every value of their source types, so their columns may have an entry in raw_values.
var lossyTypes = []change.Type{change.Text, change.JSONB, change.Date, change.Timestamp, change.Timestamptz}

// planBetween compares the columns of two histories by their numbers.
func planBetween(old, next *History) (plan Plan) {
	for _, was := range old.Columns {
		var now Column
		if j := findColumn(next.Columns, was.Number); j >= 0 {
			now = next.Columns[j]
		} else {
			plan.Dropped = append(plan.Dropped, was)
		}
		if now.Source != was.Source && (slices.Contains(lossyTypes, was.Type) || next.Appends()) {
			plan.RawKeys = append(plan.RawKeys, Renaming{was.Number, was.Source, now.Source})
		}
	}
	for _, now := range next.Columns {
		j := findColumn(old.Columns, now.Number)
		if j < 0 {
			plan.Added = append(plan.Added, Addition{Column: now})
			continue
		}
		was := old.Columns[j]
		if was.Name != now.Name {
			plan.Renamed = append(plan.Renamed, Renaming{now.Number, was.Name, now.Name})
		}
	}
	return plan
}
