package chain

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

// maxName is the most bytes of a name that PostgreSQL keeps.
const maxName = 63

// systemColumns are the names that PostgreSQL keeps for itself in every table.
var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// SchemaName returns the quoted name of the PostgreSQL schema that holds a table.
func SchemaName(options change.Options) string { return quote.Name(fit(options.Schema, "")) }

// TableName returns the quoted name of a table, with its schema.
func TableName(options change.Options) string {
	if strings.HasSuffix(options.Table, "_his") {
		return besideTable(options, "_his")
	}
	return besideTable(options, "")
}

// besideTable returns the quoted name of a view, function or type next to a table.
func besideTable(options change.Options, suffix string) string {
	return SchemaName(options) + "." + quote.Name(fit(strings.TrimSuffix(options.Table, "_his"), suffix))
}

// Internal returns the name of one of the history's objects in the schema cdcd.
func (h *History) Internal(suffix string) string { return internalName(h.ID, suffix) }

func internalName(id int, suffix string) string { return fmt.Sprintf("cdcd.t%d_%s", id, suffix) }

// OpenTable returns the name of the table that holds the present rows: in history mode, the open partition.
func (h *History) OpenTable() string {
	if h.Versioned() {
		return h.Internal("open")
	}
	return TableName(h.Schema.Options)
}

// unqualified takes the schema off a name that Internal returned.
func unqualified(internal string) string { return strings.TrimPrefix(internal, "cdcd.") }

// fit joins a name and a suffix, and shortens a long name in a way that keeps it distinct.
func fit(name, suffix string) string {
	if len(name)+len(suffix) <= maxName {
		return name + suffix
	}
	hash := fmt.Sprintf("_%.3x", sha256.Sum256([]byte(name)))
	return strings.ToValidUTF8(name[:maxName-len(suffix)-len(hash)], "") + hash + suffix
}

// freeName returns the name itself if PostgreSQL can take it and no column has it, or else a numbered one.
func (h *History) freeName(name string) string {
	own := h.Schema.Options.Names
	taken := []string{
		"raw_values", own.ValidFrom, own.ValidTo, own.IsCurrent, own.VersionID, own.Shard,
		h.Op, h.CommittedAt, h.ChangeNo,
	}
	taken = append(taken, systemColumns...)
	for _, column := range h.Columns {
		taken = append(taken, column.Name)
	}
	free := fit(name, "")
	for n := 2; slices.Contains(taken, free); n++ {
		free = fit(name, fmt.Sprintf("_%d", n))
	}
	return free
}

// stagedName is the name of a schema's column in the tables that hold rows of the stream.
func stagedName(i int) string { return fmt.Sprintf("c%d", i+1) }
