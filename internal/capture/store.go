package capture

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"cdcd/internal/binlog/schema"
	"cdcd/internal/capture/mysql"
	"cdcd/internal/capture/schedule"
	"cdcd/internal/change"
)

// The state is stored as JSON entries under these keys, so that a batch carries only those that changed.
const (
	headKey      = "head"
	dayStartsKey = "marks"
	privacyKey   = "privacy"
	mergingKey   = "merging"
	feedPrefix   = "table/"
	parkedPrefix = "parked/"
	// Catalogs and their pieces are named by their content, since many cursors share one.
	catalogPrefix = "catalog/"
	piecePrefix   = "piece/"
)

const (
	stateFormat = 2
	front       = schedule.Front
)

// store is all that capture remembers from one run to the next.
type store struct {
	head
	feeds map[change.FeedID]*Feed
	// dayStarts is replaced, never changed, and savedDayStarts is the list as last stored.
	dayStarts, savedDayStarts []*dayStart
	names                     excludedNames
	introduction              Introduction
	merging                   merging
	// small holds those two as last stored, by their keys.
	small map[string]string

	// sorted and bySource are built from feeds when they are needed.
	sorted   []*Feed
	bySource map[schema.Name][]*Feed
	catalogs *catalogStore
	// redactAgain is set if the catalogs must be stored anew, because the exclusions have changed.
	redactAgain bool
	// parked holds the feeds that have an entry under parkedPrefix, and released those whose entry is to go.
	parked, released []change.FeedID
	// forgotten holds the feeds whose records are to go.
	forgotten []change.FeedID
	// restored holds the cursors that parked feeds have been given since the last plan, by their positions.
	restored map[string]int
}

type head struct {
	Zone       string                `json:"Zone"`
	Cursors    map[int]*mysql.Cursor `json:"Cursors"`
	LastCursor int                   `json:"LastCursor"`
	Groups     int                   `json:"Groups"`
	// Format is 0 in a state that a release of format 1 wrote last.
	Format int `json:"Format,omitempty"`
	// NotDurable is set if a crash could have lost commits when the stream last caught up.
	NotDurable bool `json:"Relaxed,omitempty"`
}

func loadStore(entries change.State) (*store, error) {
	s := &store{
		head:     head{Cursors: map[int]*mysql.Cursor{}},
		feeds:    map[change.FeedID]*Feed{},
		catalogs: newCatalogStore(entries),
	}
	if err := s.decode(entries); err != nil {
		return nil, err
	}
	for _, cursor := range s.everyCursor() {
		if cursor == nil || entries[cursor.CatalogKey] == nil {
			return nil, damaged(headKey)
		}
	}
	// The catalogs of past days are only opened for a rewind.
	for _, cursor := range s.Cursors {
		if err := s.catalogs.open(cursor); err != nil {
			return nil, err
		}
	}
	for id, feed := range s.feeds {
		if feed.Rules == nil || s.Cursors[feed.Cursor] == nil {
			return nil, damaged(feedPrefix + id)
		}
		feed.saved = feed.record
		if s.Format < stateFormat {
			feed.Status.UpgradeFormat1()
		}
		feed.on(restored)
	}
	for _, id := range s.parked {
		feed, err := s.restoreParked(id, &Parked{Entry: entries, Catalog: entries})
		if err != nil {
			return nil, err
		}
		feed.Status.State = change.Stopped // as far as capture can tell
	}
	s.savedDayStarts = s.dayStarts
	return s, nil
}

func (s *store) decode(entries change.State) error {
	s.introduction = ReadIntroduction(entries[IntroductionKey])
	s.small = map[string]string{IntroductionKey: string(entries[IntroductionKey]), mergingKey: string(entries[mergingKey])}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		var into any
		switch id, isFeed := strings.CutPrefix(key, feedPrefix); {
		case key == headKey:
			into = &s.head
		case key == dayStartsKey:
			into = &s.dayStarts
		case key == privacyKey:
			into = &s.names.learned
		case key == mergingKey:
			into = &s.merging
		case isFeed:
			s.feeds[id] = &Feed{}
			into = &s.feeds[id].record
		case strings.HasPrefix(key, parkedPrefix):
			s.parked = append(s.parked, strings.TrimPrefix(key, parkedPrefix))
			continue
		default:
			continue
		}
		if err := json.Unmarshal(entries[key], into); err != nil {
			return damaged(key)
		}
	}
	return nil
}

func damaged(key string) error {
	return change.Refuse("the stored state %q is damaged; restore the cdcd schema, with the history, from a backup", key)
}

