package chain

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"cdcd/internal/change"
)

// History describes one table that cdcd keeps in PostgreSQL, in any mode. It says nothing of who writes it.
//
// In history mode the table is partitioned by the end of its versions. The open versions have one partition,
// indexed on the key and on no date, so that closing and opening is one insert and one heap-only update.
// The closed ones go by month, and are only added to.
//
// It is stored under the JSON names in its tags, which never change. Days are written as YYYY-MM-DD.
type History struct {
	// ID numbers the history's objects in the schema cdcd.
	ID int `json:"-"`
	// Schema is the source's present one or, in a merged history, the union of its shards'. It is nil until the table
	// is created.
	Schema *change.Schema `json:"Shape"`
	// Columns holds every source column that the table has had.
	Columns []Column `json:"Columns"`
	// Live holds, for each column of Schema, its index in Columns.
	Live []int `json:"Live"`
	// Op, CommittedAt and ChangeNo name the columns that cdcd adds besides those in the options.
	Op          string `json:"Op,omitempty"`
	CommittedAt string `json:"CommittedAt,omitempty"`
	ChangeNo    string `json:"ChangeNo,omitempty"`
	// Loaded is set once the table has its first content, and so a place for open versions.
	Loaded bool `json:"Open"`
	// Indexes holds the column numbers of each index on the open versions. The first is the key's.
	Indexes [][]int `json:"Indexes"`
	// Caseless holds, for each of those indexes, the numbers of the columns that it has in lower case.
	Caseless map[int][]int `json:"Caseless,omitempty"`
	// Months holds the first day of each monthly partition, in order.
	Months []string `json:"Months"`
	// LiveFrom is the day of the first load. Only imports lie before it.
	LiveFrom string `json:"First"`
	// LoadedIn is the period of the first load. It is only kept below day grain.
	LoadedIn change.Period `json:"LoadedIn,omitempty"`
	// KeptFrom is the first day that has not been pruned, if any has.
	KeptFrom string `json:"KeptFrom,omitempty"`
	// Changes counts the rows of a table in append mode.
	Changes int64 `json:"Changes,omitempty"`
	// KeyedFrom is the day since which the table has had its present key, if it has had another.
	KeyedFrom string `json:"Keyed,omitempty"`
	// Imported lists the runs of days that came from imports, in order.
	Imported []ImportedDays `json:"Imported,omitempty"`
	// Files holds the file node of each table that holds rows, as last inspected. TRUNCATE changes it.
	Files map[string]uint32 `json:"Files,omitempty"`
	// WrittenOff counts the present rows that had been deleted by hand when the table was last read.
	WrittenOff int64 `json:"WrittenOff,omitempty"`
	// Leftovers holds tables that are no longer needed, and that a reader has so far kept from being dropped.
	Leftovers []string `json:"Leftovers,omitempty"`
	// Invoker is set while the views run with their caller's rights.
	Invoker bool `json:"Invoker,omitempty"`
	// Variants holds every definition that a shard has had. It is only added to.
	Variants []Variant `json:"Variants,omitempty"`

	zone *time.Location
}

// Column is a history column that holds, or held, a source column.
type Column struct {
	// Number identifies it through renames.
	Number int         `json:"Number"`
	Name   string      `json:"Name"`
	Type   change.Type `json:"Type"`
	// Source is its name at the source, and its key in raw_values.
	Source string `json:"Source"`
	// Retired is set once the source has dropped it. It stays, for the days before.
	Retired bool `json:"Retired,omitempty"`
	// AddedIn and RetiredIn are the periods in which that happened to a loaded table. They are only kept below day
	// grain, where the days in cdcd.columns are too coarse.
	AddedIn   change.Period `json:"AddedIn,omitempty"`
	RetiredIn change.Period `json:"RetiredIn,omitempty"`
	// Uneven is set once a shard's versions may hold a value for a time at which the shard lacked the column, and
	// Lapsed once that time may be the present. cdcd.absence then says when.
	Uneven bool `json:"Uneven,omitempty"`
	Lapsed bool `json:"Lapsed,omitempty"`
}

// ImportedDays is a run of days, [First, Next), that an import has stated.
type ImportedDays struct {
	First     string `json:"First"`
	Next      string `json:"Next"`
	Increment bool   `json:"Increment,omitempty"`
}

