package sink

import (
	"encoding/json"
	"slices"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Kafka may hold records from before a column was excluded. When they are applied or replayed,
// the column is NULL in their rows, and opens no version.

// Withholder returns the columns of a schema in the stream that have since been excluded. A nil one finds none.
type Withholder func(change.FeedID, *change.Schema) []int

func (w Withholder) columns(f *feed, schema *change.Schema) []int {
	if w == nil || schema == nil {
		return nil
	}
	return w(f.stored.Name, schema)
}

// schemaOf returns the schema that a step brings, or that its rows are in. It is nil if there is neither.
func (f *feed) schemaOf(step *change.Step) *change.Schema {
	switch step.Kind {
	case change.KindChanges, change.KindEvents, change.KindConfirm, change.KindPatch, change.KindLoad:
		return f.schema()
	case change.KindSnapshotRows, change.KindSnapshotUndo:
		if f.stored.Snapshot != nil {
			return f.stored.Snapshot.Schema
		}
	}
	return step.Schema
}

// withhold returns a step without the values of columns that have since been excluded.
func (w Withholder) withhold(f *feed, step *change.Step) (*change.Step, error) {
	schema := f.schemaOf(step)
	columns := w.columns(f, schema)
	if columns == nil {
		return step, nil
	}
	ignoring := *schema
	ignoring.Columns = slices.Clone(schema.Columns)
	for _, i := range columns {
		if needsColumn(schema, step, i) {
			return nil, f.refuse("its changes in Kafka cannot be applied without the excluded column " +
				schema.Columns[i].Name + "; run cdcd verify --repair to go on without them")
		}
		ignoring.Columns[i].Ignored, ignoring.Columns[i].Fill = true, nil
	}
	clean := *step
	if step.Schema != nil {
		clean.Schema = &ignoring
		return &clean, nil
	}
	clean.Rows = blankColumns(step.Rows, schema, columns)
	// This is no edit to store: the next applier learns the exclusions from its own configuration.
	switch {
	case schema != f.schema() || schema.Equal(&ignoring):
	case f.isShard():
		f.withheld = columns
	default:
		f.table.history.Schema = &ignoring
		f.table.forgetStatements()
	}
	return &clean, nil
}

// needsColumn reports whether a step may identify or choose its rows by a column.
func needsColumn(schema *change.Schema, step *change.Step, i int) bool {
	inWhere := config.HasColumn(schema.Options.WhereWords(), schema.Columns[i].Name) || schema.Columns[i].Aliases != nil
	inKey := slices.Contains(schema.Key, i) && schema.Options.Mode != change.ModeAppend
	inPatch := step.Patch != nil && slices.Contains(step.Patch.Match, i)
	return inWhere || inKey || inPatch
}

// blankColumns returns rows with NULL in some columns, and nothing of them among the raw values.
func blankColumns(rows []byte, schema *change.Schema, columns []int) []byte {
	blanked := make([]byte, 0, len(rows))
	whole := change.EachRow(rows, func(fields [][]byte) {
		blanked = change.BeginPlain(blanked, len(fields)-1)
		for i, field := range fields {
			switch {
			case slices.Contains(columns, i):
				blanked = change.AppendNull(blanked)
			case i == len(schema.Columns) && len(change.Value(field)) > 0:
				blanked = appendRawWithout(blanked, change.Value(field), schema, columns)
			default:
				blanked = append(blanked, field...)
			}
		}
	})
	if !whole { // so that COPY still refuses them
		return append(blanked, 0)
	}
	return blanked
}

// appendRawWithout appends raw values, given as a version byte and JSON, less those of some columns.
func appendRawWithout(dst, raw []byte, schema *change.Schema, columns []int) []byte {
	var values map[string]json.RawMessage
	_ = json.Unmarshal(raw[1:], &values) // what does not parse is left out whole
	for _, i := range columns {
		delete(values, schema.Columns[i].Name)
	}
	if len(values) == 0 {
		return change.AppendNull(dst)
	}
	text, _ := json.Marshal(values) // it has just been parsed
	return change.AppendBytes(dst, append([]byte{raw[0]}, text...))
}