func (s *store) everyCursor() []*mysql.Cursor {
	cursors := slices.Collect(maps.Values(s.Cursors))
	for _, start := range s.dayStarts {
		cursors = append(cursors, start.Cursor)
	}
	return cursors
}

// hasUnsavedFeeds reports whether any feed has changed since the last save.
func (s *store) hasUnsavedFeeds() bool {
	return slices.ContainsFunc(s.all(), func(f *Feed) bool { return f.record != f.saved })
}

// save returns the entries that differ from those last loaded or saved.
func (s *store) save() (change.State, error) {
	changed := change.State{}
	// The catalogs go first, since that gives the cursors their keys.
	renamed, err := s.catalogs.save(s.everyCursor(), s.privacy(), s.redactAgain, changed)
	if err != nil {
		return nil, err
	}
	s.redactAgain = false
	for _, start := range s.dayStarts {
		start.Cursor.Catalog = nil
	}

	values := map[string]any{headKey: &s.head}
	if renamed || !slices.Equal(s.dayStarts, s.savedDayStarts) {
		values[dayStartsKey] = s.dayStarts
		s.savedDayStarts = s.dayStarts
	}
	if s.names.takeUnsaved() {
		values[privacyKey] = &s.names.learned
	}
	for _, id := range s.released {
		changed[parkedPrefix+id] = nil
	}
	for _, id := range s.forgotten {
		changed[feedPrefix+id] = nil
	}
	s.released, s.forgotten = nil, nil
	for _, feed := range s.all() {
		if feed.record != feed.saved {
			values[feedPrefix+feed.Target] = &feed.record
			feed.saved = feed.record
		}
	}
	for key, value := range values {
		if changed[key], err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// saveSources adds the introduction and what is known of merging to some changes, if they differ from those stored.
func (s *store) saveSources(changed change.State) error {
	for key, value := range map[string]any{IntroductionKey: &s.introduction, mergingKey: &s.merging} {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		if string(text) != cmp.Or(s.small[key], "{}") {
			changed[key], s.small[key] = text, string(text)
		}
	}
	return nil
}

// mergedHistories returns the names of those that have a shard here.
func (s *store) mergedHistories() map[string]bool {
	histories := map[string]bool{}
	for id, f := range s.feeds {
		if f.isShard() && f.Loaded {
			histories[change.HistoryOf(id)] = true
		}
	}
	return histories
}

// saveEdit is save for a state on which no capture runs. It removes no catalog, since the retry of a parked feed
// may be about to store a position that needs one.
func (s *store) saveEdit() (change.State, error) {
	s.catalogs.keepsUnused = true
	return s.save()
}

// release removes a feed's entry under parkedPrefix with the next save, so that its record counts again.
func (s *store) release(id change.FeedID) { s.released = append(s.released, id) }

// all returns the feeds in a steady order. The caller must not change the list.
func (s *store) all() []*Feed {
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.feeds), func(a, b *Feed) int {
			return strings.Compare(a.Target, b.Target)
		})
	}
	return s.sorted
}

// feedsOf returns the feeds of a source table.
func (s *store) feedsOf(name schema.Name) []*Feed {
	if s.bySource == nil {
		s.bySource = map[schema.Name][]*Feed{}
		for _, feed := range s.all() {
			s.bySource[feed.Source] = append(s.bySource[feed.Source], feed)
		}
	}
	return s.bySource[name]
}

// feedsAt returns the feeds that stand at a cursor.
func (s *store) feedsAt(cursor int) []*Feed {
	return slices.DeleteFunc(slices.Clone(s.all()), func(f *Feed) bool { return f.Cursor != cursor })
}

// add enters a feed, in place of any with its ID.
func (s *store) add(feed *Feed) {
	feed.saved = record{}
	s.feeds[feed.Target] = feed
	s.sorted, s.bySource = nil, nil
}

// remove takes a feed out, and its record with the next save.
func (s *store) remove(id change.FeedID) {
	delete(s.feeds, id)
	s.forgotten = append(s.forgotten, id)
	s.sorted, s.bySource = nil, nil
}

func (s *store) cursorOf(feed *Feed) *mysql.Cursor { return s.Cursors[feed.Cursor] }

// addCursor enters a cursor, and returns its ID.
func (s *store) addCursor(at *mysql.Cursor) int {
	s.LastCursor++
	s.Cursors[s.LastCursor] = at
	return s.LastCursor
}

// dropUnusedCursors removes those at which no feed stands, but for the front cursor.
func (s *store) dropUnusedCursors() {
	used := map[int]bool{front: true}
	for _, feed := range s.feeds {
		used[feed.Cursor] = true
	}
	maps.DeleteFunc(s.Cursors, func(id int, _ *mysql.Cursor) bool { return !used[id] })
}
