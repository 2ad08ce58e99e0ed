// Package change is the vocabulary of the stream that capture writes and apply
// reads: schemas, rows, steps and batches. It does no I/O.
//
// These types are stored in Kafka and in PostgreSQL, under the JSON names in their tags. Those never change.
package change

import (
	"bytes"
	"slices"
	"strings"
)

// Type is the PostgreSQL type that holds a source column.
type Type string

// The types of history columns.
const (
	Smallint    Type = "smallint"
	Integer     Type = "integer"
	Bigint      Type = "bigint"
	Numeric20   Type = "numeric(20)"
	Numeric     Type = "numeric"
	Real        Type = "real"
	Double      Type = "double precision"
	Text        Type = "text"
	Bytea       Type = "bytea"
	JSONB       Type = "jsonb"
	Date        Type = "date"
	Timestamp   Type = "timestamp"
	Timestamptz Type = "timestamptz"
	Interval    Type = "interval"
)

var wider = map[Type]Type{
	Smallint: Integer, Integer: Bigint, Bigint: Numeric20, Numeric20: Numeric, Numeric: Text,
	Real: Double, Date: Timestamp,
}

// Holds reports whether every value of the other type casts to t without loss.
func (t Type) Holds(other Type) bool {
	for ; other != ""; other = wider[other] {
		if other == t {
			return true
		}
	}
	return false
}

// Bytewise reports whether, within one schema, equal values of the type always have the same bytes.
// That fails for 0 and -0, for example.
func (t Type) Bytewise() bool { return t != Real && t != Double && t != JSONB }

// Column is a source column as the stream carries it.
type Column struct {
	// ID stays the same through renames, within one lineage.
	ID      int    `json:"ID"`
	Name    string `json:"Name"`
	Type    Type   `json:"Type"`
	Ignored bool   `json:"Ignored,omitempty"`
	// Aliases are the earlier or later names by which Options.Where refers to the column.
	Aliases []string `json:"Aliases,omitempty"`
	// Caseless is set on a text column of a foreign key, if the source matches it in any letter case.
	Caseless bool `json:"Caseless,omitempty"`
	// Scale is a DECIMAL's. Another one spells the same key differently, so it makes another schema.
	Scale int `json:"Scale,omitempty"`
	// Fill is the row field that older rows show if the column is new to them; nil is NULL.
	Fill []byte `json:"Fill,omitempty"`
}

// Schema says how to read the rows of a feed's steps and how to keep them.
type Schema struct {
	// Lineage changes when another table takes the source's name. Columns then
	// continue by name instead of by ID.
	Lineage string   `json:"Lineage"`
	Columns []Column `json:"Columns"`
	// Key holds indexes into Columns.
	Key []int `json:"Key"`
	// Unenforced is set when no unique index at the source backs the key.
	Unenforced bool `json:"Unenforced,omitempty"`
	// References are the column lists that cascades look rows up by.
	References [][]int `json:"References,omitempty"`
	Options    Options `json:"Options"`
}

// Equal reports whether two schemas are stored alike.
func (s *Schema) Equal(other *Schema) bool {
	sameColumn := func(a, b Column) bool {
		return a.ID == b.ID && a.Name == b.Name && a.Type == b.Type && a.Ignored == b.Ignored && a.Caseless == b.Caseless &&
			a.Scale == b.Scale && slices.Equal(a.Aliases, b.Aliases) && bytes.Equal(a.Fill, b.Fill)
	}
	return other != nil && s.Lineage == other.Lineage && s.Unenforced == other.Unenforced && s.Options == other.Options &&
		slices.EqualFunc(s.Columns, other.Columns, sameColumn) && slices.Equal(s.Key, other.Key) &&
		slices.EqualFunc(s.References, other.References, slices.Equal)
}

// KeepsEvents reports whether the table's changes travel as KindEvents.
func (s *Schema) KeepsEvents() bool { return s.Unenforced && s.Options.Mode != ModeAppend }

// The modes of a table.
const (
	ModeHistory = "history"
	ModeCurrent = "current"
	ModeAppend  = "append"
)

// Options are the user's choices for one table.
type Options struct {
	Schema  string `json:"Schema"`
	Table   string `json:"Table"`
	Mode    string `json:"Mode"`
	Where   string `json:"Where,omitempty"`
	Zone    string `json:"Zone"`
	Grain   string `json:"Grain"`
	Closed  bool   `json:"Closed"`
	OpenEnd string `json:"OpenEnd"`
	Names   Names  `json:"Names"`
	// Keep and Recent are numbers of days; Keep is 0 to keep everything.
	Keep   int `json:"Keep"`
	Recent int `json:"Recent"`
}

// Merged reports whether the table is written by shards.
func (o Options) Merged() bool { return o.Names.Shard != "" }

// Names are the names of the columns that cdcd adds. VersionID may be empty, and Shard is unless the table is merged.
type Names struct {
	ValidFrom string `json:"ValidFrom"`
	ValidTo   string `json:"ValidTo"`
	IsCurrent string `json:"IsCurrent"`
	VersionID string `json:"VersionID"`
	Shard     string `json:"Shard,omitempty"`
}

// WhereWords returns the words of the where option, among which are the names of the columns that it uses.
func (o Options) WhereWords() []string {
	const separators = " \t\r\n()[],:=<>!+-*/%|~\"'"
	words := strings.FieldsFunc(o.Where, func(r rune) bool { return strings.ContainsRune(separators, r) })
	// A quoted name may hold any of those.
	for n, part := range strings.Split(o.Where, `"`) {
		if n%2 == 1 && !slices.Contains(words, part) {
			words = append(words, part)
		}
	}
	return words
}
