package change

import "slices"

// FeedID names a feed within its pipeline. A feed is one writer of a history: a source table, with its own
// schema, position and state. The ID is the history's name as configured or, in a merged history, a ShardFeed.
// It is unique within its source.
type FeedID = string

// Kind says what a step does. Its values are stored in Kafka.
type Kind string

// The kinds of step.
const (
	// KindDefine creates the history, or brings it to the step's Schema.
	KindDefine Kind = "define"
	// KindChanges carries at most one change row per key, after any samples.
	KindChanges Kind = "changes"
	// KindEvents stands in for KindChanges where no index keeps the key unique. It carries whole rows that
	// arrived (OpInsert) or departed (OpDelete), numbered by their source transactions.
	KindEvents Kind = "events"
	// KindConfirm carries samples of the source's rows after DDL, which the history must hold.
	KindConfirm Kind = "confirm"
	// KindTruncate ends every row.
	KindTruncate Kind = "clear"
	// KindPatch changes rows that the binlog identifies but does not spell out: by a cascade, or a partial image.
	KindPatch Kind = "amend"
	// KindSnapshotBegin starts a read of the whole source table in the step's Schema, and discards an unfinished one.
	KindSnapshotBegin Kind = "read-begin"
	// KindSnapshotRows carries plain rows of the snapshot.
	KindSnapshotRows Kind = "read-rows"
	// KindSnapshotUndo carries change rows that take the snapshot back to its binlog position. A key's
	// first one counts or, with WholeRows, a row's.
	KindSnapshotUndo Kind = "read-undo"
	// KindSnapshotEnd makes the snapshot the feed's content from Period on. If the step has a Gap, no
	// difference is expected, and finding one records that gap.
	KindSnapshotEnd Kind = "read-end"
	// KindLoad is the whole first snapshot of a small shard, as plain rows. It follows the shard's KindDefine, and
	// spares the sink a table for each of thousands.
	KindLoad Kind = "load"
	// KindSetStatus stores the step's Status.
	KindSetStatus Kind = "report"
	// KindRecordGap stores the step's Gap.
	KindRecordGap Kind = "lost"
	// KindRestate announces that the feed's content will be stated anew, after a change of options or a repair. A feed
	// that cannot apply its earlier steps can go on from here, at the cost of the step's Gap.
	KindRestate Kind = "restate"
	// KindForget drops the history. Any later step of the feed belongs to a new one.
	KindForget Kind = "forget"
)

// Step is one action of one feed.
type Step struct {
	Kind Kind   `json:"Kind"`
	Feed FeedID `json:"Table"`
	// Group numbers feeds so that those tied by cascades are applied together.
	Group  int     `json:"Group,omitempty"`
	Period Period  `json:"Period,omitempty"`
	Schema *Schema `json:"Shape,omitempty"`
	Patch  *Patch  `json:"Amendment,omitempty"`
	Status *Status `json:"Status,omitempty"`
	Gap    *Gap    `json:"Gap,omitempty"`
	// Shard comes with the Schema of a shard.
	Shard *Shard `json:"Shard,omitempty"`
	// Order is set on a KindForget step. The shards of one history get the same, and a later one a higher one.
	Order int64 `json:"Order,omitempty"`
	// At is the binlog position of a KindConfirm step.
	At string `json:"At,omitempty"`
	// WholeRows is set at the beginning of a snapshot whose undo rows will go by whole rows, and not by key.
	WholeRows bool `json:"WholeRows,omitempty"`
	// DefinitionOnly is set on a KindRestate step that no rows will follow, since the feed keeps events.
	DefinitionOnly bool `json:"DefinitionOnly,omitempty"`
	// Upserts and Deletes count the change rows.
	Upserts int    `json:"Upserts,omitempty"`
	Deletes int    `json:"Deletes,omitempty"`
	Rows    []byte `json:"-"`
}

// Valid reports whether the step has what its kind needs.
func (s *Step) Valid() bool {
	switch s.Kind {
	case KindDefine, KindSnapshotBegin:
		return s.Schema != nil && s.Schema.valid() && s.Schema.Options.Merged() == (s.Shard != nil)
	case KindPatch:
		return s.Patch != nil
	case KindSetStatus:
		return s.Status != nil
	case KindRecordGap, KindRestate:
		return s.Gap != nil
	default:
		return s.Group >= 0
	}
}

func (s *Schema) valid() bool {
	outside := func(column int) bool { return column < 0 || column >= len(s.Columns) }
	return !slices.ContainsFunc(s.Key, outside) && !slices.ContainsFunc(slices.Concat(s.References...), outside)
}

// Feeds lists the feeds whose rows the step may read or change.
func (s *Step) Feeds() []FeedID {
	if s.Patch == nil {
		return []FeedID{s.Feed}
	}
	return append([]FeedID{s.Feed}, s.Patch.Children()...)
}

// Patch deletes the rows whose Match columns hold given values or, with Set, assigns to them. The
// step's rows come in numbered pairs of OpMatch and OpSet; a missing OpSet row assigns NULL.
type Patch struct {
	Match []int `json:"Match"`
	Set   []int `json:"Set,omitempty"`
	// Caseless is set for a cascade, which matches Caseless columns in any letter case.
	Caseless bool `json:"Caseless,omitempty"`
	// MustMatch is set if each match is the key of a row that the source held, and so the history must hold too.
	MustMatch bool `json:"MustMatch,omitempty"`
	// Links are the foreign keys along which the effect travels on.
	Links []Link `json:"Links,omitempty"`
}

// Children lists the feeds that the patch may reach along its links.
func (p *Patch) Children() (feeds []FeedID) {
	for _, link := range p.Links {
		feeds = append(feeds, link.Child)
	}
	return feeds
}

// Action is what a foreign key does to children. The zero value does nothing.
type Action string

// The actions that change rows.
const (
	Cascade Action = "cascade"
	SetNull Action = "set null"
)

// Link is a foreign key between two feeds. From indexes the parent's columns, and To the child's.
type Link struct {
	Parent   FeedID `json:"Parent"`
	Child    FeedID `json:"Child"`
	From     []int  `json:"From"`
	To       []int  `json:"To"`
	OnDelete Action `json:"OnDelete"`
	OnUpdate Action `json:"OnUpdate"`
}

// ChangesHistory reports whether the step may change what readers of a history see.
func (s *Step) ChangesHistory() bool {
	return !slices.Contains([]Kind{KindSetStatus, KindRecordGap, KindRestate, KindSnapshotRows, KindSnapshotUndo}, s.Kind)
}
