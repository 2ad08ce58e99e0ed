package chain

import (
	"fmt"
	"strings"

	"cdcd/internal/change"
)

// Snapshot is a read of a whole source table that is being collected. It stays out of readers' sight until it
// is whole. It is stored under the JSON names in its tags, which never change.
type Snapshot struct {
	// Schema is that of its rows. The history may not have it yet.
	Schema *change.Schema `json:"Shape"`
	// Table holds the rows. The corrections that take them back to one binlog position are in a table beside it.
	Table string `json:"Place"`
	// BecomesOpen is set if Table will itself be the open partition. Its columns then have their final names.
	BecomesOpen bool `json:"Adopted"`
	// Packed is set if its steps wait in the catalog, and Table is a temporary one that they fill at the end.
	Packed bool `json:"Packed,omitempty"`
	// Corrected is set once there are corrections. With WholeRows they name whole rows, and not keys.
	Corrected bool `json:"Undone"`
	WholeRows bool `json:"WholeRows,omitempty"`
	// Rows counts the rows in Table.
	Rows int64 `json:"Rows"`
	// Shard is the name of the one that it is of, if any. Table has it in a column behind the schema's.
	Shard string `json:"Shard,omitempty"`
}

// NewSnapshot begins a snapshot for a history, in a table of some name. That of a first load becomes the open partition
// if its rows can stay as they arrive, which saves writing them twice.
func NewSnapshot(h *History, table string, schema *change.Schema, wholeRows bool) *Snapshot {
	s := &Snapshot{Schema: schema, Table: table, WholeRows: wholeRows}
	if h.Loaded || h.Merged() || !h.Versioned() || schema.Options.Names.VersionID != "" {
		return s
	}
	for i := range h.Live {
		if h.LiveColumn(i).Type != schema.Columns[i].Type {
			return s
		}
	}
	s.BecomesOpen = true
	return s
}

// NewPackedSnapshot begins one for a database that publishes every table.
func NewPackedSnapshot(feed int, schema *change.Schema, wholeRows bool) *Snapshot {
	table := "pg_temp." + unqualified(SnapshotTable(feed, 1))
	return &Snapshot{Schema: schema, Table: table, WholeRows: wholeRows, Packed: true}
}

// SnapshotTable returns the first, second or a later choice of name for the table of a feed's snapshot.
func SnapshotTable(feed, choice int) string {
	if choice == 1 {
		return internalName(feed, "read")
	}
	return internalName(feed, fmt.Sprint("read", choice))
}

// Collecting holds the statements of sql/snapshot.sql and sql/diff.sql.
type Collecting struct {
	*Terms
	Snapshot *Snapshot
}

// Create makes the snapshot's tables. Its rows begin in a period, if it becomes the open partition.
func (c Collecting) Create(period change.Period) string {
	return render("create snapshot", struct {
		Collecting
		Period    string
		Temporary bool
	}{c, c.Bound(period.Time()), strings.HasPrefix(c.Snapshot.Table, "pg_temp.")})
}

// RowsTarget is where the snapshot's rows are copied to.
func (c Collecting) RowsTarget() string { return render("snapshot for copy", c) }

// CorrectionsTarget is where its corrections are copied to.
func (c Collecting) CorrectionsTarget() string { return render("corrections for copy", c) }

// RemoveCorrected takes out the rows that the corrections name. It counts them, and the duplicates among them.
func (c Collecting) RemoveCorrected() string { return render("remove corrected rows", c) }

// RestoreCorrected puts back what those rows were at the snapshot's position.
func (c Collecting) RestoreCorrected() string { return render("restore corrected rows", c) }

// CutToSlice deletes the rows that are outside the slice.
func (c Collecting) CutToSlice() string { return render("cut snapshot to slice", c) }

// BecomeOpen makes the snapshot's table the open partition.
func (c Collecting) BecomeOpen() string { return render("make snapshot the open partition", c) }

// CopyToOpen is BecomeOpen for a history that is published, and has an empty open partition.
func (c Collecting) CopyToOpen() string { return render("copy snapshot to the open partition", c) }

// FindDuplicate returns a row if two rows of the snapshot have one key.
func (c Collecting) FindDuplicate() string { return render("find duplicate in snapshot", c) }

// Index prepares the snapshot to be read in key order.
func (c Collecting) Index() string { return render("index snapshot", c) }

// StageNew stages the rows of the snapshot that the table does not hold as they are.
func (c Collecting) StageNew() string { return render("stage new minus old", c) }

// FindUnknownKey returns a row if a staged key has no open version.
func (c Collecting) FindUnknownKey() string { return render("find staged key without version", c) }

// Corrections is the table that holds the corrections.
func (s *Snapshot) Corrections() string { return s.Table + "_undo" }

// SnapshotShard is the name of the column for the snapshot's shard.
func (c Collecting) SnapshotShard() string { return stagedName(len(c.Snapshot.Schema.Columns)) }

// Declared lists the columns of a row of the snapshot's schema, with their types.
func (c Collecting) Declared() List { return declareStaged(c.Snapshot.Schema) }

// StreamColumns lists the source's columns as the stream names them, and StreamKey those of the key.
func (c Collecting) StreamColumns() List {
	return listOf(positions(len(c.Snapshot.Schema.Columns)), stagedName)
}

// StreamKey lists the key among the StreamColumns.
func (c Collecting) StreamKey() List { return listOf(c.Snapshot.Schema.Key, stagedName) }

// RowColumns lists the source's columns as the snapshot's table names them.
func (c Collecting) RowColumns() List {
	if c.Snapshot.BecomesOpen {
		return listOf(positions(len(c.Snapshot.Schema.Columns)), c.column)
	}
	return c.StreamColumns()
}

// RowInSlice is the snapshot's where option, as a condition on its row s.
func (c Collecting) RowInSlice() string { return inSlice(c.Snapshot.Schema, c.RowColumns()) }

// Corrects is the condition that the correction u names the snapshot's row s.
func (c Collecting) Corrects() string {
	columns := c.RowColumns().Of("s")
	conditions := listOf(c.Snapshot.Schema.Key, func(i int) string { return columns[i] + " = u." + stagedName(i) })
	if c.Snapshot.WholeRows {
		for i, column := range columns {
			conditions = append(conditions, column+" IS NOT DISTINCT FROM u."+stagedName(i))
		}
	}
	return allOf(conditions)
}
