package capture

import (
	"cmp"
	"encoding/json"

	"cdcd/internal/capture/mysql"
	"cdcd/internal/change"
)

// Without Kafka, the binlog is the only place from which a feed that the sink has parked can get its changes again.
// Capture has gone past them by then, so the pipeline takes the feed's position out of the last state that holds for
// it, and stores that in an entry of its own. While the entry exists, it counts in place of the feed's record.

// parkedEntry is that entry.
type parkedEntry struct {
	Feed record `json:"feed"`
	// Cursor is nil if the pipeline had none yet.
	Cursor *mysql.Cursor `json:"cursor,omitempty"`
}

// Parked is a feed's position, as the pipeline holds it.
type Parked struct {
	// Entry has only the feed's entry. Catalog has those of the catalog there, which the state has already. Feeds at one
	// position share it.
	Entry, Catalog change.State
}

// Needs reports whether an entry of the state must stay for the position, which may be nil.
func (p *Parked) Needs(key string) bool {
	return p != nil && (p.Entry[key] != nil || p.Catalog[key] != nil)
}

// cursor returns the position's, without its catalog, if there is one.
func (p *Parked) cursor() *mysql.Cursor {
	var entry parkedEntry
	if p != nil {
		for _, text := range p.Entry {
			_ = json.Unmarshal(text, &entry) // Park has just made it
		}
	}
	return entry.Cursor
}

// Handover tells a running capture that the sink has parked some feeds or, with Back, that they can go on.
type Handover struct {
	// Feeds holds what Park has returned for each, if anything.
	Feeds map[change.FeedID]*Parked
	Back  bool
	// Trouble is why they are parked.
	Trouble change.Trouble
}

// Park returns the positions that a state has for some feeds. If a feed is new, its rules come from later entries. If
// they lack it too, its position is nil.
func Park(state, later change.State, ids []change.FeedID) (map[change.FeedID]*Parked, error) {
	var stored head
	if state[headKey] != nil && json.Unmarshal(state[headKey], &stored) != nil {
		return nil, damaged(headKey)
	}
	positions, catalogs := map[change.FeedID]*Parked{}, map[string]change.State{}
	for _, id := range ids {
		entry, err := entryOf(&stored, state, later, id)
		if err != nil {
			return nil, err
		}
		positions[id] = nil
		if entry.Feed.Rules == nil {
			continue
		}
		text, err := json.Marshal(entry)
		if err != nil {
			return nil, err
		}
		positions[id] = &Parked{Entry: change.State{parkedPrefix + id: text}}
		if entry.Cursor == nil {
			continue
		}
		key := entry.Cursor.CatalogKey
		if catalogs[key] == nil {
			catalogs[key] = change.State{}
			for _, part := range append(piecesOf(state[key]), key) {
				catalogs[key][part] = state[part]
			}
		}
		positions[id].Catalog = catalogs[key]
	}
	return positions, nil
}

func entryOf(stored *head, state, later change.State, id change.FeedID) (entry parkedEntry, err error) {
	if state[parkedPrefix+id] != nil {
		return readParked(state, id)
	}
	text, isNew := state[feedPrefix+id], false
	if text == nil {
		text, isNew = later[feedPrefix+id], true
	}
	if text == nil {
		return entry, nil
	}
	if json.Unmarshal(text, &entry.Feed) != nil {
		return entry, damaged(feedPrefix + id)
	}
	entry.Cursor = cmp.Or(stored.Cursors[entry.Feed.Cursor], stored.Cursors[front])
	if isNew {
		entry.Feed = entry.Feed.unloaded()
		entry.Feed.Layout = nil
	}
	return entry, nil
}

func readParked(state change.State, id change.FeedID) (entry parkedEntry, err error) {
	key := parkedPrefix + id
	if json.Unmarshal(state[key], &entry) != nil || entry.Feed.Rules == nil {
		return entry, damaged(key)
	}
	return entry, nil
}

// restoreParked puts the feed of an entry in the place of the one that the store has.
func (s *store) restoreParked(id change.FeedID, position *Parked) (*Feed, error) {
	entry, err := readParked(position.Entry, id)
	if err != nil {
		return nil, err
	}
	f := &Feed{record: entry.Feed, wasParked: true}
	f.Cursor = front
	if entry.Cursor != nil && !f.Skipped {
		if f.Cursor, err = s.restoreCursor(entry.Cursor, position.Catalog); err != nil {
			return nil, err
		}
	}
	f.Status = change.Status{State: f.Status.State, Complete: f.Status.Complete} // so that it is sent again
	f.on(restored)
	s.add(f)
	return f, nil
}

// restoreCursor enters a parked feed's, unless another has just brought the same. All the shards of a history may be
// parked together. Its catalog may be in some entries that the store has given up.
func (s *store) restoreCursor(at *mysql.Cursor, entries change.State) (id int, err error) {
	text, _ := json.Marshal(at) // it has just been read
	if id, found := s.restored[string(text)]; found {
		return id, nil
	}
	if s.catalogs.entries[at.CatalogKey] != nil {
		err = s.catalogs.open(at)
	} else {
		at.Catalog, err = readCatalog(at.CatalogKey, func(key string) []byte { return entries[key] })
	}
	if err != nil {
		return 0, err
	}
	if s.restored == nil {
		s.restored = map[string]int{}
	}
	s.restored[string(text)] = s.addCursor(at)
	return s.LastCursor, nil
}
