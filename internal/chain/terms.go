package chain

import (
	"fmt"
	"slices"
	"strings"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Terms is a History in the words of SQL: the names, column lists and conditions that the statements are written in.
//
// The statements give their rows the same aliases throughout. The alias s is a row of the stream, whose columns are
// c1, c2 and so on. Any other is a row of the history: mostly o for an open version, and c for a closed one.
// Columns that a statement adds for itself are named "cdcd ...", to keep clear of the user's.
type Terms struct {
	Convention
	History *History
	// PostgresMajor is the server's major version.
	PostgresMajor int

	// Table is the whole history, and Open the part of it that holds the present rows.
	Table, Open string
	// Stage holds the change rows of one step, in StageColumns, and Patches the patches under way.
	Stage, StageColumns, Patches string
	// IsCurrent and VersionID are the quoted names of those columns. VersionID is empty if there is none.
	IsCurrent, VersionID string
	// ShardColumn is that of the shard column, and StagedShard its name in a row of the stream. Both are empty unless
	// the history is merged.
	ShardColumn, StagedShard string

	// Key lists the key columns.
	Key List
	// Columns lists the columns that the source has now, and raw_values. Staged lists the same in a row of the
	// stream, and Values as they are taken from s into the history.
	Columns, Staged, Values List
	// Content is Columns with the retired columns too, and Stored is Content with the surrogate key too.
	Content, Stored List
}

// stream is the alias of a row of the stream.
const stream = "s"

// NewTerms spells a history, as it is now, for a server's major version.
func NewTerms(history History, version int) *Terms {
	h := new(history.Clone())
	names := h.Schema.Options.Names
	t := &Terms{
		Convention:    h.Convention(),
		History:       h,
		PostgresMajor: version,
		Table:         TableName(h.Schema.Options),
		Open:          h.OpenTable(),
		Patches:       PatchesTable,
		IsCurrent:     quote.Name(names.IsCurrent),
	}
	t.Stage, t.StageColumns = stageOf(h)
	all := positions(len(h.Live))
	t.Key = listOf(h.Schema.Key, t.column)
	t.Columns = append(listOf(all, t.column), "raw_values")
	t.Staged = append(listOf(all, stagedName), "raw_values")
	t.Values = append(listOf(all, func(i int) string { return t.value(stream, i) }), "s.raw_values")
	t.Content = append(listOf(h.Columns, func(c Column) string { return quote.Name(c.Name) }), "raw_values")
	if h.Merged() {
		t.ShardColumn, t.StagedShard = quote.Name(names.Shard), stagedName(h.ShardIndex())
	}
	t.Stored = t.Content
	if names.VersionID != "" {
		t.VersionID = quote.Name(names.VersionID)
		t.Stored = append(slices.Clone(t.Content), t.VersionID)
	}
	return t
}

// column returns the quoted name of the history column that holds a column of the schema.
func (t *Terms) column(i int) string { return quote.Name(t.History.LiveColumn(i).Name) }

// value is a column of the schema in some row, in the type that the history has for it.
func (t *Terms) value(alias string, i int) string {
	if alias != stream {
		return alias + "." + t.column(i)
	}
	if stored := t.History.LiveColumn(i).Type; stored != t.History.Schema.Columns[i].Type {
		return "s." + stagedName(i) + "::" + string(stored)
	}
	return "s." + stagedName(i)
}

// InShard is the condition that a version is one shard's. It hides the name from the planner, whose statistics may take
// a large new shard for an empty one.
func (t *Terms) InShard(version, shard string) string {
	return version + "." + t.ShardColumn + " = (SELECT " + quote.Text(shard) + ")"
}

// OpenIn is the present rows of one shard or, given "", of the whole table.
func (t *Terms) OpenIn(shard string) string {
	if shard == "" {
		return t.Open
	}
	return "(SELECT * FROM " + t.Open + " o WHERE " + t.InShard("o", shard) + ")"
}

// KeyOf lists the key of a row.
func (t *Terms) KeyOf(alias string) List {
	return listOf(t.History.Schema.Key, func(i int) string { return t.value(alias, i) })
}

// SameKey is the condition that two rows have the same key.
func (t *Terms) SameKey(a, b string) string {
	return allOf(listOf(t.History.Schema.Key, func(i int) string { return t.value(a, i) + " = " + t.value(b, i) }))
}

// LookUp is SameKey for a version and s, in a form that makes the planner find the version by its index.
func (t *Terms) LookUp(version string) string {
	return t.lookUp(t.KeyOf(version), t.KeyOf(stream))
}

// lookUp is the condition that indexed columns hold values. It is no plain equality, with which stale
// statistics can make the planner scan the values once for every row.
func (t *Terms) lookUp(columns, values List) string {
	return allOf(listOf(positions(len(columns)), func(n int) string {
		switch {
		case len(columns) == 1 && t.PostgresMajor >= 18: // a little faster, but older planners overrate its cost
			return fmt.Sprintf("%s BETWEEN %[2]s AND %[2]s", columns[n], values[n])
		case n == 0:
			return fmt.Sprintf("%s = ANY (ARRAY[%s])", columns[n], values[n])
		}
		return columns[n] + " = " + values[n]
	}))
}

// NullKey is the condition that a row lacks some of its key.
func (t *Terms) NullKey() string {
	return anyOf(listOf(t.Key, func(column string) string { return column + " IS NULL" }))
}

// Differ is the condition that two rows of one key are different versions. Ignored columns do not count.
func (t *Terms) Differ(a, b string) string { return t.differ(a, b, false) }

// DifferAtAll is Differ with the ignored columns too.
func (t *Terms) DifferAtAll(a, b string) string { return t.differ(a, b, true) }

func (t *Terms) differ(a, b string, ignoredToo bool) string {
	var unheeded []string
	for i, column := range t.History.Schema.Columns {
		if column.Ignored && !ignoredToo {
			unheeded = append(unheeded, t.History.LiveColumn(i).Source)
		}
	}
	for _, column := range t.History.Columns {
		if column.Retired {
			unheeded = append(unheeded, column.Source)
		}
	}
	raw := rawValuesWithout(a, unheeded) + " IS DISTINCT FROM " + rawValuesWithout(b, unheeded)
	return anyOf(append(t.differences(a, b, ignoredToo), raw))
}

// comparisonCost orders the columns in a comparison. The first difference ends it, so what is cheap to
// compare, and apt to change, comes first.
var comparisonCost = map[change.Type]int{
	change.Timestamp: -1, change.Timestamptz: -1, change.Numeric: 1, change.Text: 2, change.Bytea: 2, change.JSONB: 3,
}

// differences lists, for each column outside the key, the condition that it differs between two rows.
func (t *Terms) differences(a, b string, ignoredToo bool) (conditions List) {
	h := t.History
	order := positions(len(h.Live))
	slices.SortStableFunc(order, func(i, j int) int {
		return comparisonCost[h.LiveColumn(i).Type] - comparisonCost[h.LiveColumn(j).Type]
	})
	for _, i := range order {
		column := h.Schema.Columns[i]
		if column.Ignored && !ignoredToo || slices.Contains(h.Schema.Key, i) {
			continue
		}
		form := "%s IS DISTINCT FROM %s"
		switch column.Type {
		case change.JSONB: // as text, where 1 and 1.0 differ
			form = "%s::text IS DISTINCT FROM %s::text"
		case change.Real, change.Double: // 0 and -0 differ too
			form = "%s IS DISTINCT FROM %s OR (%[1]s = 0 AND %[1]s::text <> %[2]s::text) IS TRUE"
		}
		conditions = append(conditions, fmt.Sprintf(form, t.value(a, i), t.value(b, i)))
	}
	return conditions
}

// InSlice is the table's where option, as a condition on s.
func (t *Terms) InSlice() string { return inSlice(t.History.Schema, t.Staged) }

// inSlice is a schema's where option, as a condition on a row s that has the given names for its columns.
func inSlice(schema *change.Schema, names List) string {
	if schema.Options.Where == "" {
		return "true"
	}
	var row List
	for i, column := range schema.Columns {
		for _, name := range append([]string{column.Name}, column.Aliases...) {
			row = append(row, "s."+names[i]+" AS "+quote.Name(fit(name, "")))
		}
	}
	// The line break ends any comment in the user's text.
	return fmt.Sprintf("EXISTS (SELECT FROM (SELECT %s) source WHERE (%s\n))", row, schema.Options.Where)
}

// rawValuesWithout is a row's raw_values less some of its keys.
func rawValuesWithout(alias string, keys []string) string {
	if keys == nil {
		return alias + ".raw_values"
	}
	return fmt.Sprintf("nullif(%s.raw_values - ARRAY[%s], jsonb_build_object())", alias, quote.Texts(keys))
}

// lowerCase spells text with its ASCII letters in lower case, whatever the database's locale.
func lowerCase(text string) string { return "lower(" + text + ` COLLATE "C")` }

func allOf(conditions List) string {
	if len(conditions) == 0 {
		return "true"
	}
	return strings.Join(conditions, " AND ")
}

func anyOf(conditions List) string {
	if len(conditions) == 0 {
		return "false"
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}
