package chain

import (
	"fmt"
	"slices"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// DDL holds the statements of sql/table.sql and sql/evolve.sql, which make and change a history's tables.
type DDL struct{ *Terms }

// CreateTable makes the table, without any partition.
func (d DDL) CreateTable() string { return render("create table", d) }

// DropQueries removes the views, functions and row type beside the table, as far as they exist.
func (d DDL) DropQueries() string { return render("drop queries", d) }

// IdentifyRows lets a publication follow one of the tables.
func IdentifyRows(table string) string { return render("identify rows", table) }

// CreateOpen makes an empty partition for the open versions.
func (d DDL) CreateOpen() string { return render("create open partition", d) }

// CreateMonth makes a month's partition.
func (d DDL) CreateMonth(month string) string { return render("create month", d.month(month)) }

// monthTerms describes a month's partition.
type monthTerms struct {
	DDL
	Month, From, Until string
}

func (d DDL) month(month string) monthTerms {
	bound := func(day change.Period) string {
		if d.History.partitionedByInstant() {
			return quote.Instant(d.Calendar.Midnight(day))
		}
		return d.Bound(day.Time())
	}
	return monthTerms{d, d.History.MonthTable(month), bound(ParseDay(month)), bound(nextMonth(month))}
}

// Reindex brings about the history's indexes. A new key takes new indexes on the months too.
func (d DDL) Reindex(r Reindexing) (statements []string) {
	h := d.History
	schema := SchemaName(h.Schema.Options)
	if h.Versioned() {
		schema = "cdcd"
	}
	for n := r.Kept; n < r.Had; n++ {
		statements = append(statements, "DROP INDEX IF EXISTS "+schema+"."+d.indexName(n))
	}
	for _, index := range d.Indexes()[r.Kept:] {
		statements = append(statements, render("create index", index))
	}
	if r.Kept == 0 && len(h.Indexes) > 0 {
		for _, month := range h.Months {
			statements = append(statements, render("index month", d.month(month)))
		}
	}
	return statements
}

// IndexTerms describes an index on the open versions.
type IndexTerms struct {
	Name, Table string
	Unique      bool
	Columns     List
}

// Indexes describes the indexes on the open versions.
func (d DDL) Indexes() (indexes []IndexTerms) {
	h := d.History
	for n, numbers := range h.Indexes {
		columns := listOf(numbers, func(number int) string {
			name := quote.Name(h.Columns[findColumn(h.Columns, number)].Name)
			if slices.Contains(h.Caseless[n], number) {
				return lowerCase(name)
			}
			return name
		})
		indexes = append(indexes, IndexTerms{Name: d.indexName(n), Table: d.Open, Unique: n == 0, Columns: columns})
	}
	return indexes
}

func (d DDL) indexName(n int) string { return fmt.Sprintf("cdcd_t%d_%d", d.History.ID, n) }

// RenameRawValues renames keys of raw_values in the table, or in one that holds rows on their way there.
func RenameRawValues(relation string, keys []Renaming) string {
	return render("rename raw values", struct {
		Relation string
		RawKeys  []Renaming
	}{relation, keys})
}

// DropViews removes the two views of a history that keeps versions.
func (d DDL) DropViews() string { return render("drop views", d) }

// Alter changes the columns as a plan says. Defaults holds the text of each Fill, by column number. If the plan drops
// any, the views must have been dropped.
func (d DDL) Alter(plan Plan, defaults map[int]string) string {
	literals := map[int]string{}
	for number, text := range defaults {
		literals[number] = quote.Text(text)
	}
	return render("alter columns", struct {
		DDL
		Plan     *Plan
		Defaults map[int]string
	}{d, &plan, literals})
}

// Widen gives columns their new types, in the table or in a copy of some of it.
func (d DDL) Widen(relation string, columns []Column) string {
	return render("widen columns", struct {
		DDL
		Relation string
		Widened  []Column
	}{d, relation, columns})
}

// ListGrants returns the statements that would give the views their present grants.
func (d DDL) ListGrants() string { return render("list grants on views", d) }

// TypeOf spells the type of one of the history's columns.
func (d DDL) TypeOf(column Column) string {
	return declaredType(column.Type, slices.Contains(d.History.numbers(d.History.Schema.Key), column.Number))
}

// Beside returns the name of a view, function or type next to the table.
func (t *Terms) Beside(suffix string) string { return besideTable(t.History.Schema.Options, suffix) }

// Views returns the names of the views on the table.
func (t *Terms) Views() []string {
	if !t.History.Versioned() {
		return nil
	}
	return []string{t.Beside("_current"), t.Beside("_recent")}
}