// Decode reads a stored history. Nil stands for one that has not been created.
func Decode(id int, stored []byte) (History, error) {
	h := History{ID: id}
	if stored == nil {
		return h, nil
	}
	err := json.Unmarshal(stored, &h)
	if err == nil && h.Schema != nil {
		h.zone, err = time.LoadLocation(h.Schema.Options.Zone)
	}
	return h, err
}

// Encode is the inverse of Decode.
func (h *History) Encode() string {
	text, _ := json.Marshal(h) // plain data always marshals
	return string(text)
}

// Clone returns a copy that can be changed on its own. It shares the Schema, which nobody changes.
func (h *History) Clone() History {
	clone := *h
	clone.Columns = slices.Clone(h.Columns)
	clone.Live = slices.Clone(h.Live)
	clone.Indexes = slices.Clone(h.Indexes)
	clone.Caseless = maps.Clone(h.Caseless)
	clone.Months = slices.Clone(h.Months)
	clone.Imported = slices.Clone(h.Imported)
	clone.Leftovers = slices.Clone(h.Leftovers)
	clone.Files = maps.Clone(h.Files)
	clone.Variants = slices.Clip(h.Variants)
	return clone
}

// Mode is one of change.ModeHistory, change.ModeCurrent and change.ModeAppend.
func (h *History) Mode() string { return h.Schema.Options.Mode }

// Versioned reports whether the table keeps versions, as it does in history mode.
func (h *History) Versioned() bool { return h.Mode() == change.ModeHistory }

// Appends reports whether the table lists changes, and so has no present row for a key.
func (h *History) Appends() bool { return h.Mode() == change.ModeAppend }

// Calendar returns the periods of the history's grain.
func (h *History) Calendar() Calendar { return Calendar{Zone: h.zone, Grain: h.Schema.Options.Grain} }

// Convention returns how the history writes its bounds.
func (h *History) Convention() Convention { return NewConvention(h.Schema.Options, h.zone) }

// Date spells the day on which a period begins.
func (h *History) Date(period change.Period) string { return h.Calendar().Day(period).Date() }

// LiveColumn returns the history column that holds a column of the schema.
func (h *History) LiveColumn(i int) Column { return h.Columns[h.Live[i]] }

// FirstDay returns the first day that the table holds, or "" until it has been loaded.
func (h *History) FirstDay() string {
	switch {
	case !h.Loaded:
		return ""
	case len(h.Imported) > 0:
		return max(h.Imported[0].First, h.KeptFrom)
	}
	return max(h.LiveFrom, h.KeptFrom)
}

// hasMoments reports whether the table keeps versions below day grain.
func (h *History) hasMoments() bool { return h.Versioned() && !h.Calendar().Dated() }

// NoteLoad enters the period of the first load.
func (h *History) NoteLoad(period change.Period) {
	h.LiveFrom = h.Date(period)
	if h.hasMoments() {
		h.LoadedIn = period
	}
}

// NoteColumnChanges enters the period in which the history has evolved from an old one.
func (h *History) NoteColumnChanges(old *History, period change.Period) {
	if !h.Loaded || !h.hasMoments() {
		return
	}
	for i, column := range h.Columns {
		switch j := findColumn(old.Columns, column.Number); {
		case j < 0:
			h.Columns[i].AddedIn = period
		case column.Retired && !old.Columns[j].Retired:
			h.Columns[i].RetiredIn = period
		}
	}
}

// NoteImport enters a run of days, in place of whatever was stated for them.
func (h *History) NoteImport(run ImportedDays) {
	runs := []ImportedDays{run}
	for _, old := range h.Imported {
		if old.First < run.First {
			runs = append(runs, ImportedDays{old.First, min(old.Next, run.First), old.Increment})
		}
		if old.Next > run.Next {
			runs = append(runs, ImportedDays{max(old.First, run.Next), old.Next, old.Increment})
		}
	}
	slices.SortFunc(runs, func(a, b ImportedDays) int { return strings.Compare(a.First, b.First) })
	h.Imported = runs
}

// numbers returns the lasting numbers of some columns of the schema.
func (h *History) numbers(columns []int) (numbers []int) {
	for _, i := range columns {
		numbers = append(numbers, h.LiveColumn(i).Number)
	}
	return numbers
}

// findColumn returns the index of the column that has a number, or -1.
func findColumn(columns []Column, number int) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Number == number })
}
