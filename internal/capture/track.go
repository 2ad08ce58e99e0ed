package capture

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/binlog/value"
	"cdcd/internal/chain"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// track is one target table's progress. A source table that is listed twice has two.
type track struct {
	settings
	Group  int
	Cursor int
	// Loaded is set once the target has held the source's content.
	Loaded bool
	// Read is set while the stream alone cannot say what the table holds.
	Read *reading `json:",omitempty"`
	// Settles is where the stream must get to before a read with small doubts is exact.
	Settles *binlog.Position `json:",omitempty"`
	// Streamed lies just after the beginning of the last day on which the table was read, not streamed.
	Streamed change.Period
	// Shape is a digest of the shape last sent.
	Shape  string
	Status change.Status

	entry    *config.Table // nil once the table has left the configuration
	calendar chain.Calendar
	view     *view
	// stopped is why the table is not followed. Every start tries it again.
	stopped string
	// halted is set when the sink, not the source, is the cause.
	halted  bool
	busy    bool
	lastGap *change.Gap
	// notBefore spaces re-reads, so that frequent causes share one.
	notBefore time.Time
}

// settings is what the configuration says about a track.
type settings struct {
	Target               string
	Source               schema.Name
	Options              change.Options
	Key, Exclude, Ignore []string
}

// reading is a read of the table that is wanted or under way.
type reading struct {
	Reason string
	// Since is the first period that is in doubt; 0 for a first load, before which nothing is claimed.
	Since change.Period `json:",omitempty"`
	// Missed is set when a stretch of the binlog was never seen.
	Missed bool `json:",omitempty"`
	// Planned is where the binlog ended when rows began to be read, and After how far they have been.
	Planned        *binlog.Position `json:",omitempty"`
	After          binlog.Bound     `json:",omitempty"`
	Rows, Estimate int64
	Began          int64
	// late is set when the cause came after the point at which a run is to end.
	late bool
}

func newSettings(source schema.Name, entry *config.Table, zone string) settings {
	h := entry.History
	o := change.Options{Mode: entry.Mode, Where: entry.Where, Zone: zone, Grain: h.Grain, Closed: h.Interval == "closed",
		OpenEnd: h.OpenEnd, Names: change.Names(h.Columns), Keep: h.KeepDays, Recent: h.RecentDays}
	if o.Schema, o.Table, _ = strings.Cut(entry.Into, "."); entry.Into == source.String()+"_his" {
		o.Schema, o.Table = source.Database, source.Table+"_his" // either may hold a dot
	}
	if entry.Mode != change.History {
		o.Grain, o.Closed, o.OpenEnd, o.Names, o.Recent = "day", false, "", change.Names{}, 0
	}
	return settings{Target: entry.Into, Source: source, Options: o, Key: entry.Key, Exclude: entry.Exclude, Ignore: entry.Ignore}
}

// convention returns the option that differs and cannot change on an existing history, or "".
func (s *settings) convention(other *settings) string {
	a, b := s.Options, other.Options
	for _, option := range []struct {
		name string
		same bool
	}{
		{"name", s.Source == other.Source}, {"mode", a.Mode == b.Mode}, {"grain", a.Grain == b.Grain},
		{"interval", a.Closed == b.Closed}, {"open_end", a.OpenEnd == b.OpenEnd}, {"columns", a.Names == b.Names},
		{"key", slices.EqualFunc(s.Key, other.Key, strings.EqualFold)},
	} {
		if !option.same {
			return option.name
		}
	}
	return ""
}

// selects reports whether two settings choose the same rows and columns.
func (s *settings) selects(other *settings) bool {
	return s.Options.Where == other.Options.Where && slices.Equal(s.Key, other.Key) &&
		slices.Equal(s.Exclude, other.Exclude) && slices.Equal(s.Ignore, other.Ignore)
}

func (s *settings) appends() bool { return s.Options.Mode == change.Append }

// streaming reports whether the table takes changes from its cursor's stream.
func (t *track) streaming() bool { return t.Loaded && t.Read == nil && t.stopped == "" }

