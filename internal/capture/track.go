package capture

import (
	"slices"
	"strings"
	"time"

	"cdcd/internal/binlog"
	"cdcd/internal/binlog/schema"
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
	// Seen is the source table as last followed, if any column is excluded.
	Seen *seen `json:",omitempty"`
}

// seen keeps an excluded column from slipping through under another name when a definition has to be learned again.
type seen struct {
	Lineage          string
	Stored, Withheld []string
}

// see remembers a view.
func (s *settings) see(v *view) {
	if s.Seen = nil; s.Exclude == nil {
		return
	}
	s.Seen = &seen{Lineage: v.table.Lineage}
	for _, c := range v.table.Columns {
		if slices.Contains(v.ids, c.ID) {
			s.Seen.Stored = append(s.Seen.Stored, c.Name)
		} else {
			s.Seen.Withheld = append(s.Seen.Withheld, c.Name)
		}
	}
}

// excluded returns the names to leave out of a table. It refuses one in which they may have changed unseen.
func (s *settings) excluded(t *schema.Table) ([]string, error) {
	if s.Seen == nil {
		return s.Exclude, nil
	}
	names := slices.Concat(s.Exclude, s.Seen.Withheld)
	unknown := slices.IndexFunc(t.Columns, func(c schema.Column) bool { return !c.Called(s.Seen.Stored) && !c.Called(names) })
	for _, name := range s.Seen.Withheld {
		if t.Lineage != s.Seen.Lineage && unknown >= 0 && !slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return c.Called([]string{name}) }) {
			return nil, stopf("the excluded column %s is gone and %s is new, which may be the same; correct \"exclude:\"", name, t.Columns[unknown].Name)
		}
	}
	return names, nil
}

// reading is a read of the table that is wanted or under way.
type reading struct {
	Reason string
	// Since is the first period that is in doubt; 0 for a first load, before which nothing is claimed.
	Since change.Period `json:",omitempty"`
	// Missed is set when changes went by that the table did not get.
	Missed bool `json:",omitempty"`
	// Planned is where the binlog ended when rows began to be read, and After how far they have been in the key's Order.
	Planned        *binlog.Position `json:",omitempty"`
	After          binlog.Bound     `json:",omitempty"`
	Order          string           `json:",omitempty"`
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
