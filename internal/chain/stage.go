package chain

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// Staging holds the statements of sql/stage.sql, which prepare the rows of a step for a Merge.
// It renders each only once.
type Staging struct {
	*Terms
	rendered cache
}

// NewStaging returns the statements on a history's stage.
func NewStaging(t *Terms) *Staging { return &Staging{Terms: t, rendered: cache{}} }

// CopyTarget is where change rows are copied to.
func (s *Staging) CopyTarget() string { return s.rendered.render("stage for copy", s) }

// CompareSamples takes the samples out of the stage, and counts those that the table does not hold.
func (s *Staging) CompareSamples() string { return s.rendered.render("compare samples", s) }

// CompareDepartedSamples is CompareSamples for a stage of events.
func (s *Staging) CompareDepartedSamples() string {
	return s.rendered.render("compare departed samples", s)
}

// LeaveSlice turns the rows that are outside the slice into deletes.
func (s *Staging) LeaveSlice() string { return s.rendered.render("leave slice", s) }

// LoadTarget is where the plain rows of small snapshots are copied to.
func (s *Staging) LoadTarget() string { return s.rendered.render("stage for loads", s) }

// CutToSlice deletes the rows that are outside the slice.
func (s *Staging) CutToSlice() string { return s.rendered.render("cut stage to slice", s) }

// FindDuplicate returns a row if the stage gives a key to a second row.
func (s *Staging) FindDuplicate() string { return s.rendered.render("find staged duplicate", s) }

// CountRowsPerKey returns the most and the fewest rows that any key has had in the course of the staged events.
func (s *Staging) CountRowsPerKey() string { return s.rendered.render("count rows per key", s) }

// KeepLastEvents leaves one event for each key, and counts the arrivals and the departures.
func (s *Staging) KeepLastEvents() string { return s.rendered.render("keep last events", s) }

// FindUnfit returns a row, or fails, if a table with rows of the stream has a value that a Narrow column cannot hold.
func (s *Staging) FindUnfit(rows string, wide Column) string {
	h := s.History
	j := findColumn(h.Columns, wide.Number)
	return render("find unfit value", struct {
		Rows, Column string
		Narrow, Wide change.Type
	}{rows, stagedName(slices.Index(h.Live, j)), h.Columns[j].Type, wide.Type})
}

// PatchesTable holds the patches under way, in PatchesColumns.
const (
	PatchesTable   = "pg_temp.cdcd_patches"
	PatchesColumns = "pass integer, was text[], becomes text[]"
)

// stageOf returns the name and the columns of a history's stage. Histories with the same types share one. Its columns
// leave the collation to the history's, so that their index serves whichever they have.
func stageOf(h *History) (name, columns string) {
	declared := append(declareStaged(&change.Schema{Columns: h.Schema.Columns}), "op smallint", "number bigint")
	if h.Appends() {
		declared = append(declared, "seq bigint GENERATED ALWAYS AS IDENTITY")
	}
	columns = declared.String()
	return fmt.Sprintf("pg_temp.cdcd_stage_%.8x", sha256.Sum256([]byte(columns))), columns
}

// StagedKey lists the key columns of the stage.
func (s *Staging) StagedKey() List { return listOf(s.History.Schema.Key, stagedName) }

// DiffersFromSample is the condition that o is not the row that the sample s shows. Raw values do not count.
func (s *Staging) DiffersFromSample() string { return anyOf(s.differences("o", stream, false)) }

// declareStaged lists the columns of a table for rows of a schema, with their types.
func declareStaged(schema *change.Schema) List {
	columns := listOf(positions(len(schema.Columns)), func(i int) string {
		return stagedName(i) + " " + declaredType(schema.Columns[i].Type, slices.Contains(schema.Key, i))
	})
	return append(columns, "raw_values jsonb")
}

// declaredType spells a column's type. Keys compare as bytes, which is faster and the same everywhere.
func declaredType(kind change.Type, inKey bool) string {
	if kind == change.Text && inKey {
		return `text COLLATE "C"`
	}
	return string(kind)
}

// ProbeSlice returns statements that fail unless a row alone decides the schema's where option. They make and
// drop a table: a temporary one, or else that of the given name.
func ProbeSlice(schema *change.Schema, table string) string {
	var columns List
	for _, column := range schema.Columns {
		for _, name := range append([]string{column.Name}, column.Aliases...) {
			if slices.Contains(systemColumns, name) {
				name += " "
			}
			columns = append(columns, fmt.Sprintf("%s %s", quote.Name(fit(name, "")), column.Type))
		}
	}
	return render("probe slice", struct {
		Table, Where string
		Temporary    bool
		Columns      List
	}{table, schema.Options.Where, table == TemporaryProbe, columns})
}

// TemporaryProbe is the table for a ProbeSlice that must not need the schema cdcd.
const TemporaryProbe = "pg_temp.probe"
