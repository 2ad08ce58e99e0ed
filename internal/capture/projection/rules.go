package projection

import (
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Rules is what the configuration says about one feed. It is stored, and never changes once built.
type Rules struct {
	Target  change.FeedID  `json:"Target"`
	Source  schema.Name    `json:"Source"`
	Options change.Options `json:"Options"`
	Key     []string       `json:"Key"`
	Exclude []string       `json:"Exclude"`
	Ignore  []string       `json:"Ignore"`
	Reveal  []string       `json:"Reveal,omitempty"`
}

// NewRules returns the rules for a source table that an entry of the configuration selects.
func NewRules(source schema.Name, entry *config.Table, zone string) *Rules {
	options := change.Options{
		Mode:  entry.Mode,
		Where: entry.Where,
		Zone:  zone,
		Grain: "day",
		Keep:  entry.History.KeepDays,
	}
	options.Schema, options.Table = config.SplitName(entry.Into)
	if entry.Into == source.String()+"_his" { // the default name, of which either part may hold a dot
		options.Schema, options.Table = source.Database, source.Table+"_his"
	}
	if entry.Mode == change.ModeHistory {
		options.Grain = entry.History.Grain
		options.Closed = entry.History.Interval == "closed"
		options.OpenEnd = entry.History.OpenEnd
		options.Names = change.Names(entry.History.Columns)
		options.Recent = entry.History.RecentDays
	}
	options.Names.Shard = ""
	if entry.Merged {
		options.Names.Shard = entry.History.Columns.Shard
	}
	return &Rules{
		Target:  FeedID(source, entry),
		Source:  source,
		Options: options,
		Key:     entry.Key,
		Exclude: entry.Exclude,
		Ignore:  entry.Ignore,
		Reveal:  entry.Reveal,
	}
}

// FeedID returns that of the feed from a source table by an entry that selects it.
func FeedID(source schema.Name, entry *config.Table) change.FeedID {
	if entry.Merged {
		return change.ShardFeed(entry.Into, config.JoinName(source.Database, source.Table))
	}
	return entry.Into
}

// Appends reports whether the feed keeps every event, rather than versions or the present rows.
func (r *Rules) Appends() bool { return r.Options.Mode == change.ModeAppend }

// FixedOptionChanged names an option that differs and cannot change on an existing history, or returns "".
func (r *Rules) FixedOptionChanged(other *Rules) string {
	switch {
	case r.Source != other.Source:
		return "name"
	case r.Options.Mode != other.Options.Mode:
		return "mode"
	case r.Options.Grain != other.Options.Grain:
		return "grain"
	case r.Options.Closed != other.Options.Closed:
		return "interval"
	case r.Options.OpenEnd != other.Options.OpenEnd:
		return "open_end"
	case r.Options.Names != other.Options.Names:
		return "columns"
	case !slices.EqualFunc(r.Key, other.Key, strings.EqualFold):
		return "key"
	}
	return ""
}

// SelectsSame reports whether both choose the same rows and columns.
func (r *Rules) SelectsSame(other *Rules) bool {
	return r.Options.Where == other.Options.Where &&
		slices.Equal(r.Key, other.Key) &&
		slices.Equal(r.Exclude, other.Exclude) &&
		slices.Equal(r.Reveal, other.Reveal) &&
		slices.Equal(r.Ignore, other.Ignore)
}

// LiftsExclusion reports whether a name that earlier rules excluded is no longer listed.
func (r *Rules) LiftsExclusion(earlier *Rules) bool {
	return slices.ContainsFunc(earlier.Exclude, func(name string) bool { return !config.HasColumn(r.Exclude, name) })
}
