// Package status is what cdcd reports of a pipeline, as plain values. The sink and the daemon fill them in,
// and the commands and the monitor show them.
package status

import (
	"cmp"
	"slices"
	"time"

	"cdcd/internal/change"
	"cdcd/internal/config"
)

// Pipeline is a pipeline as the sink has it. The JSON names are those of cdcd status --json.
type Pipeline struct {
	Name string `json:"pipeline"`
	// Running is set when a daemon has committed within the last few seconds, or is in the middle of a batch.
	Running bool `json:"running"`
	// SourceTime is how far the history has come, by the source's clock; nil before the first batch.
	SourceTime *time.Time `json:"source_time"`
	// Lag is how far that is behind, in seconds.
	Lag float64 `json:"lag_seconds"`
	// Expires is the seconds left until the log may drop the position of the pipeline, or of a table that is
	// configured; nil if it never does.
	Expires *float64 `json:"position_expires_seconds"`
	Tables  []Table  `json:"tables"`
	// Sources holds those that are configured. The pipeline's own figures are the worst of theirs.
	Sources []Source `json:"sources"`
	Merged  []Merged `json:"merged_histories"`
}

// Source is a pipeline's part for one source. Its name is empty under "source:".
type Source struct {
	Name string `json:"name"`
	// Branch is empty until it has been reached.
	Branch     string     `json:"-"`
	Running    bool       `json:"running"`
	SourceTime *time.Time `json:"source_time"`
	Lag        float64    `json:"lag_seconds"`
	Expires    *float64   `json:"position_expires_seconds"`
}

// Merged is a history that shards write.
type Merged struct {
	Name    string `json:"name"`
	History string `json:"history_table"`
	State   string `json:"state"`
	// Complete is the least of its shards'. First and Created are as a Table's.
	Complete string `json:"complete_through"`
	First    string `json:"first_day"`
	Created  bool   `json:"-"`
	// LastShard is the one that is furthest behind, and LastSource its source. LastShard is empty if that source has
	// none, but may turn out to.
	LastShard  string `json:"-"`
	LastSource string `json:"-"`
	// HeldBackBy names that shard or source, if others are further on.
	HeldBackBy string `json:"held_back_by" db:"-"`
}

// Table is one feed, with the history that it writes.
type Table struct {
	Name   change.FeedID `json:"name"`
	Branch string        `json:"-"`
	// Server is the name of its source, and Shard its value in a merged history's shard column. Either may be empty.
	Server   string `json:"source"`
	Shard    string `json:"shard"`
	Source   string `json:"source_table"`
	History  string `json:"history_table"`
	Mode     string `json:"mode"`
	State    string `json:"state"`
	Reason   string `json:"reason"`
	Complete string `json:"complete_through"`
	// First is the first day that the history holds, and Created is set if the table did not exist before it.
	First string `json:"first_day"`
	// Joins is the day on which a shard appeared, unless it was there at its history's first load.
	Joins   string `json:"-"`
	Created bool   `json:"-"`
	// Unconfigured is set if the feed is stopped because the user took it out of the configuration.
	Unconfigured bool `json:"-"`
	// Damaged is set if part of the history is gone.
	Damaged bool `json:"-"`
	// Waiting is set while it is left behind for another session's lock, which Reason names.
	Waiting bool `json:"waiting"`
	// Lag and Expires are as the pipeline's, but for the table's own position. Lag is nil if that is not known.
	Lag     *float64 `json:"lag_seconds"`
	Expires *float64 `json:"position_expires_seconds"`
	// Apart is set while it has a position of its own.
	Apart bool `json:"-"`
	// Contradictions counts the rows on which the stream and the history have ever disagreed.
	Contradictions int64 `json:"contradictions"`
	// Read and Estimate count the rows of a snapshot under way, and Left estimates its seconds to go.
	Read     int64 `json:"rows_read"`
	Estimate int64 `json:"rows_estimate"`
	Left     int64 `json:"seconds_left"`
	Gaps     []Gap `json:"gaps"`
	// Partial is set if it was not read from the sink, and so lacks its history, gaps and contradictions.
	Partial bool `json:"-" db:"-"`
}

// Gap is a run of approximate days.
type Gap struct {
	First  string `json:"first_day"`
	Last   string `json:"last_day"`
	Reason string `json:"reason"`
}

// IsShard reports whether it writes a merged history.
func (t *Table) IsShard() bool { return change.IsShard(t.Name) }

// Label is the table's name with that of its source.
func (t *Table) Label() string { return config.Qualify(t.Server, t.Source) }

// Faulty reports whether the table is stopped against the user's will.
func (t *Table) Faulty() bool { return t.State == change.Stopped && !t.Unconfigured }

// Faulty returns the tables that are stopped against the user's will.
func (p *Pipeline) Faulty() []Table {
	return slices.DeleteFunc(slices.Clone(p.Tables), func(t Table) bool { return !t.Faulty() })
}

// ShardsOf returns those of a merged history, given its name.
func (p *Pipeline) ShardsOf(history string) []Table {
	return slices.DeleteFunc(slices.Clone(p.Tables), func(t Table) bool {
		return !t.IsShard() || change.HistoryOf(t.Name) != history
	})
}

// Summarize derives the pipeline's figures from those of its sources and tables, and finds what holds its merged
// histories back.
func (p *Pipeline) Summarize() {
	p.Running = len(p.Sources) > 0
	for _, s := range p.Sources {
		p.Running, p.Lag = p.Running && s.Running, max(p.Lag, s.Lag)
		if s.SourceTime != nil && (p.SourceTime == nil || s.SourceTime.Before(*p.SourceTime)) {
			p.SourceTime = s.SourceTime
		}
		p.takeExpiry(s.Expires)
	}
	p.TakeEarliestExpiry()
	furthest := map[string]string{}
	for _, t := range p.Tables {
		furthest[t.History] = max(furthest[t.History], t.Complete)
	}
	for i := range p.Merged {
		if m := &p.Merged[i]; m.Complete < furthest[m.History] || m.State == change.Stopped {
			m.HeldBackBy = cmp.Or(m.LastShard, "the source "+m.LastSource)
		}
	}
}

func (p *Pipeline) takeExpiry(expires *float64) {
	if expires != nil && (p.Expires == nil || *expires < *p.Expires) {
		p.Expires = expires
	}
}

// TakeEarliestExpiry brings the pipeline's expiry forward to that of any table that is configured.
func (p *Pipeline) TakeEarliestExpiry() {
	for _, t := range p.Tables {
		if !t.Unconfigured {
			p.takeExpiry(t.Expires)
		}
	}
}

// Activity is what a history has done, and what it saves.
type Activity struct {
	// History is as in a Table.
	History string
	// Days holds the most recent days with changes, oldest first.
	Days []Day
	// Versions counts the rows of the history, and Copies those that daily snapshots would have taken.
	Versions, Copies int64
	Bytes            int64
}

// Day tallies the versions that began and ended on one day.
type Day struct {
	Day    string `json:"day"`
	Opened int64  `json:"opened"`
	Closed int64  `json:"closed"`
}
