package chain

import (
	"slices"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Merge holds the statements that take the staged rows of one period into a table: sql/close.sql, sql/open.sql and
// sql/reopen.sql in history mode, and sql/current.sql in current mode. It renders each only once.
type Merge struct {
	*Terms
	// Period is the beginning of the versions that open, and ClosingEnd the end of those that close.
	Period, ClosingEnd string
	// ClosedMonth is the partition that takes those that close.
	ClosedMonth string
	rendered    cache
}

// NewMerge returns the statements for a period.
func NewMerge(t *Terms, period change.Period) *Merge {
	return &Merge{
		Terms:       t,
		Period:      t.Bound(period.Time()),
		ClosingEnd:  t.Bound(t.End(period)),
		ClosedMonth: t.History.MonthTable(t.History.MonthFor(period)),
		rendered:    cache{},
	}
}

// Ending picks the present rows that end. The zero value picks all, as a truncation does.
type Ending struct {
	// Deleted picks the keys that the stage deletes.
	Deleted bool
	// NotIn names a snapshot's table, and picks the rows that it does not repeat.
	NotIn string
	// Surplus picks all but one of the rows that share a key.
	Surplus bool
	// Shard, if set, leaves the rows of all other shards alone. The stage names its own.
	Shard string
}

// Close closes open versions. Like Update, it returns the four counts that sql/close.sql describes.
func (m *Merge) Close(which Ending) string { return m.end("close", which) }

// Delete is Close for current mode.
func (m *Merge) Delete(which Ending) string { return m.end("delete current rows", which) }

func (m *Merge) end(name string, which Ending) string {
	data := struct {
		*Merge
		Ending
	}{m, which}
	if which.Deleted {
		return m.rendered.render(name, data)
	}
	return render(name, data)
}

// Update closes the old version of each changed row, and opens its new one.
func (m *Merge) Update() string { return m.rendered.render("close old and open new", m) }

// Overwrite is Update for current mode.
func (m *Merge) Overwrite() string { return m.rendered.render("overwrite current rows", m) }

// KeyFilter picks staged rows by whether the source held their keys before the step.
type KeyFilter int

// The filters that Insert can go by.
const (
	AllKeys KeyFilter = iota
	HeldKeys
	OtherKeys
)

// Insert gives a first version, or in current mode a row, to the staged rows whose keys have none.
func (m *Merge) Insert(which KeyFilter) string {
	switch which {
	case HeldKeys:
		return m.rendered.render("open first, of present keys", m)
	case OtherKeys:
		return m.rendered.render("open first, of other keys", m)
	}
	return m.rendered.render("open first", m)
}

// Reopen gives the rows that are back to what they were before the period their earlier versions back.
func (m *Merge) Reopen() string { return m.rendered.render("reopen", m) }

// Load fills an empty table from the table of a snapshot.
func (m *Merge) Load(snapshot string) string {
	return render("load", struct {
		*Merge
		Snapshot string
	}{m, snapshot})
}

// Assignments sets the columns of a version to those of s.
func (m *Merge) Assignments() (list List) {
	h := m.History
	for i, source := range h.Schema.Columns {
		// The key stays as it is, unless two keys can be equal and yet look different.
		if slices.Contains(h.Schema.Key, i) && h.LiveColumn(i).Type == source.Type && source.Type.Bytewise() {
			continue
		}
		list = append(list, m.column(i)+" = "+m.value(stream, i))
	}
	list = append(list, "raw_values = s.raw_values")
	for _, column := range h.Columns {
		if column.Retired {
			list = append(list, quote.Name(column.Name)+" = NULL")
		}
	}
	return list
}

// IgnoresColumns reports whether some column can change without opening a version.
func (m *Merge) IgnoresColumns() bool {
	return slices.ContainsFunc(m.History.Schema.Columns, func(c change.Column) bool { return c.Ignored })
}

// Append holds the statements of sql/append.sql, which add the rows of one day to a table in append mode.
type Append struct {
	*Terms
	Day change.Period
	// Counts holds the number of changes so far of each shard whose rows are added, since each numbers its own.
	Counts map[string]int64
}

// Month is the partition that takes the rows.
func (a Append) Month() string { return a.History.MonthTable(a.History.MonthFor(a.Day)) }

// Changes adds the staged changes. Like Load, in a merged history it returns each shard with the number of its rows.
func (a Append) Changes() string { return render("append changes", a) }

// Load adds the rows in the table of a snapshot.
func (a Append) Load(snapshot string) string {
	return render("append snapshot", struct {
		Append
		Snapshot, Midnight string
	}{a, snapshot, quote.Instant(a.Calendar.Midnight(a.Day))})
}