func (t *track) step(kind change.Kind, period change.Period) change.Step {
	return change.Step{Kind: kind, Table: t.Target, Period: period}
}

// view is a track's part of one table definition.
type view struct {
	table *schema.Table
	shape *change.Shape
	// ids holds the IDs of the shape's columns.
	ids []int
	// rules holds the amendments for partial images, by their columns.
	rules map[string]*chain.Rule
}

// stop is a cause, with its fix, for which a table cannot be followed.
type stop string

func (s stop) Error() string { return string(s) }

func stopf(format string, args ...any) error { return stop(fmt.Sprintf(format, args...)) }

// maxColumns leaves room, within PostgreSQL's 1,600, for cdcd's own and for dropped ones.
const maxColumns = 1500

func (s *settings) project(t *schema.Table) (*view, error) {
	if t.Versioned {
		return nil, stopf("system-versioned tables are not supported; run ALTER TABLE %s DROP SYSTEM VERSIONING, or leave it out", t.Name.Quote())
	}
	v := &view{table: t, shape: &change.Shape{Lineage: t.Lineage, Options: s.Options}}
	for i := range t.Columns {
		c := &t.Columns[i]
		if config.HasColumn(s.Exclude, c.Name) ||
			slices.ContainsFunc(c.Formerly, func(name string) bool { return config.HasColumn(s.Exclude, name) }) {
			continue
		} else if c.Target() == "" {
			return nil, stopf("column %s has the unsupported type %s; change its type, or list it under \"exclude:\"", c.Name, c.Type)
		}
		column := change.Column{ID: c.ID, Name: c.Name, Type: c.Target(), Ignored: config.HasColumn(s.Ignore, c.Name)}
		if fill, ok := value.Default(nil, c); ok && c.Default != nil {
			column.Fill = fill
		}
		v.shape.Columns, v.ids = append(v.shape.Columns, column), append(v.ids, c.ID)
	}
	if len(v.ids) > maxColumns || len(v.ids) == 0 {
		return nil, stopf("has %d columns, and cdcd takes 1 to %d; change \"exclude:\"", len(v.ids), maxColumns)
	}
	key := t.Key()
	if s.Key != nil {
		if key = t.IDs(s.Key); key == nil {
			return nil, stopf("\"key:\" names a column that the table lacks (%s); correct it", strings.Join(s.Key, ", "))
		}
	}
	v.shape.Key, v.shape.Unenforced = v.indexes(key), !t.Unique(key)
	switch {
	case s.appends():
		return v, nil
	case key == nil:
		return nil, stop(`no primary key or NOT NULL unique key; name one with "key:", or use "mode: append"`)
	case v.shape.Key == nil:
		return nil, stop(`a column of its key is excluded; name another key with "key:"`)
	}
	for _, i := range v.shape.Key {
		v.shape.Columns[i].Ignored = false
	}
	for _, foreign := range t.ForeignKeys {
		if columns := v.indexes(foreign.Columns); foreign.Acts() && columns != nil {
			v.shape.References = append(v.shape.References, columns)
		}
	}
	return v, nil
}

// indexes finds columns in the shape by ID, or returns nil if one is not there.
func (v *view) indexes(ids []int) (indexes []int) {
	for _, id := range ids {
		i := slices.Index(v.ids, id)
		if i < 0 {
			return nil
		}
		indexes = append(indexes, i)
	}
	return indexes
}

// continues reports whether the rows of an earlier view are, as they stand, the rows of v.
func (v *view) continues(earlier *view) bool {
	keyIDs := func(v *view) (ids []int) {
		for _, i := range v.shape.Key {
			ids = append(ids, v.ids[i])
		}
		return ids
	}
	return v.table.Lineage == earlier.table.Lineage && reflect.DeepEqual(keyIDs(v), keyIDs(earlier)) &&
		!slices.ContainsFunc(v.ids, func(id int) bool { return earlier.table.Index(id) >= 0 && !slices.Contains(earlier.ids, id) })
}

func (v *view) digest() string {
	text, _ := json.Marshal(v.shape) // plain data always marshals
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
